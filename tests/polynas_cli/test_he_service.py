"""A real server, and real clients."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from torch import nn

import polynas
from polynas import he
from polynas.container import Container
from polynas.he.service import key_store
from tests.helpers import running, wait_for
from tests.search.harness import free_port

pytestmark = pytest.mark.slow

TOKEN = "open-sesame"
HEAVY = ["torch", "ray", "mlflow", "optuna", "scipy", "fastapi"]
MAIN = "import sys; sys.modules.update(dict.fromkeys({!r})); from polynas_cli import main; main()"


class Quadratic(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.hidden, self.head = nn.Linear(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.hidden(x).square())


def plain(inputs):
    return Quadratic()(torch.tensor(inputs).float()).detach().numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    he.compile(Quadratic(), torch.randn(64, 4)).save(folder := tmp_path_factory.mktemp("model"))
    return folder


@contextmanager
def serving(model, *flags, port=0, token=TOKEN):
    command = [sys.executable, "-c", MAIN.format(HEAVY[:4]), "he", "serve", model, "--port", port]
    environment = os.environ | {"POLYNAS_TOKEN": token}
    with running([*map(str, command), *flags], env=environment) as server:
        wait_for(lambda: "A client runs" in server.output() or server.poll() is not None)
        assert server.poll() is None, server.output()
        yield re.search(r"http://127.0.0.1:\d+", server.output())[0]
        assert server.poll() is None and "Traceback" not in server.output(), server.output()


@pytest.fixture(scope="module")
def url(model):
    with serving(model, "--queue", "2") as found:
        yield found


def test_four_clients_at_once_and_across_a_restart(model):
    port, inputs = free_port(), np.random.default_rng(0).normal(size=(4, 6, 4))

    def ask(number):
        remotes[number] = remotes[number] or he.Remote(address, f"keys-{number}", token=TOKEN)
        return remotes[number].predict(inputs[number])

    remotes = [None] * 4
    with ThreadPoolExecutor(4) as pool:
        with serving(model, "--queue", "2", port=port) as address:
            before = list(pool.map(ask, range(4)))
            assert httpx.get(f"{address}/health").json()["clients"] == 4
        asked_while_away = pool.map(ask, range(4))
        with serving(model, port=port):
            after = list(asked_while_away)
    for found in (before, after):
        np.testing.assert_allclose(found, plain(inputs), atol=1e-4)
    assert len({Path(f"keys-{n}/secret.key").read_bytes() for n in range(4)}) == 4


def test_the_command_needs_nothing_heavy_and_sends_its_keys_once(url, cli, monkeypatch):
    np.save("=a.npy", inputs := np.random.default_rng(0).normal(size=(2, 4)))
    words = ["he", "predict", "=a.npy", "--server", url, "--keys", "keys"]
    monkeypatch.setenv("POLYNAS_TOKEN", TOKEN)
    out = subprocess.check_output([sys.executable, "-c", MAIN.format(HEAVY), *words, "--json"])
    np.testing.assert_allclose([x["logits"] for x in json.loads(out)], plain(inputs), atol=1e-4)
    Path("keys/public").rename("sent")
    assert cli(*words).out.count("=a.npy") == 2

    he.compile(Quadratic(1), torch.randn(64, 4)).save("other")
    he.Client.keygen("other", "foreign")
    np.save("complex.npy", inputs * 1j)
    for changes, code, message in [
        (["complex.npy"], 2, "cannot be read as an array of numbers"),
        (["--token", "guess"], 2, "missing or wrong"),
        (["--keys", "foreign"], 2, "another compiled model"),
        (["--keys", "new", "absent.npy"], 2, "absent.npy cannot be read"),
        (["--server", f"{url}/elsewhere"], 2, "answered 404"),
        (["--server", "ftp://127.0.0.1"], 2, "is not a URL"),
        (["--server", f"127.0.0.1:{free_port()}"], 1, "does not answer"),
    ]:
        done = cli(*words, *changes)
        assert (done.code, message in done.err, done.err.count("\n")) == (code, True, 1), done.err
    assert not Path("new").exists()


def test_bad_uploads_are_refused_and_the_server_goes_on(url, model):
    remote, rng = he.Remote(url, "keys", token=TOKEN), np.random.default_rng(0)
    expected = remote.predict(np.ones((1, 4)))
    client, stranger = he.Client("keys"), he.Client.keygen(model, "stranger")
    he.compile(Quadratic(1), torch.randn(64, 4)).save("other")
    foreign = he.Client.keygen("other", "foreign")
    own = f"{url}/v1/clients/{client._header['key_id']}"
    web = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
    key = Path("keys/public/relinearise.key").read_bytes()

    def refusal(target, body):
        answer = web.request(
            "POST" if target == "predict" else "PUT", f"{own}/{target}", content=body
        )
        return f"{answer.status_code} {answer.json()['detail']}"

    def resealed(data, kind, change):
        container = Container.from_bytes(data, kind, "")
        return Container.of_blobs(kind, container.header, [change(container.blobs[0])]).to_bytes()

    def flipped(data):
        damaged = bytearray(data)
        damaged[rng.integers(len(data) if rng.random() < 0.5 else 200)] ^= 1 << rng.integers(8)
        return bytes(damaged)

    for target, kind, good, alien in [
        ("predict", "encrypted input", *(x.encrypt(np.ones((1, 4))) for x in (client, foreign))),
        (
            "keys/relinearise.key",
            "public key",
            key,
            Path("foreign/public/relinearise.key").read_bytes(),
        ),
    ]:
        assert re.match("400 .*truncated", refusal(target, good[:-1]))
        assert re.match("400 .*truncated", refusal(target, b""))
        assert re.match("400 .*another compiled model", refusal(target, alien))
        assert re.match(
            "400 .*length is wrong", refusal(target, resealed(good, kind, lambda x: x[:-1]))
        )
        assert re.match("413 .*is over", refusal(target, bytes(2**24)))
        assert re.match("413 .*is over", refusal(target, (bytes(2**20) for _ in range(16))))
        assert all(refusal(target, flipped(good)).startswith("400") for _ in range(30))
    assert "another secret key" in refusal("predict", stranger.encrypt(np.ones((1, 4))))
    assert "one input in each" in refusal("predict", client.encrypt(np.ones((2, 4))))
    assert "other parameters" in refusal(f"keys/rotate{client._interface.rotations[-1]:+}.key", key)
    assert refusal("keys/secret.key", key).startswith("404")
    assert httpx.get(f"{url}/v1/client.json").status_code == 401

    # Two that never finish fill the queue, and free it when they hang up.
    start = f"POST {httpx.URL(own).path}/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n"
    address = ("127.0.0.1", httpx.URL(url).port)
    with socket.create_connection(address) as one, socket.create_connection(address) as two:
        for each in (one, two):
            each.sendall(f"{start}Authorization: Bearer {TOKEN}\r\n\r\nhalf".encode())
        wait_for(lambda: web.get(f"{url}/health").json()["waiting"] == 2)
        assert refusal("predict", b"").startswith("503")
    np.testing.assert_allclose(remote.predict(np.ones((1, 4))), expected, atol=1e-4)


def test_a_program_of_release_1_is_served_and_a_foreign_host_name_is_not():
    frozen = Path(__file__).parents[1] / "compatibility/v1"
    from tests.compatibility.freeze import IMAGES

    with serving(frozen / "he", token="") as address:
        found = he.Remote(address, "keys").predict(IMAGES[:1])
        assert httpx.get(f"{address}/v1/client.json").json()["format_version"] == 1
        assert httpx.get(f"{address}/health", headers={"Host": "a.example"}).status_code == 400
    expected = json.loads((frozen / "logits.json").read_text())["bundle"][:1]
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_a_password_in_the_servers_url_is_never_shown(url, cli):
    np.save("x.npy", np.ones(4))
    for place in (url, f"{url}/elsewhere", f"http://127.0.0.1:{free_port()}", "http://[broken"):
        server = place.replace("://", "://me:hunter/2@x@")
        done = cli("he", "predict", "x.npy", "--server", server, "--keys", "keys")
        assert done.code and "hunter" not in done.out + done.err


def test_wrong_flags_are_named_before_any_work(model, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, message in [
            (["--port", taken.getsockname()[1]], "Address already in use"),
            (["--token", "é"], "plain letters"),
            (["--memory", "8"], "a size with a unit"),
            (["--memory", "100MB", "--clients", 50], "Lower --clients"),
        ]:
            done = cli("he", "serve", model, *flags)
            assert (done.code, message in done.err) == (2, True), done.err
    with pytest.raises(polynas.InputError, match="plain letters"):
        he.Remote("127.0.0.1:1", "keys", token="é\n")


def test_only_an_idle_client_gives_up_its_place(monkeypatch):
    store = key_store.KeyStore([None], places=2)

    def visit(name):
        with store.held(name):
            store.add(name, None, object())

    with store.held("refused before any key"):
        pass
    visit("first"), visit("second")
    with pytest.raises(key_store.FullError):
        visit("third")
    monkeypatch.setattr(key_store, "GRACE_SECONDS", 0)
    with store.held("first"):
        visit("third")
    assert [store.missing(x) for x in ("first", "second", "third")] == [[], [None], []]
