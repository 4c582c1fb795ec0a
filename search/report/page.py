"""report.html: one file, which needs no network."""

import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from polynas.config.document import to_yaml
from polynas.output.text import (
    as_written,
    command,
    compact,
    counted,
    duration,
    percent,
    signed_points,
)
from search.report import charts, words
from search.report.data import ReportData, outside_help
from search.report.divergence import where_trials_diverge
from search.report.effects import Effect
from search.report.exporting import export_command
from search.report.progress import hypervolume_by_compute
from search.report.summary import summarise
from search.report.tables import choices_in_words
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.settings import Setting

_FAULTS_SHOWN = 20
_SYMBOLS = {words.STOPPED: "○", words.BASELINE: "◆", words.FINALIZED: "■", words.PUBLISHED: "★"}


class _Cell(NamedTuple):
    text: str
    order: float | str | None


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, points=signed_points)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(plotly=get_plotlyjs(), **values)


def render_page(data: ReportData, effects: list[Effect], folder: RunFolder) -> str:
    views = {"all": _view(data, data.costs)}
    if 0 < len((encryptable := data.encryptable()).records) < len(data.records):
        views["he"] = _view(encryptable, (*data.costs, "he_depth", "he_seconds"))
    steps = hypervolume_by_compute(data)
    has_curves = any(each.epochs for each in data.records)
    faults = [x for x in data.records if x.status in ("diverged", "out_of_memory", "failed")]
    can_ablate = any(x.candidate.point and not x.is_baseline for x in data.eligible)
    return render(
        "report.html.jinja",
        name=data.name,
        summary=_summary(data),
        views=views,
        has_published=bool(data.published),
        has_costs=bool(data.goals.costs),
        hypervolume=steps and charts.hypervolume(steps, data),
        curves=has_curves and charts.learning_curves(data),
        effects=effects,
        widest=max((abs(x or 0) for each in effects for x in (each.low, each.high)), default=0)
        or 1,
        label=data.goals.label,
        ablate=can_ablate and command("polynas", "ablate", folder.path),
        diverged=sum(each.status == "diverged" for each in faults),
        conditions=where_trials_diverge(data.records),
        faults=faults[-_FAULTS_SHOWN:],
        space=to_yaml(data.space),
        trials={each.number: _details(each, data, folder) for each in data.records},
    )


def _summary(data: ReportData) -> list[str]:
    section, records = data.space["data"], data.records
    statuses = Counter(each.status.replace("_", " ") for each in records).most_common()
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses)
    data_name = section.get("name") or Path(section["path"]).name
    sizes, measured_on = data.sizes.splits, "{val:,} validation and {test:,} test samples"
    return [
        *([] if data_name == data.name else [data_name]),
        *(
            [f"behind the pretrained {section['backbone']}, whose costs are not counted"]
            if "backbone" in section
            else []
        ),
        *(f"with {key}" for key in outside_help(data.space) if key != "backbone"),
        *([measured_on.format(**sizes)] if sizes else []),
        counted(len(records), "trial") + (f": {tally}" if tally else ""),
        f"{duration(sum(each.seconds for each in records))} of training",
        time.strftime("as of %Y-%m-%d %H:%M %Z"),
    ]


def _view(data: ReportData, tabulated: tuple[str, ...]) -> dict[str, Any]:
    plots = charts.accuracy_against_costs(data)
    drawn = {trace.get("meta") for plot in plots for trace in plot["data"]}
    costs = list(dict.fromkeys(("params", "flops", *tabulated)))
    on_front = {each.number for each in data.front}
    tested = [f"test {data.goals.label}"] if data.finalized else []
    return {
        "claims": summarise(data),
        "charts": plots if drawn - {None, words.PUBLISHED} else [],
        "legend": [
            (x, _SYMBOLS.get(x, "●"), text) for x, text in words.LEGEND.items() if x in drawn
        ],
        "headers": [
            "trial",
            f"validation {data.goals.label}",
            *tested,
            *map(words.COST_NAMES.get, costs),
        ],
        "rows": [
            {
                "record": x,
                "on_front": x.number in on_front,
                "cells": _cells(x, costs, data),
                "keys": choices_in_words(x),
            }
            for x in data.tabulated
        ],
    }


def _cells(record: Setting, costs: list[str], data: ReportData) -> list[_Cell]:
    cells = [
        _Cell(str(record.number), record.number),
        _Cell(percent(record.score, record.spread), record.score),
    ]
    if data.finalized:
        final = data.finalized.get(record.number)
        mean, spread = final.score if final else (None, None)
        cells.append(_Cell(percent(mean, spread), mean))
    return cells + [_Cell(compact(value), value) for value in map(record.metrics.get, costs)]


def _details(record: Record, data: ReportData, folder: RunFolder) -> dict[str, str]:
    searched, final = record.candidate.searched.items(), data.finalized.get(record.number)
    return {
        "title": f"{words.name_of(record)}: {record.candidate.config.model.summary()}",
        "settings": "   ".join(f"{key}={as_written(value)}" for key, value in searched),
        "command": export_command(record, folder, is_finalized=bool(final and final.tested)),
    }
