"""Fits a space to a user's own data, in what the space leaves open."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polynas.data.dataset import Dataset
from polynas.data.suiting import folds_for, imbalance
from polynas.text import counted
from search.space.goals import ACCURACY, AUTO, written_objectives
from search.space.space import LEAD, Space

BALANCED = "val_balanced_accuracy"


def suited(space: Space, dataset: Dataset) -> tuple[Space, Dataset, list[str]]:
    """Both as they are with the choices, and a sentence for each of those."""
    if space.task.data.path is None or not (choices := list(_choices(space, dataset))):
        return space, dataset, []
    space = Space(space.document, {key: value for key, value, _ in choices})
    task = space.task._replace(facts=dataset.task.facts)
    return space, replace(dataset, task=task), [f"Chosen: {why}" for _, _, why in choices]


def _choices(space: Space, dataset: Dataset) -> Iterator[tuple[str, Any, str]]:
    document, lead = space.document, space.goals.lead
    if unequal := imbalance(dataset):
        if AUTO in written_objectives(document.tree):
            lead = BALANCED
            yield LEAD, lead, f"{lead} as the objective, since {unequal}."
        if lead != ACCURACY and not document.has("train.balance"):
            yield (
                "train.balance",
                True,
                "train.balance=true, to train on all classes equally often.",
            )
    is_open = not (document.has("data.folds") or document.has("data.val_fraction"))
    if is_open and (folds := folds_for(dataset, lead.removeprefix("val_"))):
        few = counted(len(dataset.splits.val), "validation sample")
        why = f"since {few} would choose by chance. A trial trains {folds} networks"
        why += ", on the training and validation samples pooled."
        yield "data.folds", folds, f"data.folds={folds}, {why}"
