"""A running search in the terminal."""

import math
import time
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from polynas.output.text import (
    compact,
    counted,
    duration,
    percent,
)
from search.space.candidate import SOURCE
from search.study.records import Record
from search.study.settings import Setting
from search.views.outcome import front_table

_LIVE_FRONT_ROWS = 10
_LIVE_RUNNING_ROWS = 8


class Progress:
    """What `rich.live.Live` draws. The search hands it snapshots, and it reads only those."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._opened, self._deadline = time.monotonic(), deadline
        self._snapshot: tuple[Sequence[Record], Sequence[Setting], float] = ((), (), 0)
        self._start: tuple[float, float] | None = None  # the time, and the work done by then

    def show(self, records: Sequence[Record], front: Sequence[Setting], unstarted: float) -> None:
        before, now = self._snapshot[0], _work_done(records)
        self._snapshot = (tuple(records), front, unstarted)
        # The clock starts at the first report, so that start-up does not count as pace.
        if self._start is None and before and now > _work_done(before):
            self._start = (time.monotonic(), now)

    def headline(self) -> str:
        records, _, unstarted = self._snapshot
        total, done = len(records) + unstarted, _work_done(records)
        finished = sum(each.status != "running" for each in records)
        line = counted(finished, "trial") if total == math.inf else f"{finished}/{total:.0f} trials"
        left = self._deadline - time.monotonic()
        if self._start is not None and self._start[1] < done and total < math.inf:
            pace = (time.monotonic() - self._start[0]) / (done - self._start[1])
            left = min(left, pace * (total - done))
        return line + (f", about {duration(left)} left" if 0 < left < math.inf else "")

    def __rich__(self) -> RenderableType:
        records, front, unstarted = self._snapshot
        bar = Table.grid(padding=(0, 2))
        by_time = (time.monotonic() - self._opened) / max(self._deadline - self._opened, 1)
        share = max(by_time, _work_done(records) / max(len(records) + unstarted, 1))
        bar.add_row(ProgressBar(1, share, width=30), self.headline())
        running = [each for each in records if each.status == "running"][:_LIVE_RUNNING_ROWS]
        lines = [Text(f"  {trial_line(each)}", "dim", no_wrap=True) for each in running]
        if self._start is None:
            waited = duration(time.monotonic() - self._opened)
            lines.insert(0, Text(f"  Starting the workers and their first epochs, {waited} so far"))
        table: list[RenderableType] = ["", front_table(front[:_LIVE_FRONT_ROWS])] if front else []
        return Group("", bar, *lines, *table)


def trial_line(record: Record) -> str:
    candidate, name = record.candidate, f"trial {record.number}"
    if SOURCE in candidate.searched:  # a final training goes by the trial that it repeats
        name = f"trial {candidate.searched[SOURCE]}, seed {candidate.config.train.seed}"
    name += f" ({candidate.baseline})" if candidate.baseline else ""
    name += f" ({candidate.weights})" if candidate.part else ""
    unit = "round" if candidate.weights == "shared" else "epoch"
    epochs = f"{unit} {record.epochs}/{candidate.epochs}"
    if record.status == "running":
        return f"{name}: {epochs}  {percent(record.score)}"
    if record.is_paused and record.score is None:
        return f"{name}: paused after {epochs}"
    if record.error is not None:
        return f"{name}: {record.status}: {record.error.splitlines()[0]}"
    outcome = percent(record.score) or f"test {percent(record.test_score)}"
    if record.status == "stopped":
        outcome = f"{'paused' if record.is_paused else 'stopped'} after {epochs} at {outcome}"
    costs = f"{compact(candidate.costs.params)} params, {compact(candidate.costs.flops)} flops"
    if candidate.costs.he_seconds is not None:
        costs += f", about {compact(candidate.costs.he_seconds)} s if encrypted"
    verb = "trained" if candidate.epochs else "read"
    return f"{name}: {outcome}, {costs}; {verb} in {duration(record.seconds)}"


def _work_done(records: Sequence[Record]) -> float:
    """In trials, a running one counting by its epochs."""
    return sum(
        each.epochs / max(each.candidate.epochs, 1) if each.status == "running" else 1
        for each in records
    )
