"""Configurations by name: the papers', with their published figures, and ours."""

import functools
from typing import Any, Literal, NamedTuple

from pydantic import Field

from polynas.config.datasets import DATASETS, DataConfig, DatasetName
from polynas.config.document import Document
from polynas.config.values import Count, OrNone, Real, Section, as_word
from polynas.errors import ConfigError, KeyPath, suggest
from polynas.shipped import SHIPPED


class Published(Section):
    """The authors' measurement, never ours: a row of a paper's table, or from another `source`."""

    data: DatasetName
    table: Count | None = None
    source: str | None = None
    accuracy: Real | None = None
    spread: Real | None = None
    params: Count | None = None
    flops: Count | None = None
    # What sets a row of Tables 12 to 14 apart from the baseline as it stands:
    log2_degree: Count | None = None
    train_per_class: Count | None = None
    class_name: str | None = None

    @property
    def origin(self) -> str:
        return self.source or f"the paper's Table {self.table}"

    @property
    def is_variant(self) -> bool:
        return bool(self.log2_degree or self.train_per_class or self.class_name)


class Overrides(Section):
    model: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)


class PerData(Section):
    per_data: dict[DatasetName, Overrides] = Field(default_factory=dict)

    def overrides_for(self, data_name: str | None) -> Overrides:
        return self.per_data.get(data_name or "", Overrides())


class Baseline(Overrides, PerData):
    name: str
    title: str
    paper: OrNone[Literal["polynets", "polynext", "monet", "hemet"]]
    layout: Literal["published", "inferred", "searched", "chosen"]
    base: str | None = None
    # What it trains on unless told otherwise, and how much of that it holds out.
    data: DataConfig = Field(default_factory=DataConfig)
    published: tuple[Published, ...] = ()
    # Our counts on a data set, which place a figure that came without costs on a plot.
    counted: dict[DatasetName, dict[str, Count]] = Field(default_factory=dict)

    def layers(self, data_name: str | None) -> list[Overrides]:
        """The settings that make this baseline on a data set; later ones win."""
        inherited = find_baseline(self.base).layers(data_name) if self.base else []
        return [*inherited, self, self.overrides_for(data_name)]

    def published_on(self, name: str | None, classes: int) -> list[Published]:
        """The figures for this baseline as it stands. A subset of a data set has none."""
        if name is None or classes != DATASETS[name].classes:
            return []
        return [row for row in self.published if row.data == name and not row.is_variant]


class PaperResult(NamedTuple):
    """A baseline's test accuracy on one data set, with the paper's costs where it gives them."""

    name: str
    title: str
    row: Published
    accuracy: float
    costs: dict[str, int]


def paper_results(data_name: str | None, classes: int) -> list[PaperResult]:
    results = []
    for baseline in map(find_baseline, baseline_names()):
        rows = baseline.published_on(data_name, classes)
        costs = {k: x for row in rows for k in ("params", "flops") if (x := getattr(row, k))}
        costs = baseline.counted.get(data_name or "", {}) | costs
        results += [
            PaperResult(baseline.name, baseline.title, row, row.accuracy, costs)
            for row in rows
            if row.accuracy is not None
        ][:1]
    return results


@functools.cache
def baseline_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (SHIPPED / "baselines").glob("*.yaml")))


def find_baseline(name: Any, at: KeyPath = ()) -> Baseline:
    if as_word(name) not in baseline_names():
        raise ConfigError(at, f"unknown baseline {name!r}. {suggest(name, baseline_names())}")
    return _read(as_word(name))


@functools.cache
def _read(name: str) -> Baseline:
    document = Document.read(SHIPPED / "baselines" / f"{name}.yaml")
    with document.locating():
        return Baseline.parse(document.tree)
