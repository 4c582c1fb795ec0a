"""On SEAL, at 128-bit security."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import polynas
from polynas import container, he
from tests.polynas.he.networks import OWN, Own, random_network


def assert_runs_encrypted(network, shape, images=1):
    inputs = torch.randn(32, *shape)
    found = he.verify(he.compile(network, inputs), network, inputs[:images])
    assert found.depth == polynas.measure(network, shape).he_depth
    assert found.max_logit_error < 1e-4
    assert (found.images, found.agreement, found.overflowed) == (images, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("dense", ["none", "previous", "stage", "all"])
@pytest.mark.parametrize("decomposition", ["ncp", "ccp", "pdc"])
def test_every_decomposition_and_dense_pattern_spends_he_depth_levels(decomposition, dense):
    # It takes a third block to tell `all` from `previous`, and one stage to have `stage` at all.
    blocks = {"all": [2, 1], "stage": [2, 0]}.get(dense, [1, 1])
    model = {"decomposition": decomposition, "dense": dense, "blocks": blocks, "widths": [2, 4]}
    assert_runs_encrypted(random_network(model, (1, 2, 2)), (1, 2, 2))


@pytest.mark.slow
def test_a_narrowed_squeezenet_spends_he_depth_levels():
    network = random_network({"family": "squeezenet", "width_scale": 0.03}, (3, 32, 32))
    assert_runs_encrypted(network, (3, 32, 32))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        {"family": "polynext", "widths": [4], "cells": 1, "stacks": 1},
        {"family": "monet", "widths": [8], "blocks": 1, "patch": 1, "shrinkage": 2},
    ],
    ids=["polynext", "monet"],
)
def test_the_newer_families_run_encrypted(model):
    assert_runs_encrypted(random_network(model, (1, 6, 6)), (1, 6, 6))


@pytest.mark.parametrize("name", ["identity", "quadratic", "squeeze and excite", "perceptron"])
def test_a_users_own_module_runs_encrypted(name):
    assert_runs_encrypted(Own(OWN[name][1]), (4, 6, 6))


def test_tensors_of_several_ciphertexts_and_several_images_at_once():
    class Wide(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Conv2d(2, 3, 1), nn.Conv2d(2, 3, (3, 1), padding=(1, 0))

        def forward(self, x):
            return (self.left(x) * self.right(x)).mean(dim=(2, 3))

    assert_runs_encrypted(Wide(), (2, 70, 64), images=3)


class Small(nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.hidden, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.hidden(x).square())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("he")
    for name, seed in (("model", 0), ("other-model", 1)):
        he.compile(Small(seed), torch.randn(64, 4)).save(folder / name)
    for name, model in (("keys", "model"), ("other-keys", "model"), ("foreign", "other-model")):
        he.Client.keygen(folder / model / "client.json", folder / name)
    return folder


@pytest.fixture
def parties(made):
    shutil.copytree(made, ".", dirs_exist_ok=True)
    return he.Client("keys"), he.Server("model", "keys/public")


def test_saving_never_replaces_another_compiled_model():
    first, second = (he.compile(nn.Linear(2, 2), torch.randn(4, 2)) for _ in range(2))
    first.save("kept"), first.save("kept")
    before = {each: each.read_bytes() for each in Path("kept").iterdir()}
    with pytest.raises(polynas.InputError, match="holds another compiled model"):
        second.save("kept")
    assert {each: each.read_bytes() for each in Path("kept").iterdir()} == before


def test_the_server_does_exactly_the_operations_that_were_costed():
    network = random_network({"decomposition": "ccp", "blocks": 1, "widths": [4]}, (2, 8, 8))
    program = he.compile(network, torch.randn(4, 2, 8, 8))
    program.save("model")
    client = he.Client.keygen("model", "keys")
    server, shares = he.Server("model", "keys/public"), []
    server.run(client.encrypt(np.zeros((1, 2, 8, 8))), progress=shares.append)
    assert server._host.done == program._plan.operations()
    assert shares == sorted(shares) and shares[-1] == 1


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_precision_follows_the_range_of_the_examples(size):
    network = nn.Sequential(nn.Linear(4, 4, bias=False), Small(0))
    network[0].weight.data /= size
    inputs = size * torch.randn(16, 4)
    assert he.verify(he.compile(network, inputs), network, inputs[:1]).max_logit_error < 1e-5


def test_an_outlier_has_headroom_and_an_overflow_is_an_error(parties):
    client, server = parties
    outlier = 12 * torch.ones(1, 4)
    logits = client.decrypt(server.run(client.encrypt(outlier)))
    np.testing.assert_allclose(logits, Small(0)(outlier).detach(), atol=1e-3)
    for size in (1e3, 1e4, 1e5):
        result = server.run(client.encrypt(np.array([[0] * 4, [size] * 4])))
        with pytest.raises(polynas.RunError, match=r"inputs \[1\] outgrew"):
            client.decrypt(result)


def test_an_overflow_among_many_gives_no_wrong_answer_and_says_what_to_do(parties):
    client, server = parties
    inputs = torch.randn(client._interface.batching.lanes + 8, 4)
    inputs[3] = 1e4
    answers = client.classify(server.run(client.encrypt(inputs)))
    assert all("ask for it alone" in each["reason"] for each in answers[:-8])
    found = [each["logits"] for each in answers[-8:]]
    np.testing.assert_allclose(found, Small(0)(inputs[-8:]).detach(), atol=1e-4)


def test_the_commands_name_each_input_and_fail_if_a_group_is_lost(parties, cli):
    inputs = np.zeros((parties[0]._interface.batching.lanes, 4))
    inputs[3] = 1e4
    Path("arrays").mkdir()
    np.save("arrays/a.npy", inputs[:5]), np.save("arrays/b.npy", inputs[5:])
    encrypt = ("he", "encrypt", "arrays", "--keys", "keys", "--out")
    assert "5  arrays/b.npy" in cli(*encrypt, "in").out
    Path("out").write_bytes(parties[1].run(Path("in").read_bytes()))
    done = cli("he", "decrypt", "out", "--keys", "keys")
    assert (done.code, "fewer than 8 at a time" in done.err) == (1, True)
    os.mkfifo("pipe")
    assert "pipe exists" in cli(*encrypt, "pipe").err
    np.save("arrays/c.npy", np.full(4, np.nan))
    assert "c.npy is not finite" in cli(*encrypt, "in").err


@pytest.mark.parametrize("groups", [[0], [1, 1], [10**9], [2.0], [True], "1", None, [], [[1]]])
def test_groups_that_do_not_fit_the_ciphertexts_are_refused(parties, groups):
    client, server = parties
    sent = container.Container.from_bytes(client.encrypt(np.ones((1, 4))), "encrypted input", "")
    sent.header["groups"] = groups
    with pytest.raises(polynas.InputError, match="does not hold whole inputs"):
        server.run(sent.to_bytes())


@pytest.mark.parametrize("wild", [1e5, 1e30])
def test_one_wild_example_costs_the_others_no_precision(wild):
    torch.manual_seed(0)
    examples, network = torch.randn(32, 4), Small(0)
    examples[-1] = wild
    assert he.verify(he.compile(network, examples), network, examples[:2]).max_logit_error < 1e-3


def test_the_secret_is_the_owners_alone_and_the_client_gets_no_weights(parties):
    assert stat.S_IMODE(Path("keys/secret.key").stat().st_mode) == 0o600
    subprocess.run(["git", "init", "-q"], check=True)
    assert not subprocess.check_output(["git", "add", "--dry-run", "--all"]).count(b"keys/")
    for file in Path("keys/public").iterdir():
        assert container.Container.read(file, "public key").blobs
    assert len(Path("model/client.json").read_text()) < 2000
    with pytest.raises(polynas.InputError, match="holds the secret key"):
        he.Server("model", "keys")
    with pytest.raises(polynas.InputError, match="never overwritten"):
        he.Client.keygen("model/client.json", "keys")


def test_a_wrong_key_or_model_is_an_error(parties):
    client, server = parties
    encrypted = client.encrypt(np.ones((1, 4)))
    result = server.run(encrypted)
    mistakes = {
        "another secret key": [
            lambda: he.Client("other-keys").decrypt(result),
            lambda: he.Server("model", "other-keys/public").run(encrypted),
        ],
        "another compiled model": [
            lambda: he.Client("foreign").decrypt(result),
            lambda: he.Server("other-model", "keys/public"),
            lambda: he.Server("other-model", "foreign/public").run(encrypted),
        ],
        "is an encrypted input, not an encrypted result": [lambda: client.decrypt(encrypted)],
        "is an encrypted result, not an encrypted input": [lambda: server.run(result)],
        r"shape \(4,\), not \(4,\)|a batch": [lambda: client.encrypt(np.ones(4))],
        "files or a batch of numbers": [lambda: client.encrypt([[1], "a"])],
        r"not compiled from a bundle. Give cat.jpg as \.npy": [lambda: client.encrypt("cat.jpg")],
        "not finite": [lambda: client.encrypt(np.full((1, 4), np.nan))],
    }
    for message, calls in mistakes.items():
        for call in calls:
            with pytest.raises(polynas.InputError, match=message):
                call()


@pytest.mark.parametrize("harm", ["truncated", "flipped", "empty", "missing"])
@pytest.mark.parametrize(
    "name",
    ["model/program.safetensors", "model/client.json", "keys/secret.key", "keys/public/rot*"],
)
def test_a_damaged_file_is_an_error(parties, name, harm):
    file = min(Path().glob(name))
    data = bytearray(file.read_bytes())
    data[data.index(b'"unit": ') + 8 if file.suffix == ".json" else -9] ^= 1
    file.write_bytes({"flipped": data, "truncated": file.read_bytes()[:-9]}.get(harm, b""))
    if harm == "missing":
        file.unlink()
    with pytest.raises(polynas.InputError, match=file.name.replace("+", r"\+")):
        he.Client("keys"), he.Server("model", "keys/public")


def test_files_from_a_newer_version_are_recognised(parties, monkeypatch):
    client, server = parties
    with monkeypatch.context() as patch:
        patch.setitem(container.FORMAT_VERSIONS, "encrypted input", 2)
        encrypted = client.encrypt(np.ones((1, 4)))
    with pytest.raises(polynas.InputError, match="newer polynas"):
        server.run(encrypted)
    Path("client.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(polynas.InputError, match="newer polynas"):
        he.Client.keygen("client.json", "new-keys")
