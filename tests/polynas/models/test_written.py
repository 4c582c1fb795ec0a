"""Users' own networks: counted, exported, and given the swaps for encryption."""

import json
import re
import warnings
from pathlib import Path

import pytest
import torch

import polynas
from polynas.api import open_model
from polynas.cost.trace import trace
from polynas.he.compiler.circuit import evaluate, steps_to
from polynas.he.compiler.lowering import lower
from search.space.space import Space
from tests.helpers import training, write
from tests.polynas.models import written
from tests.search.harness import table
from workers.conversion import Conversion

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def config(builder, data="digits", train=None, **keys):
    model = {"family": f"{written.__name__}:{builder}", **keys}
    train = {"recipe": "fast", "epochs": 1, "batch_size": 32} | (train or {})
    return write("net.json", json.dumps({"data": data, "model": model, "train": train}))


def costs(builder, **keys):
    return open_model(config(builder, **keys)).costs


def accuracy(bundle):
    return json.loads(Path(bundle, "config.json").read_text())["metrics"]["test_accuracy"]


@pytest.mark.parametrize(("cell", "gates"), [("RNNCell", 1), ("GRUCell", 3), ("LSTMCell", 4)])
def test_a_recurrent_cell_is_counted(cell, gates):
    assert costs("recurrent", cell=cell).flops == 8 * gates * 16 * (8 + 16) + 160


@pytest.mark.parametrize(
    ("builder", "keys", "degree"),
    [
        *(("cubic", {"powers": each}, 3) for each in written.POWERS),
        *(("square", {"form": each}, 2) for each in written.QUADRATICS),
        ("compiled", {}, 1),
    ],
    ids=str,
)
def test_a_polynomial_is_one_however_it_is_written(builder, keys, degree):
    found, network = costs(builder, **keys), polynas.build_model(config(builder, **keys))
    assert (round(2**found.log2_degree), found.he_runnable) == (degree, True)
    assert found.flops == (640 if builder == "compiled" else 1368)
    image = torch.randn(1, 1, 8, 8)
    steps = steps_to(lower(trace(network, (1, 8, 8)), weightless=False))
    logits = evaluate(steps, image.double().numpy())[steps[-1]].ravel()
    assert logits == pytest.approx(network(image).detach().numpy().ravel(), abs=1e-5)


def test_a_module_that_is_compiled_already_is_measured_and_a_script_is_named():
    assert polynas.measure(written.compiled((1, 8, 8), 10), (1, 8, 8)).flops == 640
    with pytest.raises(polynas.InputError, match="layer '1' is TorchScript"):
        polynas.measure(written.square((1, 8, 8), 10, "scripted function"), (1, 8, 8))


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", written.WRAPPERS)
def test_weights_that_are_computed_train_and_export(wrapper, cli):
    assert cli("train", config("wrapped", wrapper=wrapper), "--out", "net").code == 0
    for out in ("net.onnx", "net.pt2", "copy"):
        done = cli("export", "net", "--out", out, "--trust-builder")
        assert done.code == 0, done.err


@pytest.mark.slow
def test_what_onnx_lacks_is_named_with_a_swap(cli):
    assert cli("train", config("uneven_max_pool"), "--out", "net").code == 0
    said = cli("export", "net", "--out", "net.onnx", "--trust-builder").err
    assert "adaptive_max_pool2d in layer '1'. Use MaxPool2d" in said and said.count("\n") == 1


def test_the_swaps_begin_as_the_original_and_end_as_a_polynomial():
    network, images = (
        polynas.build_model(config("ordinary", he=True)).eval(),
        torch.randn(4, 1, 8, 8),
    )
    assert (network.activations, polynas.measure(network, (1, 8, 8)).log2_degree) == (3, 3)
    network.progress = 0
    assert torch.equal(network(images), network.original(images))
    assert costs("ordinary", he_activations=["poly", "none"]).log2_degree == 2
    assert not costs("ordinary", he=False).he_compatible
    assert costs("with_its_own_key", he=True).params == costs("with_its_own_key").params


def test_a_learned_power_is_no_polynomial():
    assert not costs("odd", form="learned power").he_compatible


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("skipped", "the same activations in every pass"),
        ("slice", "in place on a slice"),
        ("dilated", "a dilated max pool"),
        ("dead", ""),
        ("padded", ""),
    ],
)
def test_an_odd_network_is_converted_or_told_why_not(form, message, cli):
    assert cli("train", config("odd", form=form), "--out", "before").code == 0
    done = cli("train", "before", "--fine-tune", "--set=model.he=true", "--trust-builder")
    assert message in done.err and bool(done.code) == bool(message), done.err


@pytest.mark.parametrize(
    "how", ["random", "seeded", "tried on zeros", "loaded, with a new stem", "loaded whole"]
)
def test_only_trained_weights_teach(how):
    torch.save(written.begun((1, 8, 8), 10, "random"), "whole.pt")
    run = training({"family": f"{written.__name__}:begun", "how": how, "he": True})
    assert (run._task._teacher is not None) == how.startswith("loaded")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "timm/test_efficientnet"])
def test_published_networks_take_the_swaps(name):
    assert costs("published", data="cifar10", name=name, he=True).he_depth > 10


@pytest.mark.slow
def test_what_is_too_deep_is_told_what_to_cut_before_it_trains(cli):
    file = config("published", data="cifar10", name="resnet18", he=True)
    done = cli("train", file)
    assert (done.code, "needs 35 levels" in done.err) == (2, True), done.err
    advice = re.search(r"--set '(.*)'", done.err)[1]
    assert open_model(file, assignments=[advice]).costs.he_runnable


@pytest.mark.slow
@pytest.mark.parametrize("source", ["bundle", "builder"])
def test_a_trained_network_is_converted_gradually_and_runs_encrypted(source, cli, monkeypatch):
    assert cli("train", config("ordinary", train={"epochs": 4}), "--out", "relu").code == 0
    keys = {"train": {"epochs": 3, "start_from": "relu"}}
    if source == "builder":
        keys = {"train": {"epochs": 3, "lr": 0.015}, "weights": "relu/model.safetensors"}
    seen, advance = [], Conversion.advance
    monkeypatch.setattr(
        Conversion, "advance", lambda *x: (advance(*x), seen.append(x[0]._network.progress))
    )
    with warnings.catch_warnings(action="error", category=UserWarning):
        costs("ordinary", **keys)
    assert cli("train", config("ordinary", he=True, **keys), "--out", "poly").code == 0
    assert seen == sorted(seen) and seen[0] < 0.1 and seen[len(seen) // 2] == 1
    assert accuracy("poly") > accuracy("relu") - 0.03 > 0.9
    assert cli("he", "verify", "poly", "--trust-builder", "--images", 2).code == 0
    assert cli("export", "poly", "--out", "poly.onnx", "--trust-builder").code == 0


@pytest.mark.slow
def test_a_search_chooses_which_activations_stay(cli, in_process):
    file = config("ordinary", he=True)
    assert Space.load(file).size == 8
    for trials in (2, 3):
        done = cli("run", "--space", file, "--out", "run", "--trials", trials)
        assert done.code == 0, done.err
    assert len({row["he_depth"] for row in table()}) > 1
