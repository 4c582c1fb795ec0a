"""report.html: one file, which needs no network."""

import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from polynas.config.document import to_yaml
from search.output.text import command, compact, counted, duration, percent
from search.report import charts, keys, words
from search.report.findings import Findings
from search.report.progress import hypervolume_by_compute
from search.report.verdict import verdict
from search.study.folder import RunFolder
from search.study.records import Record

_FAULTS_SHOWN = 20
_SYMBOLS = {words.STOPPED: "○", words.BASELINE: "◆", words.FINALIZED: "■", words.PUBLISHED: "★"}


class _Cell(NamedTuple):
    text: str
    order: float | str | None


def render_page(findings: Findings, folder: RunFolder) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    views = {"all": _view(findings, findings.costs)}
    if 0 < len((encryptable := findings.encryptable()).records) < len(findings.records):
        views["he"] = _view(encryptable, (*findings.costs, "he_depth", "he_seconds"))
    steps, importance = hypervolume_by_compute(findings), keys.importance(findings.records)
    stands_out = importance is not None and importance.explained > 0
    has_curves = any(each.history for each in findings.records)
    faults = [x for x in findings.records if x.status in ("diverged", "out_of_memory", "failed")]
    return environment.get_template("report.html.jinja").render(
        name=findings.name,
        summary=_summary(findings),
        views=views,
        has_published=bool(findings.published),
        has_costs=bool(findings.goals.costs),
        hypervolume=steps and charts.hypervolume(steps, findings),
        curves=has_curves and charts.learning_curves(findings),
        importance=importance,
        importance_chart=importance and stands_out and charts.key_importance(importance),
        fewest_trials=keys.FEWEST_TRIALS,
        diverged=sum(each.status == "diverged" for each in faults),
        conditions=keys.where_trials_diverge(findings.records),
        faults=faults[-_FAULTS_SHOWN:],
        space=to_yaml(findings.space),
        trials={each.number: _details(each, folder) for each in findings.records},
        plotly=get_plotlyjs(),
    )


def _summary(findings: Findings) -> list[str]:
    data, records = findings.space["data"], findings.records
    statuses = Counter(each.status.replace("_", " ") for each in records).most_common()
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses)
    data_name = data.get("name") or Path(data["path"]).name
    sizes, measured_on = findings.split_sizes, "{val:,} validation and {test:,} test samples"
    return [
        *([] if data_name == findings.name else [data_name]),
        *([measured_on.format(**sizes)] if sizes else []),
        counted(len(records), "trial") + (f": {tally}" if tally else ""),
        f"{duration(sum(each.seconds for each in records))} of training",
        time.strftime("as of %Y-%m-%d %H:%M %Z"),
    ]


def _view(findings: Findings, tabulated: tuple[str, ...]) -> dict[str, Any]:
    plots = charts.accuracy_against_costs(findings)
    drawn = {trace.get("meta") for plot in plots for trace in plot["data"]}
    costs = list(dict.fromkeys(("params", "flops", *tabulated)))
    on_front = {each.number for each in findings.front}
    tested = ["test accuracy"] if findings.finalized else []
    return {
        "claims": verdict(findings),
        "charts": plots if drawn - {None, words.PUBLISHED} else [],
        "legend": [
            (x, _SYMBOLS.get(x, "●"), text) for x, text in words.LEGEND.items() if x in drawn
        ],
        "headers": ["trial", "validation accuracy", *tested, *map(words.COST_NAMES.get, costs)],
        "rows": [
            {"record": x, "on_front": x.number in on_front, "cells": _cells(x, costs, findings)}
            for x in findings.listed
        ],
    }


def _cells(record: Record, costs: list[str], findings: Findings) -> list[_Cell]:
    cells = [
        _Cell(str(record.number), record.number),
        _Cell(percent(record.accuracy), record.accuracy),
    ]
    if findings.finalized:
        final = findings.finalized.get(record.number)
        mean, spread = final.accuracy if final else (None, None)
        cells.append(_Cell(percent(mean, spread), mean))
    return cells + [_Cell(compact(value), value) for value in map(record.metrics.get, costs)]


def _details(record: Record, folder: RunFolder) -> dict[str, str]:
    model, number = record.candidate.config.model, str(record.number)
    trust = record.candidate.trust_flags
    flags = ["--trial", number, "--format", "onnx", "--out", f"trial-{number}.onnx", *trust]
    searched = record.candidate.searched.items()
    return {
        "title": f"{words.name_of(record)}: {model.summary()}",
        "settings": "   ".join(
            f"{key}={f'{value:.3g}' if isinstance(value, float) else value}"
            for key, value in searched
        ),
        "command": command("polynas", "export", folder.path, *flags),
    }
