"""A table of known results, and a search replayed on it.

A table is a CSV file with a row for each config: `x.*` its choices, `cost.*` its costs, and
`accuracy.1` to `accuracy.N` its accuracy after each epoch.
"""

import dataclasses
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from optuna.samplers import BaseSampler

from search.space.dimensions import Choice, Point
from search.space.distributions import distributions_of
from search.strategy.catalogue import Appraisal
from search.strategy.curves import Curve
from search.strategy.sampler import CURVE, CostAwareSampler

Step = tuple[int, int]  # a row, trained up to an epoch
StoppingRule = Callable[[Curve, list[Curve]], bool]

_CELLS = 48  # along each cost, for the hypervolume
_REFERENCE = 1.1


class Table:
    def __init__(self, path: Path) -> None:
        frame = pd.read_csv(path)
        choices = frame.filter(regex=r"^x\.").astype(object).fillna("none")
        self.accuracies = frame.filter(regex=r"^accuracy\.").to_numpy()
        self.epochs: int = self.accuracies.shape[1]
        self.costs = np.log(frame.filter(regex=r"^cost\.").to_numpy())
        self.template = {
            name: Choice(name, {str(value): value for value in choices[name].unique()})
            for name in choices
        }
        self.points: list[Point] = choices.map(str).to_dict("records")
        self._rows = {tuple(point.values()): row for row, point in enumerate(self.points)}

    def row_of(self, point: Point) -> int | None:
        return self._rows.get(tuple(point[name] for name in self.template))

    def appraise(self, point: Point) -> Appraisal | None:
        row = self.row_of(point)
        return None if row is None else Appraisal(row, tuple(self.costs[row]))

    def regrets(self, trace: list[Step], budget: int) -> list[float]:
        """The share of the true front's hypervolume that is missing after 1, 2, … trainings.

        Only rows trained to the end count, and only their accuracy above the table's median.
        """
        unit = (self.costs - self.costs.min(axis=0)) / np.ptp(self.costs, axis=0)
        axis = _REFERENCE * (np.arange(_CELLS) + 0.5) / _CELLS
        cells = np.stack(np.meshgrid(*[axis] * unit.shape[1])).reshape(unit.shape[1], -1)
        lead = np.maximum(self.accuracies[:, -1] - np.median(self.accuracies[:, -1]), 0)

        def volume(rows: list[int]) -> float:
            fits = (unit[rows, :, None] <= cells).all(axis=1)
            return float((fits * lead[rows, None]).max(axis=0, initial=0).mean())

        whole = volume(np.flatnonzero(lead).tolist())
        # A trace has a step for each epoch, so a step's position is what has been spent.
        spans = (trace[: trainings * self.epochs] for trainings in range(1, budget + 1))
        return [1 - volume([row for row, e in span if e == self.epochs]) / whole for span in spans]


def replay(
    table: Table, sampler: BaseSampler, should_stop: StoppingRule, in_flight: int, seed: int
) -> Iterator[Step]:
    """Train `in_flight` rows side by side, an epoch each in turn, until the table is used up."""
    directions = [optuna.study.StudyDirection.MAXIMIZE]
    directions += [optuna.study.StudyDirection.MINIMIZE] * table.costs.shape[1]
    study = optuna.create_study(directions=directions, sampler=sampler)
    distributions = distributions_of(table.template)
    untried = random.Random(seed).sample(range(len(table.points)), len(table.points))
    curves: dict[int, Curve] = {}
    running: dict[int, optuna.Trial] = {}

    def tell(trial: optuna.Trial, row: int) -> None:
        study.tell(trial, [curves[row].accuracies[-1], *table.costs[row]])

    def start() -> None:
        trial = study.ask(distributions)
        row = table.row_of(trial.params)
        if row is None or row in curves:  # a repeat is free, and a random row follows it
            if row is None or row in running:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                tell(trial, row)
            row = next(each for each in untried if each not in curves)
            study.enqueue_trial(table.points[row])
            trial = study.ask(distributions)
        if isinstance(sampler, CostAwareSampler):
            sampler.taken.add(row)
        running[row], curves[row] = trial, Curve(tuple(table.costs[row]))
        trial.set_user_attr(CURVE, curves[row])

    while running or len(curves) < len(table.points):
        while len(running) < in_flight and len(curves) < len(table.points):
            start()
        row = next(iter(running))
        trial, epoch = running.pop(row), len(curves[row].progress) + 1
        yield row, epoch
        curve = dataclasses.replace(
            curves[row],
            state="complete" if epoch == table.epochs else "running",
            progress=(*curves[row].progress, epoch / table.epochs),
            accuracies=tuple(table.accuracies[row, :epoch]),
        )
        if curve.state == "running" and should_stop(curve, list(curves.values())):
            curve = dataclasses.replace(curve, state="stopped")
        curves[row] = curve
        trial.set_user_attr(CURVE, curve)
        if curve.state == "running":
            running[row] = trial
        else:
            tell(trial, row)
