"""Backbones, heads, vectors and teachers. The backbone is the real one, from the Hub."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

import polynas
from polynas import backbones, serving
from polynas.api import open_bundle, open_model
from polynas.config.families import InputShape
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.models.head import HeadConfig
from search.report.data import ReportData
from search.scheduling.retraining import retraining
from search.study.folder import RunFolder
from search.study.stored import read_run
from tests.helpers import BACKBONE, POLYNAS, TINY, running, wait_for, write
from tests.search.harness import answers, free_port, table
from workers.sharing.plans import Scouts
from workers.starting import start_training
from workers.teaching import lessons_for

HEAD = {"family": "head", "rank": 8}
OWN = """
    import math
    from torch import nn

    def build(input_shape, num_classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(input_shape), num_classes))
"""
TRAIN = {"recipe": "fast", "optimizer": "adamw", "epochs": 8, "batch_size": 16, "precision": "fp32"}


def stripes(folder, count, seed=0):
    """Two classes, by the direction of their stripes."""
    rng = np.random.default_rng(seed)
    for name, axes in (("across", (0, 1, 2)), ("down", (1, 0, 2))):
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            lines = np.sin(np.arange(64) * rng.uniform(0.4, 0.8) + rng.uniform(0, 6))[:, None, None]
            pixels = (128 + 90 * lines + rng.normal(0, 8, (64, 64, 3))).transpose(axes)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                f"{folder}/{name}/{number}.png"
            )


def config(model=HEAD, train=(), **data):
    tree = {"data": {"path": "photos", **data}, "model": model, "train": TRAIN | dict(train)}
    return write("net.yaml", json.dumps(tree))


def predicted(cli, bundle, file):
    [row] = json.loads(cli("predict", bundle, file, "--json").out)
    return row["class"], row["probability"]


@pytest.fixture(autouse=True)
def photos():
    stripes("photos", 30)


@pytest.fixture
def own_copy():
    """Of the backbone, in a folder."""
    return shutil.copytree(backbones._folder_of(BACKBONE), Path("folder").resolve())


@pytest.mark.slow
def test_a_head_takes_pictures_in_every_format_and_needs_its_backbone_nowhere_else(cli, own_copy):
    said = cli("train", config(backbone="folder", image_size=64), "--out", "head").out
    assert "pretrained and frozen" in said
    assert cli("export", "head", "--out", "whole").code == 0
    name, probability = predicted(cli, "head", picture := "photos/down/0.png")
    assert name == "down"

    (own_copy / "config.json").write_text((own_copy / "config.json").read_text() + " ")
    assert "is not the" in cli("predict", "head", picture).err
    shutil.rmtree(own_copy)
    assert predicted(cli, "whole", picture) == (name, probability)
    assert json.loads(cli("evaluate", "whole", "--json").out)["accuracy"] == 1
    assert cli("train", "whole", "--fine-tune", "--out", "tuned").code == 0
    assert predicted(cli, "tuned", picture)[0] == name
    described = json.loads(cli("describe", "whole", "--json").out)
    assert described["params"] < 30_000 < 2_000_000 < described["backbone"]["params"]
    assert "no map to explain" in cli("explain", "whole", picture).err

    bundle, network = open_bundle(Path("whole"))
    content = Path(picture).read_bytes()
    served = TestClient(serving.make_app(bundle, network, None)).post("/predict", content=content)
    assert served.json()["probabilities"][name] == pytest.approx(probability, abs=1e-4)
    assert cli("export", "whole", "--out", "whole.onnx").code == 0
    inputs = bundle.preprocessing.read(picture)[None].astype(np.float32)
    [logits] = onnxruntime.InferenceSession("whole.onnx").run(None, {"images": inputs})
    assert torch.tensor(logits).softmax(1).max() == pytest.approx(probability, abs=1e-4)
    assert cli("export", "whole", "--format", "mlflow", "--out", "flow").code == 0
    import mlflow

    [answer] = mlflow.pyfunc.load_model("flow").predict([base64.b64encode(content).decode()])
    assert answer["probabilities"][name] == pytest.approx(probability, abs=1e-4)


@pytest.mark.slow
def test_fit_gives_a_model_whose_client_runs_the_backbone_without_torch(cli, in_process):
    keys = ("--set=data.image_size=64", "--set=search.trials=1", "--set=train.epochs=6")
    done = cli("fit", "photos", "--he", "--backbone", BACKBONE, "--json", *keys)
    found = json.loads(done.out)
    assert (found["test_accuracy"], Path(found["bundle"]).name) == (1, "photos-model")
    assert "Chosen: a polynomial head" in done.err
    assert "--trials" not in done.err and "polynas finalize" not in done.err  # advice for `run`
    assert "behind the pretrained" in Path(found["run"], "report.html").read_text()
    assert "already exists" in cli("fit", "photos").err

    assert cli("he", "verify", "photos-model").code == 0
    assert cli("he", "compile", "photos-model", "--out", "server").code == 0
    picture, port = "photos/across/1.png", free_port()
    client = f"""
        import sys
        from polynas import he
        for _ in range(2):  # the second has the backbone with its keys
            print(he.Remote("127.0.0.1:{port}", "keys").classify("{picture}")[0]["probability"])
        assert "torch" not in sys.modules
    """
    with running([POLYNAS, "he", "serve", "server", "--port", str(port)]):
        wait_for(lambda: answers("127.0.0.1", port))
        said = subprocess.check_output([sys.executable, write("client.py", client)], text=True)
    expected = predicted(cli, "photos-model", picture)[1]
    assert list(map(float, said.split())) == pytest.approx([expected] * 2, abs=1e-3)

    shutil.copy("server/client.json", ".")
    assert "needs its backbone.safetensors" in cli("he", "keygen", "client.json", "--out", "k").err
    assert cli("he", "keygen", "server/client.json", "--out", "k").code == 0
    assert cli("he", "encrypt", picture, "--keys", "k", "--out", "in.ct").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("start", [None, "polynas-pretrained"])
def test_fit_without_a_backbone_shares_weights(cli, in_process, start):
    keys = ("--set=search.trials=2", "--set=search.shared_epochs=20", "--set=data.folds=2")
    keys += ("--set=data.image_size=32", "--set=train.epochs=2")
    keys += () if start else ("--set=train.start_from=none",)
    done = cli("fit", "photos", "--he", "--backbone", "none", "--out", "model", "--json", *keys)
    assert json.loads(done.out)["test_accuracy"] > 0.8, done.err
    described = json.loads(cli("describe", "model", "--json").out)
    assert (described["backbone"], described["he_runnable"]) == (None, True)
    assert open_bundle(Path("model"))[0].config.train.start_from == start
    assert ("research only" in done.err) == bool(start)


def test_vectors_keep_their_values_and_are_trained_predicted_and_encrypted(cli):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 6))
    # Only a product tells the classes apart, and eight bits would lose the small column.
    np.savez("vectors.npz", x=x * [1e-3, 1, 1, 1, 1, 1e3], y=x[:, 0] * x[:, 1] > 0)
    np.save("one.npy", [2e-3, 2, 0, 0, 0, 0])
    scores = []
    for degree in (1, 2):
        net = config(HEAD | {"degree": degree, "dropout": 0}, path="vectors.npz")
        assert cli("train", net, "--out", degree).code == 0
        scores.append(json.loads(cli("evaluate", degree, "--json").out)["accuracy"])
    assert scores[0] < 0.7 < 0.8 < scores[1]
    assert polynas.load_model("2")(torch.tensor([[1e-3, 1, 0, 0, 0, 0]])).argmax() == 1
    assert cli("predict", "2", "one.npy").code == 0
    assert "not an .npy file of 6" in cli("predict", "2", "net.yaml").err
    verified = json.loads(cli("he", "verify", "2", "--json").out)
    assert (verified["agreement"], verified["max_logit_error"] < 1e-3) == (1, True)
    assert cli("data", "vectors.npz").code == 0
    assert (
        "takes pictures, and these are vectors"
        in cli("train", config(TINY, path="vectors.npz")).err
    )


def test_rare_features_do_not_swamp_a_head(cli):
    rng = np.random.default_rng(0)
    y, words = rng.integers(2, size=2000), rng.random((2000, 1000)) < 0.002
    np.savez("sparse.npz", x=np.c_[y + rng.normal(0, 0.2, 2000), words], y=y)
    net = config(HEAD | {"dropout": 0}, {"epochs": 3, "batch_size": 32}, path="sparse.npz")
    assert cli("train", net, "--out", "head").code == 0
    assert json.loads(cli("evaluate", "head", "--json").out)["accuracy"] > 0.85


def test_a_heads_scales_follow_rare_features_but_not_an_outlier():
    head = HeadConfig(degree=1).build(InputShape(3, 1, 1), 2)
    head.norm.running_var.copy_(torch.tensor([4.0, 0, 0]))
    x = torch.zeros(320, 3)
    x[::2, 0], x[0, 0], x[5, 1] = 1, 9999, 1
    head.bound_inputs(x.split(32))
    assert head.norm.running_var.tolist() == pytest.approx([4, 31 / 32**2, 4])


def test_a_head_keeps_its_backbone_on_other_data_and_computes_features_once(cli, monkeypatch):
    assert cli("train", config(backbone=BACKBONE, image_size=32), "--out", "head").code == 0
    stripes("others", 10, seed=1)
    assert open_model("head", "others").task.input_shape == open_model("head").task.input_shape
    monkeypatch.delattr("polynas.data.outputs._computed")
    assert cli("evaluate", "head").code == 0


def test_a_backbone_that_is_not_there_says_what_to_fetch(cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    done = cli("train", config(backbone="timm/absent"))
    assert (done.code, done.err.count("\n")) == (2, 1)
    assert "config.json and model.safetensors from huggingface.co/timm/absent" in done.err


@pytest.mark.parametrize("key", ["data.backbone", "train.teacher", "train.start_from"])
def test_nothing_pretrained_is_set_beside_the_papers(key):
    def published(value):
        space = {"data": {"name": "cifar10"}, "train": {}}
        space[key.split(".")[0]][key.split(".")[1]] = value
        return ReportData(space, 10, []).published

    assert published(None)
    assert not published("timm/any")


class TestATeacher:
    def lesson(self, teacher, **data):
        opened = open_model(config(TINY, {"teacher": teacher}, image_size=16, **data))
        dataset = load(opened.task)
        self.ask = lambda: lessons_for(
            opened.config.train, Batches(dataset, torch.device("cpu")), dataset.splits
        )
        lessons = self.ask()
        return dataset, lessons.batches._labels, lessons.unlabelled

    def test_it_labels_what_is_new_and_never_reads_held_out_labels(self):
        stripes("more", 5, seed=1)
        shutil.copy("photos/down/0.png", "more/copy.png")
        dataset, targets, unlabelled = self.lesson(BACKBONE, unlabelled="more")
        assert targets[unlabelled].argmax(1).tolist() == [0] * 5 + [1] * 5
        held_out = np.r_[dataset.splits.val, dataset.splits.test]
        dataset.decoded.labels[held_out] = 0
        torch.testing.assert_close(self.ask().batches._labels, targets)

    def test_a_bundle_of_the_same_pictures_answers_each_augmented_batch(self, cli):
        assert cli("train", config(TINY, image_size=16), "--out", "teacher").code == 0
        stripes("more", 5, seed=1)
        dataset, _, unlabelled = self.lesson("teacher", unlabelled="more")
        lessons, teacher = self.ask(), polynas.load_model("teacher")
        for rows, share in ((unlabelled, 1), (dataset.splits.train[:10], 0.8)):
            [batch] = lessons.batches.shuffled(rows, 10, ["shift", "cutmix"])
            images, targets = lessons.completed(batch)
            answers = share * teacher(images).softmax(1)
            torch.testing.assert_close(targets, batch[1] + answers, atol=0.03, rtol=0)
            torch.testing.assert_close(targets.sum(1), torch.ones(10))

    def test_a_bundle_teaches_unless_it_learned_the_validation_samples(self, cli):
        assert cli("train", config(TINY, image_size=24), "--out", "teacher").code == 0
        dataset, targets, _ = self.lesson("teacher")
        assert (targets.argmax(1).numpy() == dataset.decoded.labels).mean() > 0.9
        assert cli("train", config(TINY, {"teacher": "teacher"}), "--out", "taught").code == 0
        assert open_model("taught", fine_tune=True).config.train.teacher is None
        for data in ({"val_fraction": 0.3}, {"folds": 2}):
            done = cli("train", config(TINY, {"teacher": "teacher"}, **data), "--out", "pupil")
            assert (done.code, "could be scored fairly" in done.err) == (2, True)
        Path("photos/down/0.png").unlink()
        done = cli("train", config(TINY, {"teacher": "teacher"}), "--out", "pupil")
        assert (done.code, "photos has changed since" in done.err) == (2, True)

    def test_a_network_of_ones_own_is_refused_for_a_reason_that_holds(self, cli):
        write("own_teacher.py", OWN)
        assert cli("train", config({"family": "own_teacher:build"}), "--out", "own").code == 0
        done = cli("train", config(TINY, {"teacher": "own"}), "--out", "pupil", "--trust-builder")
        assert (done.code, "needs code of its own" in done.err) == (2, True)

    @pytest.mark.slow
    def test_it_works_in_a_search_with_mixes_and_shared_weights(self, cli, in_process):
        stripes("more", 20, seed=1)
        train = {"teacher": BACKBONE, "augment": ["mixup"], "balance": True}
        model = {"blocks": 1, "widths": [{"values": [4, 8]}], "alpha": 1}
        space = config(model, train, image_size=16, unlabelled="more", folds=2)
        done = cli("run", "--space", space, "--out", "run", "--set=search.weights=shared")
        assert "with 40 unlabelled samples" in done.out, done.err
        assert min(float(row["val_accuracy"]) for row in table()) > 0.9

    def test_a_search_keeps_to_one_and_later_commands_find_it(self, cli, in_process):
        def train(out, seed):
            net = config(TINY, {"epochs": 1, "seed": seed}, image_size=8)
            assert cli("train", net, "--out", out).code == 0

        train("teacher", 0), train("other", 1)
        model = TINY | {"widths": [{"values": [4, 8]}]}
        space = config(model, {"epochs": 1, "teacher": "teacher"}, image_size=8, folds=None)
        assert cli("run", "--space", space, "--out", "run", "--trials", 1).code == 0
        stored = read_run(RunFolder.at("run"))
        final = retraining(stored.records[0], stored.space(None), 0, 1, ["train.teacher=other"])
        assert final.config.train.teacher == str(Path("other").resolve())
        shutil.copytree("other", "teacher", dirs_exist_ok=True)
        done = cli("run", "--space", space, "--out", "run", "--trials", 2)
        assert (done.code, "has changed since earlier trials" in done.err) == (2, True), done.err

    def test_scouts_leave_out_the_unlabelled_samples(self):
        stripes("more", 50, seed=1)
        opened = open_model(config(TINY, {"teacher": BACKBONE}, image_size=16, unlabelled="more"))
        batches = Batches(dataset := load(opened.task), torch.device("cpu"))
        scout = start_training(opened.config, batches, part=Scouts(1))
        assert sorted(scout.rows) == sorted(dataset.splits.train)

    def test_unlabelled_samples_need_one(self, cli):
        assert "needs a train.teacher" in cli("train", config(TINY, unlabelled="photos")).err
