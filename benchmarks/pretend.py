"""Trials with real costs and made-up learning curves, for timing what comes after training."""

import math
import random
from contextlib import closing

from search.space.candidate import Candidate
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.store import Store
from workers.results import Epoch, Report

_DIVERGES_ABOVE = 0.18  # as a learning rate


def feasible_draw(space: Space, rng: random.Random) -> Candidate:
    while True:
        candidate = space.candidate_at(space.pick(lambda dimension: dimension.sample(rng)))
        if space.objection(candidate) is None:
            return candidate


def pretend_to_train(number: int, candidate: Candidate, rng: random.Random) -> Record:
    """Larger networks end higher, and most trials are stopped on the way."""
    epochs = candidate.config.train.epochs
    final = min(0.7 + 0.015 * math.log(candidate.costs.params) + rng.gauss(0, 0.01), 1)
    reached = epochs if rng.random() < 0.3 or candidate.baseline else rng.randint(1, epochs)
    history = tuple(
        Epoch(
            epoch=n,
            train_loss=1,
            val_accuracy=final * n / (n + 2),
            lr=0,
            seconds=rng.uniform(1, 2),
            time=2 * (number * epochs + n),
        )
        for n in range(1, reached + 1)
    )
    return Record(number, candidate, 0, {}, "complete" if reached == epochs else "stopped", history)


def pretend_search(space: Space, folder: RunFolder, trials: int) -> None:
    """Fill a run folder's database with the space's baselines and that many trials."""
    rng = random.Random(0)
    folder.path.mkdir(parents=True, exist_ok=True)
    with closing(Store(Database.of(folder), folder, space, "pretend")) as store:
        for candidate in [*space.baselines, *(feasible_draw(space, rng) for _ in range(trials))]:
            record = pretend_to_train(store.add(candidate, {}).number, candidate, rng)
            report = Report(status=record.status, history=list(record.history), error=None)
            if candidate.config.train.lr > _DIVERGES_ABOVE:
                report = Report(status="diverged", history=[], error="the loss was not finite")
            store.update(record.number, report)
