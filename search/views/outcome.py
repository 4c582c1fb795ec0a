"""What a search has found, in the terminal, and what to do next."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.table import Table

from polynas.cost.latency import latency_device
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import (
    as_written,
    command,
    compact,
    counted,
    percent,
    short_path,
    signed_points,
)
from search.report.data import ReportData
from search.report.effects import effects_of
from search.report.summary import against_guessing, of_inheritance, summarise
from search.space.goals import COSTS
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.settings import Setting, settings_of, trial_numbers

_MOST_KEYS_SHOWN, _MOST_VERDICTS_SHOWN = 4, 12


def front_table(settings: Sequence[Setting]) -> Table:
    def is_shown(name: str) -> bool:
        is_known = [each.metrics[name] is not None for each in settings]
        return all(is_known) if name.startswith("he_") else any(is_known)

    def title(setting: Setting) -> str:
        """With its keys, where that alone tells it from another."""
        own = setting.candidate
        twins = [x.candidate.choices for x in settings if x.candidate.title == own.title]
        differing = [k for k, value in own.choices.items() if any(x.get(k) != value for x in twins)]
        keys = (f"{key}={as_written(own.choices[key])}" for key in differing[:_MOST_KEYS_SHOWN])
        return ", ".join([own.title, *keys])

    costs = list(filter(is_shown, COSTS))
    has_parts = any(each.candidate.part for each in settings)
    rows = [
        (
            str(each.number),
            percent(each.score, each.spread) if each.status == "complete" else each.status,
            *(compact(each.metrics[name]) for name in costs),
            "yes" if each.candidate.costs.he_runnable else "no",
            *[each.candidate.weights] * has_parts,
            title(each),
        )
        for each in settings
    ]
    text = ("encrypts", *["weights"] * has_parts, "model")
    return make_table(("trial", settings[0].first.lead, *costs, *text), rows, text=text)


def seed_means_table(records: Sequence[Record]) -> Table | None:
    """For a search that trains the same settings with several seeds."""
    settings = [each for each in settings_of(records) if each.candidate.setting]
    if not any(each.has_seeds for each in settings):
        return None
    keys = list(dict.fromkeys(key for each in settings for key in each.candidate.choices))
    rows = [
        (
            *(as_written(each.candidate.choices.get(key, "")) for key in keys),
            percent(each.score, each.spread) if each.runs else "",
            f"{len(each.runs)} of {len(each.trials)}",
        )
        for each in settings
    ]
    return make_table((*keys, records[0].lead, "seeds complete"), rows, text=keys)


def show_answer(terminal: Terminal, data: ReportData) -> None:
    terminal.say(" ".join(first := summarise(data)[0]), "bold")
    for claim in (of_inheritance(data), against_guessing(data)):
        if claim is not None and claim != first:
            terminal.say(" ".join(claim))


def show_verdicts(terminal: Terminal, data: ReportData) -> None:
    judged = [each for each in effects_of(data.records, data.goals) if each.size is not None]
    rows = [
        (x.key, f"{x.start} → {x.end}", signed_points(x.size or 0), f"×{x.cost:.2f}", x.verdict)
        for x in judged[:_MOST_VERDICTS_SHOWN]
    ]
    if rows:
        terminal.say(f"\nWhat each choice is worth, in points of {data.goals.label}", "bold")
        headers = ("key", "change", "effect", "cost", "verdict")
        terminal.print(make_table(headers, rows, text=("key", "change", "verdict")))
    if more := len(judged) - len(rows):
        terminal.say(f"The report has {more} more, which are less clear.")


def show_outcome(
    terminal: Terminal, records: Sequence[Record], front: Sequence[Setting], folder: RunFolder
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
    baselines = settings_of(each for each in records if each.is_baseline)
    if beaten := [x for x in baselines if x.number not in trial_numbers(front)]:
        terminal.say("\nBaselines off the front, trained here on the same data", "bold")
        terminal.print(front_table(beaten))
    if (means := seed_means_table(records)) is not None:
        terminal.say("\nMean ± standard deviation over seeds", "bold")
        terminal.print(means)
    terminal.say(
        f"\nEvery trial is in {short_path(folder.table)}, and every setting in summary.csv."
    )


def next_steps(
    front: Sequence[Setting], folder: RunFolder, browse: str, more: str | None
) -> dict[str, str]:
    steps = {"Read the report": short_path(folder.report), "Browse the runs": browse}
    if front:
        best = folder.bundle(front[0].number)
        trust = front[0].candidate.trust_flags
        steps[f"Inspect trial {front[0].number}"] = command("polynas", "describe", best, *trust)
        steps["Retrain and test"] = command("polynas", "finalize", folder.path)
        if front[0].candidate.choices:
            steps["Try each key"] = command("polynas", "ablate", folder.path)
        export: tuple[str | Path, ...] = ("polynas", "export", folder.path, "--out", "model.onnx")
        steps[f"Export trial {front[0].number}"] = command(*export, *trust)
    if more is not None:
        steps["Search further"] = f"the same command with {more}"
    return steps
