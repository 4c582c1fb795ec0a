import json
import sys
from pathlib import Path

import pytest

import polynas
from tests.helpers import finish, save_bundle, training, write


@pytest.fixture
def bundle():
    save_bundle(finish(training(data={"train_per_class": 4}, epochs=1)), Path("bundle"))
    return Path("bundle")


def edit(bundle, change):
    description = json.loads((bundle / "config.json").read_text())
    change(description)
    del description["sha256"]
    (bundle / "config.json").write_text(json.dumps(description))


def test_a_bundle_says_all_that_is_needed_to_use_it(bundle):
    assert sorted(file.name for file in bundle.iterdir()) == ["config.json", "model.safetensors"]
    description = json.loads((bundle / "config.json").read_text())
    assert description["format_version"] == 3
    assert description["input_shape"] == [1, 8, 8]
    assert description["class_names"] == list("0123456789")
    assert description["config"]["model"]["phi"] == ["ibn", "batch"]
    assert description["config"]["train"]["momentum"] == 0.9
    assert description["preprocessing"]["mean"] == [pytest.approx(0.305, abs=0.001)]
    network = polynas.load_model(bundle)
    assert not network.training
    assert description["metrics"]["params"] == polynas.measure(network, (1, 8, 8)).params


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: edit(b, lambda d: d.update(format_version=4)), "newer polynas"),
        (lambda b: edit(b, lambda d: d.pop("class_names")), "'class_names' is missing"),
        (lambda b: edit(b, lambda d: d["config"]["model"].update(blocks=2)), "does not fit"),
        (lambda b: edit(b, lambda d: d.update(input_shape=[1, 8, 1e999])), "is damaged"),
        (lambda b: edit(b, lambda d: d["preprocessing"].update(resize=1e6)), "resize: .* 2048"),
        (lambda b: edit(b, lambda d: d["preprocessing"].update(value_range=[1, 1])), "is damaged"),
        (lambda b: (b / "config.json").write_text("{"), "config.json is damaged"),
        (lambda b: (b / "config.json").unlink(), "is not a bundle"),
        (lambda b: (b / "model.safetensors").write_bytes(b"short"), "missing or damaged"),
        (lambda b: (b / "model.safetensors").unlink(), "missing or damaged"),
    ],
)
def test_a_damaged_bundle_is_explained(bundle, damage, message):
    damage(bundle)
    with pytest.raises(polynas.InputError, match=message):
        polynas.load_model(bundle)


def test_a_bundle_imports_a_builder_only_when_trusted():
    write(
        "bundled.py",
        """
        from torch import nn
        def build(shape, classes):
            return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))
        """,
    )
    save_bundle(finish(training({"family": "bundled:build"}, epochs=1)), Path("bundle"))
    del sys.modules["bundled"]
    for opener in (polynas.load_model, polynas.build_model):
        with pytest.raises(polynas.InputError, match="--trust-builder"):
            opener("bundle")
    assert "bundled" not in sys.modules
    assert polynas.load_model("bundle", trust_builder=True)[1].out_features == 10


def test_one_flipped_bit_in_the_weights_is_refused(bundle):
    weights = bytearray((bundle / "model.safetensors").read_bytes())
    weights[-1] ^= 1
    (bundle / "model.safetensors").write_bytes(weights)
    with pytest.raises(polynas.InputError, match="does not match its checksum"):
        polynas.load_model(bundle)
