"""A search in the terminal: live progress while it runs, and the front when it ends."""

import time
from collections import Counter
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from search.folder import RunFolder
from search.records import Record
from search.terminal import Terminal, make_table
from search.text import command, compact, counted, duration, percent, short_path

_LIVE_FRONT_ROWS = 10
_LIVE_RUNNING_ROWS = 8


class Progress:
    """What `rich.live.Live` draws. The search hands it snapshots, and it reads only those."""

    def __init__(self) -> None:
        self._snapshot: tuple[Sequence[Record], Sequence[Record], int] = ((), (), 0)
        self._start: tuple[float, float] | None = None  # the time, and the work done by then

    def show(self, records: Sequence[Record], front: Sequence[Record], unstarted: int) -> None:
        before, now = self._snapshot[0], _work_done(records)
        self._snapshot = (tuple(records), front, unstarted)
        # The clock starts at the first report, so that start-up does not count as pace.
        if self._start is None and before and now > _work_done(before):
            self._start = (time.monotonic(), now)

    def headline(self) -> str:
        records, _, unstarted = self._snapshot
        total, done = len(records) + unstarted, _work_done(records)
        line = f"{sum(each.status != 'running' for each in records)}/{total} trials"
        if self._start is not None and self._start[1] < done < total:
            pace = (time.monotonic() - self._start[0]) / (done - self._start[1])
            line += f", about {duration(pace * (total - done))} left"
        return line

    def __rich__(self) -> RenderableType:
        records, front, unstarted = self._snapshot
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            ProgressBar(max(len(records) + unstarted, 1), _work_done(records), width=30),
            self.headline(),
        )
        running = [each for each in records if each.status == "running"][:_LIVE_RUNNING_ROWS]
        lines = [Text(f"  {trial_line(each)}", "dim", no_wrap=True) for each in running]
        table = ["", front_table(front[:_LIVE_FRONT_ROWS])] if front else []
        return Group("", bar, *lines, *table)


def trial_line(record: Record) -> str:
    candidate = record.candidate
    name = f"trial {record.number}" + (f" ({candidate.baseline})" if candidate.baseline else "")
    if record.status == "running":
        epochs = f"epoch {len(record.history)}/{candidate.config.train.epochs}"
        return f"{name}: {epochs}  {percent(record.accuracy)}"
    if record.error is not None:
        return f"{name}: {record.status}: {record.error.splitlines()[0]}"
    costs = f"{compact(candidate.costs.params)} params, {compact(candidate.costs.flops)} flops"
    return f"{name}: {percent(record.accuracy)}, {costs}, {duration(record.seconds)}"


def front_table(records: Sequence[Record]) -> Table:
    rows = [
        (
            str(each.number),
            percent(each.accuracy) or each.status,
            compact(each.candidate.costs.params),
            compact(each.candidate.costs.flops),
            compact(each.candidate.costs.log2_degree),
            each.candidate.baseline or each.candidate.config.model.summary(),
        )
        for each in records
    ]
    headers = ("trial", "val_accuracy", "params", "flops", "log2_degree", "model")
    return make_table(headers, rows, text=("model",))


def show_outcome(
    terminal: Terminal, records: Sequence[Record], front: Sequence[Record], folder: RunFolder
) -> None:
    statuses = Counter(each.status for each in records)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    terminal.say()
    if front:
        terminal.say(f"Pareto front of {counted(len(records), 'trial')} ({tally})", "bold")
        terminal.print(front_table(front))
    else:
        terminal.say(f"No complete trial meets the constraints yet ({tally or 'no trials'}).")
    if beaten := [each for each in records if each.is_baseline and each not in front]:
        terminal.say("\nBaselines off the front, trained here on the same data", "bold")
        terminal.print(front_table(beaten))
    terminal.say(f"\nEvery trial is in {short_path(folder.table)}.")


def show_next_steps(
    terminal: Terminal, front: Sequence[Record], folder: RunFolder, mlflow: str, more: int | None
) -> None:
    steps = {"Browse the runs": mlflow}
    if front:
        best = folder.bundle(front[0].number)
        trust = ["--trust-builder"] if ":" in front[0].candidate.config.model.family else []
        longer = f"train.epochs={4 * front[0].candidate.config.train.epochs}"
        steps["Inspect the best"] = command("polynas", "describe", best, *trust)
        steps["Train it longer"] = command(
            "polynas", "train", best, *trust, "--set", longer, "--out", folder.path / "longer"
        )
    if more is not None:
        steps["Search further"] = f"the same command with --trials {more}"
    terminal.say("\nNext", "bold")
    for purpose, line in steps.items():
        terminal.say(f"  {purpose:<17} {line}")


def _work_done(records: Sequence[Record]) -> float:
    """In trials, a running one counting by its epochs."""
    return sum(
        len(each.history) / each.candidate.config.train.epochs if each.status == "running" else 1
        for each in records
    )
