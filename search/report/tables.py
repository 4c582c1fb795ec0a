"""The front, every setting and the keys' effects, as CSV and LaTeX. Seeds are pooled."""

import math
from collections.abc import Sequence
from typing import Any

from polynas.output.spreadsheet import as_csv
from polynas.output.text import as_written, compact, counted, percent
from search.report import latex
from search.report.data import ReportData
from search.report.effects import Effect
from search.report.words import COST_NAMES
from search.space.goals import COSTS
from search.study.finalized import Finalized
from search.study.settings import Setting

_MOST_KEY_COLUMNS = 4  # more share one
_LETTERS_IN_A_LINE, _LINES_ON_A_PAGE = 40, 44


def front_table(data: ReportData) -> str:
    searched = [each for each in data.front if not each.is_baseline]
    caption = f"The Pareto front of {data.name}"
    caption += ", and below it the baselines, trained alongside." if data.baselines else "."
    return _table(caption, searched, data)


def summary_table(data: ReportData) -> str:
    searched = [x for x in data.settings if not x.is_baseline and (x.runs or x.candidate.setting)]
    return _table(f"Every setting of {data.name} that was trained in full.", searched, data)


def summary_csv(data: ReportData) -> str:
    on_front = {each.number for each in data.front}

    def row(setting: Setting) -> dict[str, Any]:
        return {
            "trial": setting.number,
            "trials": " ".join(str(each.number) for each in setting.trials),
            "baseline": setting.candidate.baseline,
            "weights": setting.candidate.weights,
            **setting.candidate.choices,
            "metric": data.goals.lead,
            "seeds": len(setting.runs),
            "broken_seeds": setting.broken,
            "mean": setting.score if setting.runs else None,
            "sd": setting.spread,
            "on_front": setting.number in on_front,
            **setting.candidate.cost_metrics,
        }

    columns = (
        "trial",
        "trials",
        "baseline",
        *data.keys,
        "metric",
        "seeds",
        "mean",
        "sd",
        "broken_seeds",
        "on_front",
    )
    has_parts = any(each.candidate.part for each in data.records)
    return as_csv((*columns, *COSTS, *["weights"] * has_parts), map(row, data.settings))


def effects_csv(effects: Sequence[Effect]) -> str:
    return as_csv(Effect._fields, (each._asdict() for each in effects))


def choices_in_words(setting: Setting) -> str:
    pairs = setting.candidate.choices.items()
    return ", ".join(f"{_short(key)}={as_written(value)}" for key, value in pairs)


def _table(caption: str, searched: Sequence[Setting], data: ReportData) -> str:
    costs = list(dict.fromkeys(("params", "flops", *data.costs)))
    has_seeds, are_few = (
        any(x.has_seeds for x in data.settings),
        len(data.keys) <= _MOST_KEY_COLUMNS,
    )
    efforts = set(map(_effort, data.finalized.values()))

    def cells(setting: Setting) -> list[str]:
        choices, final = setting.candidate.choices, data.finalized.get(setting.number)
        keys = [as_written(choices.get(key, "")) for key in data.keys]
        return [
            str(setting.number),
            setting.candidate.title,
            *(keys if are_few else [choices_in_words(setting)]),
            *[_seeds(setting)] * has_seeds,
            percent(setting.score, setting.spread) if setting.runs else setting.status,
            *[_tested(final, says_how=len(efforts) > 1) if final else ""] * bool(data.finalized),
            *(compact(setting.metrics[name]) for name in costs),
        ]

    keys = list(map(_short, data.keys)) if are_few else ["Searched keys"]
    label, names = data.goals.label, (COST_NAMES[each] for each in costs)
    figures = [*["Seeds"] * has_seeds, f"Val. {label}", *[f"Test {label}"] * bool(data.finalized)]
    figures += [each[0].upper() + each[1:] for each in names]
    columns = "rl" + ("l" * len(keys) if are_few else "p{5.5cm}") + "r" * len(figures)
    caption += " Figures are mean ± standard deviation over seeds." * has_seeds
    if any(each.candidate.part for each in searched):
        caption += " The searched networks' validation figures are of inherited weights."
    caption += f" Test figures are of {min(efforts)}." if len(efforts) == 1 else ""
    longest = 1 if are_few else max(map(len, map(choices_in_words, searched)), default=1)
    rows = max(_LINES_ON_A_PAGE // math.ceil(max(longest, 1) / _LETTERS_IN_A_LINE), 1)
    groups = [list(map(cells, group)) for group in (searched, data.baselines)]
    return latex.table(caption, ["Trial", "Network", *keys, *figures], columns, groups, rows)


def _seeds(setting: Setting) -> str:
    done, tried = len(setting.runs), len(setting.trials)
    return str(done) if done == tried else f"{done} of {tried}"


def _effort(final: Finalized) -> str:
    epochs = final.candidate.config.train.epochs
    return f"{counted(len(final.tested), 'seed')} of {counted(epochs, 'epoch')}"


def _tested(final: Finalized, *, says_how: bool) -> str:
    return percent(*final.score) + f" ({_effort(final)})" * says_how


def _short(key: str) -> str:
    return key.partition(".")[2] or key
