"""What formats from 3 on store beyond format 2 must open too. Never edit their `third/`."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch

import polynas
from polynas import he
from polynas.container import Container
from polynas.he.service.tokens import Tokens
from tests.compatibility.freeze_third import BUNDLES, FEATURES
from tests.search.harness import table

FROZEN = sorted(each.parent for each in Path(__file__).parent.glob("v*/third"))


@pytest.fixture(autouse=True, params=FROZEN, ids=lambda x: x.name)
def release(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    with chdir("third"):
        yield


@pytest.mark.parametrize("name", BUNDLES)
def test_a_pinned_head_and_a_converted_network_predict_as_they_did(cli, name):
    now = cli("predict", name, "photos", "--csv", "--trust-builder").out
    found, stored = (
        list(csv.reader(text.splitlines()))[1:] for text in (now, Path(f"{name}.csv").read_text())
    )
    assert stored
    for row, expected in zip(found, stored, strict=True):
        assert row[:2] == expected[:2]
        assert float(row[2]) == pytest.approx(float(expected[2]), abs=2e-3)


def test_a_manifest_gives_the_splits_that_its_bundle_was_scored_on(cli):
    scored = json.loads(cli("evaluate", "head", "--data", "manifest.csv", "--json").out)
    stored = json.loads(Path("head/config.json").read_text())["metrics"]
    assert scored["accuracy"] == pytest.approx(stored["test_accuracy"])


def test_a_reading_is_cut_from_the_shared_weights_again(cli):
    shutil.rmtree("run/models")
    reading = next(row for row in table() if row["weights"] == "inherited")
    done = cli("export", "run", "--trial", reading["trial"], "--out", "cut")
    assert done.code == 0, done.err
    found = json.loads(Path("cut/config.json").read_text())["metrics"]["val_accuracy"]
    assert found == pytest.approx(float(reading["val_accuracy"]), abs=0.03)


def test_shared_weights_still_know_their_data(cli):
    start = "--set=train.start_from=run/shared/0-0.safetensors"
    wider = ("--set=data.val_fraction=0.5", "--set=train.teacher=null", "--out=wider")
    done = cli("run", "--space", "space.yaml", start, *wider)
    assert (done.code, "trained with data.val_fraction" in done.err) == (2, True), done.err


def test_a_server_of_features_with_unlike_sizes_answers_as_its_bundle():
    assert "feature_units" in Path("vectors-server/client.json").read_text()
    client, features = he.Client.keygen("vectors-server", "keys"), FEATURES[:1, :, None, None]
    result = he.Server("vectors-server", "keys/public").run(client.encrypt(features))
    expected = polynas.load_model("vectors")(torch.from_numpy(features)).detach().numpy()
    assert client.decrypt(result) == pytest.approx(expected, abs=1e-2)


def test_inputs_that_share_ciphertexts_are_answered():
    expected = np.tile(json.loads(Path("../extras/outputs.json").read_text()), (4, 1))
    assert max(Container.read(Path("group.ct"), "encrypted input").header["groups"]) > 1
    result = he.Server("../extras/he", "../extras/keys/public").run(Path("group.ct").read_bytes())
    assert he.Client("../extras/keys").decrypt(result) == pytest.approx(expected, abs=1e-3)


def test_a_token_still_names_its_client():
    assert Tokens(Path()).name_of(Path("token.txt").read_text()) == "customer"
