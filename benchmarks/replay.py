"""A table of known results, and a search replayed on it.

A table is a CSV file with a row for each config: `x.*` its choices, `cost.*` its costs, and
`accuracy.1` to `accuracy.N` its accuracy after each epoch.
"""

import dataclasses
import math
import random
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from optuna.samplers import BaseSampler

from search.space.dimensions import Choice, Point
from search.space.distributions import distributions_of
from search.space.goals import SearchSettings
from search.strategy.cost_cache import Appraisal
from search.strategy.curves import Budget, Curve
from search.strategy.sampler import CostAwareSampler, Move

Step = tuple[int, int]  # a row, trained up to an epoch
StoppingRule = Callable[[int, dict[int, Curve]], bool]  # of a row, given all that were tried

_CELLS = 48  # along each cost, for the hypervolume
_REFERENCE = 1.1
_MOST_PAUSED = SearchSettings().max_paused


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


class Replay:
    """Trains `in_flight` rows side by side, an epoch each in turn. An epoch counts as a second."""

    def __init__(
        self,
        table: Table,
        sampler: BaseSampler,
        should_stop: StoppingRule,
        rungs: tuple[int, ...],
        seed: int,
    ) -> None:
        self._table, self._should_stop = table, should_stop
        self._ours = sampler if isinstance(sampler, CostAwareSampler) else None
        self._rungs = tuple(each / table.epochs for each in rungs)
        directions = ["maximize", *["minimize"] * table.costs.shape[1]]
        self._study = optuna.create_study(directions=directions, sampler=sampler)  # type: ignore[arg-type]
        self._untried = random.Random(seed).sample(range(len(table.points)), len(table.points))
        self._curves: dict[int, Curve] = {}
        self._open: dict[int, optuna.Trial] = {}

    def steps(self, epochs: int, in_flight: int) -> Iterator[Step]:
        """That many, unless the table is used up.

        Where a search would end, since nothing more can be finished, this goes on unfinished, so
        that every trace has the length of its budget.
        """
        running: deque[int] = deque()
        has_news, seconds = True, float(epochs)
        for spent in range(epochs):
            while has_news and len(running) < in_flight:
                may_draw = len(self._curves) < len(self._table.points)
                row = self._next_row(Budget((seconds - spent) / in_flight, in_flight, may_draw))
                if row is not None:
                    running.append(row)
                elif running or seconds == math.inf:
                    has_news = False
                else:
                    seconds = math.inf
            if not running:
                return
            yield (row := running.popleft()), self._train(row)
            if self._curves[row].state == "running":
                running.append(row)
            else:
                has_news = True

    def _next_row(self, budget: Budget) -> int | None:
        move = Move.DRAW if self._ours is None else self._ours.choose(budget)
        for row in self._ours.surplus(_MOST_PAUSED, move) if self._ours else ():
            self._note(row, dataclasses.replace(self._curves[row], state="stopped"))
        if isinstance(move, int):
            self._note(move, dataclasses.replace(self._curves[move], state="running"))
            return move
        return self._draw() if move is Move.DRAW and budget.may_draw else None

    def _draw(self) -> int:
        table, distributions = self._table, distributions_of(self._table.template)
        trial = self._study.ask(distributions)
        row = table.row_of(trial.params)
        if row is None or row in self._curves:  # a repeat is free, and a random row follows it
            if row is None or row in self._open:
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                self._tell(trial, row)
            row = next(each for each in self._untried if each not in self._curves)
            self._study.enqueue_trial(table.points[row])
            trial = self._study.ask(distributions)
        self._open[row] = trial
        self._note(row, Curve(tuple(table.costs[row]), rungs=self._rungs))
        return row

    def _train(self, row: int) -> int:
        """Return the epoch."""
        table, curve = self._table, self._curves[row]
        epoch = int(curve.seconds) + 1
        curve = dataclasses.replace(curve, seconds=epoch, full_seconds=table.epochs)
        progress = epoch / table.epochs
        if not self._rungs or progress in (*self._rungs, 1):
            curve = dataclasses.replace(
                curve,
                state="complete" if progress == 1 else "paused" if self._rungs else "running",
                progress=(*curve.progress, progress),
                accuracies=(*curve.accuracies, table.accuracies[row, epoch - 1]),
            )
        self._note(row, curve)
        if curve.state == "running" and self._should_stop(row, self._curves):
            self._note(row, curve := dataclasses.replace(curve, state="stopped"))
        if curve.state in ("complete", "stopped"):
            self._tell(self._open.pop(row), row)
        return epoch

    def _note(self, row: int, curve: Curve) -> None:
        self._curves[row] = curve
        if self._ours is not None:
            self._ours.taken.add(row)
            self._ours.observe(row, self._table.points[row], curve)

    def _tell(self, trial: optuna.Trial, row: int) -> None:
        self._study.tell(trial, [self._curves[row].accuracies[-1], *self._table.costs[row]])
