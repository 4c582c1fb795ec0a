"""A search in the terminal: live progress while it runs, and the front when it ends."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from polynas.cost.latency import latency_device
from search.folder import RunFolder
from search.records import Record
from search.space.goals import COSTS
from search.terminal import Terminal, make_table
from search.text import (
    command,
    compact,
    counted,
    duration,
    mean_and_spread,
    percent,
    short_path,
    with_spread,
)

_LIVE_FRONT_ROWS = 10
_LIVE_RUNNING_ROWS = 8
_SEED_KEY = "train.seed"


class Progress:
    """What `rich.live.Live` draws. The search hands it snapshots, and it reads only those."""

    def __init__(self, deadline: float = math.inf) -> None:
        self._opened, self._deadline = time.monotonic(), deadline
        self._snapshot: tuple[Sequence[Record], Sequence[Record], float] = ((), (), 0)
        self._start: tuple[float, float] | None = None  # the time, and the work done by then

    def show(self, records: Sequence[Record], front: Sequence[Record], unstarted: float) -> None:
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
        if self._start is not None and self._start[1] < done < total:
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
        table: list[RenderableType] = ["", front_table(front[:_LIVE_FRONT_ROWS])] if front else []
        return Group("", bar, *lines, *table)


def trial_line(record: Record, name: str | None = None) -> str:
    candidate = record.candidate
    name = (name or f"trial {record.number}") + (
        f" ({candidate.baseline})" if candidate.baseline else ""
    )
    epochs = f"epoch {len(record.history)}/{candidate.config.train.epochs}"
    if record.status == "running":
        return f"{name}: {epochs}  {percent(record.accuracy)}"
    if record.error is not None:
        return f"{name}: {record.status}: {record.error.splitlines()[0]}"
    outcome = percent(record.accuracy) or f"test {percent(record.test_accuracy)}"
    if record.status == "stopped":
        outcome = f"stopped after {epochs} at {outcome}"
    costs = f"{compact(candidate.costs.params)} params, {compact(candidate.costs.flops)} flops"
    if candidate.costs.he_seconds is not None:
        costs += f", {compact(candidate.costs.he_seconds)} s encrypted"
    return f"{name}: {outcome}, {costs}, {duration(record.seconds)}"


def front_table(records: Sequence[Record]) -> Table:
    def is_shown(name: str) -> bool:
        is_known = [each.metrics[name] is not None for each in records]
        return all(is_known) if name.startswith("he_") else any(is_known)

    costs = list(filter(is_shown, COSTS))
    rows = [
        (
            str(each.number),
            percent(each.accuracy) if each.status == "complete" else each.status,
            *(compact(each.metrics[name]) for name in costs),
            each.candidate.title,
        )
        for each in records
    ]
    return make_table(("trial", "val_accuracy", *costs, "model"), rows, text=("model",))


def seed_means_table(records: Sequence[Record]) -> Table | None:
    """For a search that trains the same settings with several seeds."""
    groups: dict[tuple[tuple[str, str], ...], list[float | None]] = {}
    for record in records:
        searched = record.candidate.searched
        if _SEED_KEY in searched and record.status != "running":
            accuracy = record.accuracy if record.status == "complete" else None
            settings = tuple((key, str(x)) for key, x in searched.items() if key != _SEED_KEY)
            groups.setdefault(settings, []).append(accuracy)
    if all(len(seeds) < 2 for seeds in groups.values()):
        return None
    keys = list(dict.fromkeys(key for settings in groups for key, _ in settings))
    rows = []
    for settings, seeds in groups.items():
        values = (dict(settings).get(key, "") for key in keys)
        complete = f"{len(seeds) - seeds.count(None)} of {len(seeds)}"
        rows.append((*values, with_spread(*mean_and_spread(seeds)), complete))
    return make_table((*keys, "val_accuracy", "seeds complete"), rows, text=keys)


def show_outcome(
    terminal: Terminal, records: Sequence[Record], front: Sequence[Record], folder: RunFolder
) -> None:
    statuses = Counter(each.status for each in records)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    terminal.say()
    if front:
        terminal.say(f"Pareto front of {counted(len(records), 'trial')} ({tally})", "bold")
        terminal.print(front_table(front))
        if front[0].candidate.latency_ms is not None:
            terminal.say(f"latency_ms is for one input on {latency_device()}.")
    else:
        terminal.say(f"No complete trial meets the constraints yet ({tally or 'no trials'}).")
    if beaten := [each for each in records if each.is_baseline and each not in front]:
        terminal.say("\nBaselines off the front, trained here on the same data", "bold")
        terminal.print(front_table(beaten))
    if (means := seed_means_table(records)) is not None:
        terminal.say("\nMean ± standard deviation over seeds", "bold")
        terminal.print(means)
    terminal.say(f"\nEvery trial is in {short_path(folder.table)}.")


def show_next_steps(
    terminal: Terminal, front: Sequence[Record], folder: RunFolder, mlflow: str, more: str | None
) -> None:
    steps = {"Read the report": short_path(folder.report), "Browse the runs": mlflow}
    if front:
        best = folder.bundle(front[0].number)
        trust = ["--trust-builder"] if ":" in front[0].candidate.config.model.family else []
        steps["Inspect the best"] = command("polynas", "describe", best, *trust)
        steps["Retrain and test"] = command("polynas", "finalize", folder.path)
        export: tuple[str | Path, ...] = ("polynas", "export", folder.path, "--out", "model.onnx")
        steps["Export the best"] = command(*export, *trust)
    if more is not None:
        steps["Search further"] = f"the same command with {more}"
    terminal.say("\nNext", "bold")
    for purpose, line in steps.items():
        terminal.say(f"  {purpose:<17} {line}")


def _work_done(records: Sequence[Record]) -> float:
    """In trials, a running one counting by its epochs."""
    return sum(
        len(each.history) / each.candidate.config.train.epochs if each.status == "running" else 1
        for each in records
    )
