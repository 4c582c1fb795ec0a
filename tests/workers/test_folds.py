from pathlib import Path

import numpy as np
import pytest
import torch

from polynas.api import open_model
from polynas.data.batches import Batches
from polynas.data.dataset import load
from tests.helpers import TINY, checkpoint_after_an_epoch, finish, load_data, training
from workers.starting import start_training


def folded(checkpoint=None, **options):
    data = {"name": "digits", "folds": 3, "train_per_class": 10}
    opened = open_model({"data": data, "model": TINY, "train": {"epochs": 2, "ema": 0.5}})
    batches = Batches(load(opened.task), torch.device("cpu"))
    return start_training(opened.config, batches, checkpoint, **options)


def test_every_sample_is_judged_once_by_a_network_that_never_saw_it():
    run = finish(folded())
    validated = sum(len(each.validation.truth) for each in run.folds)
    assert validated == 1797 - len(load_data(name="digits").splits.test)
    hits = sum(each.validation.hits.sum() for each in run.folds)
    assert run.bundle().metrics["val_accuracy"] == pytest.approx(hits / validated)
    assert not any(np.isin(each.rows, each._val).any() for each in run.folds)


def test_folds_continue_exactly():
    checkpoint_after_an_epoch(folded(), "a.safetensors")
    resumed, whole = folded(Path("a.safetensors")), finish(folded())
    assert len(resumed.history) == 1
    for key in ("train_loss", "val_auc"):
        assert finish(resumed).history[-1][key] == whole.history[-1][key]


def test_a_final_training_is_one_network():
    assert folded(is_final=True).run_epoch()["val_accuracy"] is None


def test_balance_draws_each_class_as_often_and_all_of_a_rare_one():
    dataset = load_data(name="digits")
    labels = dataset.decoded.labels
    rows = np.r_[np.flatnonzero(labels == 0)[:115], np.flatnonzero(labels == 1)[:5]]
    [(images, drawn)] = Batches(dataset, torch.device("cpu")).shuffled(rows, 120, (), balance=True)
    assert drawn.bincount().tolist() == [60, 60]
    assert [len(images[drawn == x].flatten(1).unique(dim=0)) for x in (0, 1)] == [60, 5]


def test_a_balanced_training_learns_the_rare_class():
    def recall(balance):
        run = training({"blocks": 1, "widths": [8]}, epochs=2, batch_size=32, balance=balance)
        labels = load_data(name="digits").decoded.labels
        run.rows = np.r_[run.rows[labels[run.rows] != 8], run.rows[labels[run.rows] == 8][:2]]
        return finish(run).validation.claims[8]

    assert recall(True) > recall(False)
