"""A search in the terminal: live progress while it runs, and the front when it ends."""

import statistics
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
from search.text import command, compact, counted, duration, percent, short_path, with_spread

_LIVE_FRONT_ROWS = 10
_LIVE_RUNNING_ROWS = 8
_SEED_KEY = "train.seed"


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
        table: list[RenderableType] = ["", front_table(front[:_LIVE_FRONT_ROWS])] if front else []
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


def seed_means_table(records: Sequence[Record]) -> Table | None:
    """For a search that trains the same settings with several seeds."""
    groups: dict[tuple[tuple[str, str], ...], list[float | None]] = {}
    for record in records:
        searched = record.candidate.searched
        if _SEED_KEY in searched and record.status != "running":
            settings = tuple((key, str(x)) for key, x in searched.items() if key != _SEED_KEY)
            groups.setdefault(settings, []).append(record.accuracy)
    if all(len(seeds) < 2 for seeds in groups.values()):
        return None
    keys = list(dict.fromkeys(key for settings in groups for key, _ in settings))
    rows = []
    for settings, seeds in groups.items():
        known = [each for each in seeds if each is not None]
        mean = statistics.mean(known) if known else None
        spread = statistics.stdev(known) if len(known) > 1 else None
        values = (dict(settings).get(key, "") for key in keys)
        rows.append((*values, with_spread(mean, spread), f"{len(known)} of {len(seeds)}"))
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
