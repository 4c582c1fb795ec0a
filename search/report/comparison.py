"""Several searches side by side."""

import itertools
import json
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from polynas.config.document import is_range
from polynas.output.text import compact, duration, percent
from search.report import charts, words
from search.report.data import ReportData
from search.report.page import render
from search.report.points import is_logarithmic, staircase
from search.report.progress import hypervolume_by_compute
from search.report.verdict import verdict_on
from search.space.goals import ACCURACY
from search.study.stored import StoredRun

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LEAST_HEIGHT = 0.05  # of the box, in score


@dataclass(frozen=True)
class Comparison:
    runs: Mapping[str, StoredRun]
    searches: Mapping[str, ReportData]  # all with the objectives that they share, and no baselines
    volumes: Mapping[str, list[tuple[float, float]]]

    @classmethod
    def of(cls, runs: Mapping[str, StoredRun]) -> "Comparison":
        own = [ReportData.of(each) for each in runs.values()]
        leads = {each.goals.lead for each in own}
        lead = ACCURACY if len(leads) > 1 else leads.pop()
        costs = [x for x in own[0].costs if all(x in each.costs for each in own)]
        objectives = {"objectives": [lead, *(costs or ("params", "flops"))]}
        searches = {
            name: replace(
                each,
                space=each.space | objectives,
                records=[
                    replace(record, lead=lead) for record in each.records if not record.is_baseline
                ],
            )
            for name, each in zip(runs, own, strict=True)
        }
        rivals = list(searches.values())
        # Or one cheap model that has learned nothing would outweigh the rest.
        scores = [x.score or 0 for each in rivals for x in each.eligible]
        floor = min(statistics.median_low(scores or [0]), max(scores, default=0) - _LEAST_HEIGHT)
        volumes = {k: hypervolume_by_compute(x, rivals, floor) for k, x in searches.items()}
        return cls(runs, searches, volumes)

    def verdict(self) -> list[str]:
        return verdict_on(self.searches)

    @property
    def _first(self) -> ReportData:
        return next(iter(self.searches.values()))

    @property
    def headers(self) -> list[str]:
        best = f"best {self._first.goals.lead}"
        return [
            "search",
            "trials",
            "training",
            "on front",
            best,
            "its params",
            "hypervolume",
            "at equal time",
        ]

    def rows(self) -> list[list[str]]:
        """Equal time is the shortest of their trainings."""
        shortest = min((steps[-1][0] for steps in self.volumes.values() if steps), default=0)
        rows = []
        for name, data in self.searches.items():
            best, steps = next(iter(data.front), None), self.volumes[name]
            volumes = [
                max((x for at, x in steps if at <= end), default=0)
                for end in (float("inf"), shortest)
            ]
            rows.append(
                [
                    name,
                    f"{len(data.records):,}",
                    duration(sum(each.seconds for each in data.records)),
                    str(len(data.front)),
                    percent(best.score, best.spread) if best else "",
                    compact(best.candidate.costs.params) if best else "",
                    *(f"{each:.3f}" for each in volumes),
                ]
            )
        return rows

    def differences(self) -> list[list[str]]:
        """A row for each key whose value is not the same in all spaces."""
        spaces = [dict(_keys_of(each.document.tree)) for each in self.runs.values()]
        rows = [
            [key, *(_written(each[key]) if key in each else "not set" for each in spaces)]
            for key in sorted({key for each in spaces for key in each} - {"name"})
        ]
        return [row for row in rows if len(set(row[1:])) > 1]

    def cautions(self) -> list[str]:
        def differ(values: Any) -> bool:
            return len(set(values)) > 1

        runs, searches = self.runs.values(), self.searches.values()
        lengths = (
            frozenset(x.candidate.config.train.epochs for x in each.records) for each in searches
        )
        found = {
            "Their data differs, so their scores do not compare.": differ(
                each.data_digest.partition(".")[0] for each in runs
            ),
            "Their class names or groups differ, and so may their splits.": differ(
                filter(None, (each.data_digest.partition(".")[2] for each in runs))
            )
            and not differ(each.data_digest.partition(".")[0] for each in runs),
            "Their validation splits differ in size.": differ(
                x.sizes.splits.get("val") for x in runs
            ),
            "They train for different numbers of epochs.": differ(filter(None, lengths)),
            "Only some share weights, which train for longer than a trial does alone.": differ(
                any(x.candidate.part for x in each.records) for each in searches
            ),
            "Their objectives differ, so all are judged by those that they share.": differ(
                frozenset(each.document.tree["objectives"]) for each in runs
            ),
            "Baselines are left out.": any(x.is_baseline for each in runs for x in each.records),
            "Before trusting a small lead, repeat each with another search.seed.": True,
        }
        return [text for text, applies in found.items() if applies]

    def page(self) -> str:
        colours = dict(zip(self.searches, itertools.cycle(_COLOURS)))
        return render(
            "comparison.html.jinja",
            comparison=self,
            colours=colours,
            fronts=[self._fronts(cost, colours) for cost in self._first.costs],
            progress=self._progress(colours),
        )

    def _fronts(self, cost: str, colours: dict[str, str]) -> charts.Chart:
        traces, everything = [], list[float]()
        for name, data in self.searches.items():
            steps = staircase(data, cost)
            everything += (costs := [each.cost for each in steps])
            line = charts.line_through(
                costs, [each.accuracy for each in steps], colours[name], "hv"
            )
            texts = [charts.hover([name, *each.lines]) for each in steps]
            traces.append(line | {"mode": "lines+markers", "hoverinfo": "text", "text": texts})
        across = charts.log_axis(everything) if is_logarithmic(cost) else {}
        title = f"validation {self._first.goals.label}"
        return charts.chart_of(traces, words.COST_NAMES[cost], title, across, charts.ACCURACY_AXIS)

    def _progress(self, colours: dict[str, str]) -> charts.Chart:
        longest = max((steps[-1][0] for steps in self.volumes.values() if steps), default=0)
        unit, length = charts.in_hours_or_less(longest)
        traces = [
            charts.line_through(
                [at / length for at, _ in steps], [x for _, x in steps], colours[name], "hv"
            )
            | {"hoverinfo": "x+y"}
            for name, steps in self.volumes.items()
        ]
        return charts.chart_of(traces, f"{unit} of training, over all workers", "hypervolume")


def _keys_of(node: Any, at: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """A range is one value."""
    if isinstance(node, dict) and not is_range(node, at):
        for key, child in node.items():
            yield from _keys_of(child, (*at, key))
    else:
        yield ".".join(at), node


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
