"""Which of a search's models `finalize` retrains, and how."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

from polynas.config.document import Document
from polynas.config.recipes import chosen_keys
from polynas.config.resolve import anchor_helpers, resolve, section
from polynas.config.train import TrainConfig
from polynas.config.values import require_known_keys
from search.space.candidate import SOURCE, Candidate
from search.space.goals import Goals
from search.space.space import Space
from search.study.records import Record, log_costs, numbered
from search.study.settings import by_trial, pareto_front, settings_of


def choose_models(
    records: Sequence[Record], goals: Goals, count: int, trials: Sequence[int], *, he: bool = False
) -> list[Record]:
    """The numbered `trials`, a spread of `count` from the front, and every baseline."""
    settings = settings_of(records)
    allowed = [each for each in settings if each.candidate.costs.he_runnable or not he]
    front = [each.first for each in pareto_front(allowed, goals) if not each.is_baseline]
    named = [by_trial(settings)[numbered(records, trial).number].first for trial in trials]
    baselines = [
        each
        for each in records
        if each.is_baseline and (each.candidate.costs.he_runnable or not he)
    ]
    # A config that was tried again has several records, and counts once.
    chosen = [*named, *spread_of(front, count, goals), *baselines]
    return list({each.candidate.key: each for each in chosen}.values())


def spread_of(front: Sequence[Record], count: int, goals: Goals) -> list[Record]:
    """The most accurate model, and then each time the one farthest in cost from those taken."""
    costs = {each.number: log_costs(each.metrics, goals) for each in front}
    taken, left = list(front[: min(count, 1)]), list(front[1:])

    def remoteness(record: Record) -> float:
        return min(math.dist(costs[record.number], costs[other.number]) for other in taken)

    while left and len(taken) < count:
        taken.append(max(left, key=remoteness))
        left.remove(taken[-1])
    return [each for each in front if each in taken]


def retraining(
    record: Record, space: Space, seed: int, epochs: int | None, assignments: Sequence[str]
) -> Candidate:
    source = record.candidate
    document = Document.of(source.config.to_tree() | {"train": {}}, f"trial {record.number}")
    full = TrainConfig.parse(space.task.facts.recipe).epochs
    document.assign(("train", "epochs"), full if epochs is None else epochs, "--epochs")
    changes = Document({}, "--set")
    changes.assign_all(assignments)
    with changes.locating():
        # Anything else would be another model.
        require_known_keys(changes.tree, ("train", "data"))
        require_known_keys(section(changes.tree, "data"), ("train_per_class",), ("data",))
    document.assign_all(assignments)
    anchor_helpers(document.tree, Path.cwd())
    named = space.named_for_training(source)
    earlier = chosen_keys(source.config.train, source.config.model, space.task, named)
    with document.locating():
        config = resolve(document.tree, space.task, earlier)
    train = config.train.changed(seed=config.train.seed + seed)
    return dataclasses.replace(
        source,
        config=dataclasses.replace(config, train=train),
        point={},
        part=None,
        searched={SOURCE: record.number},
    )
