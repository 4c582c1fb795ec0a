import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import polynas
from polynas.data.batches import Batches
from polynas.he.timing import calibration_file
from tests.helpers import finish, image_folder, load_data, save_bundle, training

MODEL = {"decomposition": "ccp", "blocks": 1, "widths": [4], "he": True}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    save_bundle(finish(training(MODEL, epochs=3, schedule="onecycle")), folder)
    return folder


def test_from_image_files_to_classes_with_a_client_that_has_no_torch(cli, bundle):
    digits = load_data(name="digits")
    rows = digits.splits.test[:2]
    for number, pixels in enumerate(digits.decoded.read(rows)):
        Image.fromarray(pixels[..., 0]).save(f"{number}.png")
    images, _ = next(Batches(digits, torch.device("cpu")).in_order(rows, 2))
    expected = polynas.load_model(bundle)(images).detach().numpy()
    np.save("batch.npy", images.numpy())

    assert "128-bit" in cli("he", "compile", bundle, "--out", "model").out
    assert cli("he", "keygen", "model/client.json", "--out", "keys").code == 0
    without_torch = "import sys; sys.modules['torch'] = None; from polynas_cli import main; main()"
    words = ["he", "encrypt", "0.png", "1.png", "batch.npy", "--keys", "keys", "--out", "in.ct"]
    subprocess.run([sys.executable, "-c", without_torch, *words], check=True)
    client = polynas.he.Client("keys")
    result = polynas.he.Server("model", "keys/public").run(client.encrypt(Path("1.png")))
    np.testing.assert_allclose(client.decrypt(result), expected[1:], atol=1e-4)
    assert b"png" not in Path("in.ct").read_bytes()[:4096]
    ran = cli("he", "run", "model", "in.ct", "--keys", "keys/public", "--out", "out.ct")
    assert "100%" in ran.out and "Ran 4 inputs" in ran.out
    found = json.loads(cli("he", "decrypt", "out.ct", "--keys", "keys", "--json").out)
    np.testing.assert_allclose([x["logits"] for x in found], [*expected, *expected], atol=1e-4)
    assert [x["class"] for x in found[:2]] == [digits.classes[n] for n in expected.argmax(axis=1)]
    assert "probability" in cli("he", "decrypt", "out.ct", "--keys", "keys").out

    Path("cut.ct").write_bytes(Path("in.ct").read_bytes()[:-1])
    mistakes = {
        "cut.ct is truncated": ("run", "model", "cut.ct", "--keys", "keys/public", "--out", "x"),
        "0.png exists": ("encrypt", "0.png", "--keys", "keys", "--out", "0.png"),
        "none.png does not exist": ("encrypt", "none.png", "--keys", "keys", "--out", "x"),
        "has no secret.key": ("decrypt", "out.ct", "--keys", "keys/public"),
    }
    for message, words in mistakes.items():
        outcome = cli("he", *words)
        assert (outcome.code, outcome.err.count("\n")) == (2, 1)
        assert message in outcome.err
    assert not Path("x").exists()


def test_verify_prints_only_json(cli, bundle):
    outcome = cli("he", "verify", bundle, "--data", "digits", "--images", 2, "--json")
    found = json.loads(outcome.out)
    assert (outcome.code, found["images"], found["agreement"], found["depth"]) == (0, 2, 1, 3)
    assert found["max_logit_error"] < 1e-4
    assert (found["ring_degree"], found["modulus_bits"] <= 218) == (2**13, True)
    sizes = ("key_bytes", "ciphertext_bytes", "peak_memory_bytes")
    assert all(found[name] > 0 for name in ("seconds_per_image", "estimated_seconds", *sizes))


def test_a_model_that_cannot_be_encrypted_is_refused_before_any_work(cli):
    save_bundle(finish(training(epochs=1)), Path("plain"))
    outcome = cli("he", "compile", "plain", "--data", "nowhere", "--out", "model")
    assert outcome.code == 2
    assert "'blocks.0.phi.inst'" in outcome.err and "he: true" in outcome.err
    assert not Path("model").exists()


def test_other_data_must_fit_the_model(cli, bundle):
    outcome = cli("he", "compile", bundle, "--data", "speech-commands", "--out", "model")
    assert (outcome.code, "takes image files" in outcome.err) == (2, True)
    # Images of another size and colour are read as the model's own were.
    photos = image_folder("photos", size=(20, 20))
    assert cli("he", "compile", bundle, "--data", photos, "--out", "model").code == 0


def test_describe_shows_both_depths_and_what_is_too_deep(cli):
    assert "19 (31 without merging)" in cli("describe", "squeezenet", "--set", "model.he=true").out
    narrow = ("--set", "model.he=true", "--set", "model.width_scale=0.1")
    assert "too deep" in cli("describe", "rpolynet34", *narrow).out
    plain = json.loads(cli("describe", "squeezenet", "--json").out)
    assert [plain[name] for name in ("he_depth", "he_seconds", "he_runnable")] == [None] * 3


@pytest.mark.slow
def test_calibration_replaces_the_shipped_costs(cli, bundle, monkeypatch, tmp_path):
    monkeypatch.setenv("POLYNAS_CACHE", str(tmp_path))
    shipped = json.loads(cli("describe", bundle, "--json").out)["he_seconds"]
    assert cli("he", "calibrate", "--rounds", 1).code == 0
    assert calibration_file().is_file()
    assert 0 < json.loads(cli("describe", bundle, "--json").out)["he_seconds"] != shipped
