"""What a search has found, in the terminal, and what to do next."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.table import Table

from polynas.cost.latency import latency_device
from search.output.terminal import Terminal, make_table
from search.output.text import (
    command,
    compact,
    counted,
    mean_and_spread,
    percent,
    short_path,
    with_spread,
    without_password,
)
from search.space.goals import COSTS
from search.study.folder import RunFolder
from search.study.records import Record

_SEED_KEY = "train.seed"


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
    terminal: Terminal,
    front: Sequence[Record],
    folder: RunFolder,
    mlflow: str | None,
    more: str | None,
) -> None:
    browse = without_password(mlflow or "polynas ui")
    if mlflow and not browse.startswith("http"):
        browse = command("polynas", "ui", "--mlflow", browse)
    steps = {"Read the report": short_path(folder.report), "Browse the runs": browse}
    if front:
        best = folder.bundle(front[0].number)
        trust = front[0].candidate.trust_flags
        steps[f"Inspect trial {front[0].number}"] = command("polynas", "describe", best, *trust)
        steps["Retrain and test"] = command("polynas", "finalize", folder.path)
        export: tuple[str | Path, ...] = ("polynas", "export", folder.path, "--out", "model.onnx")
        steps[f"Export trial {front[0].number}"] = command(*export, *trust)
    if more is not None:
        steps["Search further"] = f"the same command with {more}"
    terminal.say("\nNext", "bold")
    for purpose, line in steps.items():
        terminal.say(f"  {purpose:<18} {line}")
