"""The fast engine against SEAL's evaluator, on the same keys and ciphertexts."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import polynas
from polynas import he
from polynas.container import Container
from polynas.he import compilation, host
from polynas.he.compiler.parameters import MAX_DEPTH, PLANNING, Parameters, most_precise
from polynas.he.runtime import wire
from polynas.he.runtime.fast_engine import FastEngine
from polynas.he.runtime.seal import Scheme, Secret
from polynas.he.runtime.seal_engine import SealEngine
from polynas.he.server import ServerForOneRun
from tests.polynas.he.networks import OWN, Own, random_network

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def parties(network, inputs, folder):
    he.compile(network, inputs).save(folder / "model")
    return (
        he.Client.keygen(folder / "model", folder / "keys"),
        folder / "model",
        folder / "keys/public",
    )


@pytest.mark.parametrize("seed", range(2))
def test_a_whole_plan_gives_what_seal_gives(lanes, seed, tmp_path, monkeypatch):
    # Each width of vector draws other plans.
    rng = np.random.default_rng([lanes, seed])
    if seed:
        shape, network = (4, 6, 6), Own(OWN[rng.choice(list(OWN))][1])
    else:
        model = {"decomposition": str(rng.choice(["ccp", "ncp", "pdc"])), "blocks": 1}
        shape = tuple(rng.integers(1, 7, 3).tolist())
        network = random_network(model | {"widths": [int(rng.integers(2, 9))]}, shape)
    inputs = torch.tensor(rng.normal(size=(16, *shape))).float()
    client, *where = parties(network, inputs, tmp_path)
    fast = he.Server(*where)
    with monkeypatch.context() as patch:  # as on a machine with no compiler
        patch.setattr("polynas.he.runtime.ring.library", lambda: None)
        oracle = he.Server(*where)
    assert [type(x._host.engine) for x in (fast, oracle)] == [FastEngine, SealEngine]
    encrypted = client.encrypt(inputs[:1])
    found, expected = (client.decrypt(each.run(encrypted)) for each in (fast, oracle))
    assert fast._host.done == oracle._host.done
    size = max(1, np.abs(expected).max())
    np.testing.assert_allclose(found, expected, atol=2e-3 * size)
    np.testing.assert_allclose(found, network(inputs[:1]).detach(), atol=1e-4 * size)


def test_neither_memory_nor_threads_change_a_bit(tmp_path):
    network = random_network({"decomposition": "ccp", "blocks": 1, "widths": [8]}, (2, 8, 8))
    client, *where = parties(network, torch.randn(4, 2, 8, 8), tmp_path)
    encrypted, roomy = client.encrypt(torch.randn(1, 2, 8, 8)), he.Server(*where)
    whole, expected = roomy._host.engine.kept_bytes, roomy.run(encrypted, workers=1)
    fixed = roomy._host.keys_bytes + roomy._host._working_bytes()
    for limit, workers in ((0, 1), (fixed + whole // 2, 3)):
        server = he.Server(*where, memory_limit=limit)
        lasting = (1 - host._SHARE_FOR_MANY) * (limit - fixed)
        assert 0.8 * lasting <= server._host.engine.kept_bytes <= max(lasting, 0)
        assert server.run(encrypted, workers=workers) == expected


@pytest.mark.parametrize("shape", [(2, 8, 8), (40, 1, 1)])
def test_inputs_that_share_ciphertexts_get_their_own_answers(shape, tmp_path, monkeypatch):
    model = (
        {"decomposition": "ccp", "blocks": 1, "widths": [4]} if shape[1] > 1 else {"family": "head"}
    )
    network, inputs = random_network(model, shape), torch.randn(131, *shape)
    client, *where = parties(network, inputs, tmp_path)
    lanes, server = client._interface.batching.lanes, he.Server(*where)
    inputs = inputs[: 2 * lanes + client._interface.batching.fewest]
    encrypted = client.encrypt(inputs)
    assert len(encrypted) < len(inputs) * len(client.encrypt(inputs[:1])) / 4
    result, expected = server.run(encrypted, workers=2), network(inputs).detach()
    np.testing.assert_allclose(client.decrypt(result), expected, atol=1e-4 * expected.abs().max())
    assert server._host.done == server._host.plans[1].operations()
    lean = ServerForOneRun(*where)
    assert (lean.run(encrypted, workers=1), lean._host.engine.kept_bytes) == (result, 0)
    monkeypatch.setattr("polynas.he.runtime.ring.library", lambda: None)
    found = client.decrypt(he.Server(*where).run(client.encrypt(inputs[:lanes])))
    np.testing.assert_allclose(found, expected[:lanes], atol=2e-3 * expected.abs().max())


@pytest.mark.slow
@pytest.mark.parametrize("blocks", [2, 7])
def test_the_noise_that_compiling_expects_is_about_the_real_noise(blocks, monkeypatch):
    network = random_network({"decomposition": "ccp", "blocks": blocks, "widths": [4]}, (2, 4, 4))
    inputs, seen = torch.randn(8, 2, 4, 4), []
    monkeypatch.setattr(compilation, "_require_precise", lambda x, y, _: seen.append(x - y))
    found = he.verify(he.compile(network.double(), inputs), network, inputs)
    assert 1 / 5 < found.max_logit_error / np.abs(seen).max() < 3


@pytest.mark.parametrize("depth", [0, 4, 5, 6, 11, 12, 13, 14, 15, 16, MAX_DEPTH])
def test_seal_has_enough_small_primes_and_the_weights_keep_their_bits(depth):
    scheme = Scheme(most_precise(PLANNING.ring_for(depth), depth, tuple(range(2, depth + 1, 2))))
    assert max(scheme.primes) < 2**30 and scheme.parameters.largest_result >= 2**12
    assert all(scheme.weight_scale(n) > 2**21 for n in range(3, scheme.top + 1))


@pytest.fixture(scope="module")
def small():
    scheme = Scheme(Parameters(8192, (26, 26, 30, 30), 33))
    secret = Secret(scheme)
    blobs = {"input": secret.encrypt(np.ones(scheme.slots)), "key": secret.galois_key(1)}
    plain = {k: wire.Reader(scheme, x, 2**24, "").uncompressed() for k, x in blobs.items()}
    return FastEngine(scheme), secret, blobs, plain


def read(engine, kind, blob):
    return engine.loaded(blob, "it") if kind == "input" else engine.key(blob, 1, 3, "it")


@settings(max_examples=300)
@given(
    kind=st.sampled_from(["input", "key"]),
    is_compressed=st.booleans(),
    place=st.integers(-120, 300) | st.integers(0, 2**20),
    change=st.binary(max_size=8),
    removed=st.sampled_from([None, None, 0, 2**24]),
)
def test_damage_is_refused_or_leaves_residues_in_range(
    small, kind, is_compressed, place, change, removed
):
    engine, _, blobs, plain = small
    blob = bytearray((blobs if is_compressed else plain)[kind])
    start = place % len(blob)
    blob[start : start + (len(change) if removed is None else removed)] = change
    try:
        found = read(engine, kind, bytes(blob))
    except polynas.InputError as error:
        assert str(error).startswith("it is refused: ")
    else:
        limbs = found.transpose(1, 0, 2) if kind == "input" else found
        assert all(x.max() < q for x, q in zip(limbs, engine.scheme.primes, strict=False))


def test_what_is_well_formed_but_wrong_is_refused(small):
    import zstandard

    engine, secret, blobs, plain = small
    fresh = engine.loaded(blobs["input"], "")
    too_large = fresh.copy()
    too_large[1, 0, 5] = engine.scheme.primes[0]
    bomb = zstandard.compress(bytes(2**28))
    header = blobs["input"][:8] + (16 + len(bomb)).to_bytes(8, "little")
    for kind, blob, message in [
        ("input", engine.saved(too_large), "a residue is out of range"),
        ("input", engine.saved(engine.rescaled(fresh)), "not fresh"),
        ("input", engine.saved(0 * fresh), "not encrypted"),
        ("input", header + bomb, "too large"),
        ("key", secret.galois_key(2), "another key"),
        ("key", secret.relinearisation_key(), "other parameters"),
        ("key", plain["input"], "other parameters"),
    ]:
        with pytest.raises(polynas.InputError, match=message):
            read(engine, kind, blob)


def test_a_container_with_odd_names_has_no_blobs():
    assert Container("public key", {}, {"x": np.zeros(1)}).blobs == []
