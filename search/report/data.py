"""All that a report is made from."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from polynas.config.baselines import PaperResult, paper_results
from polynas.metrics import Guess, effective_samples
from search.space.goals import ACCURACY, Goals
from search.study.finalized import Finalized, finalized_by_trial
from search.study.records import Record
from search.study.settings import Setting, by_trial, eligible_among, pareto_front, settings_of
from search.study.stored import Sizes, StoredRun

_COSTS_OF_ANY_SEARCH = ("params", "flops")
_FEW, _MOST_OF_A_GRID = 20, 300  # settings
_OUTSIDE_HELP = ("backbone", "unlabelled", "start_from", "teacher")


def outside_help(space: dict[str, Any]) -> list[str]:
    """The keys by which its networks may have learned from other data."""

    def names(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            yield from (key for key, x in node.items() if str(x).lower() != "none")
        for child in (
            node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        ):
            yield from names(child)

    return sorted(set(names(space)).intersection(_OUTSIDE_HELP))


@dataclass(frozen=True)
class ReportData:
    space: dict[str, Any]  # as the run folder's space.yaml has it
    classes: int
    records: Sequence[Record]
    finals: Sequence[Record] = ()
    sizes: Sizes = field(default_factory=Sizes)
    shows_published: bool = True

    @classmethod
    def of(cls, run: StoredRun) -> "ReportData":
        return cls(run.document.tree, run.classes, run.records, run.finals, run.sizes)

    @property
    def name(self) -> str:
        return str(self.space["name"])

    @functools.cached_property
    def goals(self) -> Goals:
        return Goals.parse(self.space)

    @property
    def costs(self) -> tuple[str, ...]:
        """To plot against. A search for accuracy alone still has sizes."""
        return self.goals.costs or _COSTS_OF_ANY_SEARCH

    @functools.cached_property
    def settings(self) -> list[Setting]:
        return settings_of(self.records)

    @functools.cached_property
    def keys(self) -> list[str]:
        """Those that were searched, but for the seed."""
        return list(dict.fromkeys(key for x in self.records for key in x.candidate.choices))

    @property
    def validation_samples(self) -> float | None:
        splits, validated = self.sizes
        return effective_samples(validated, self.goals.quality) if validated else splits.get("val")

    @property
    def guess(self) -> Guess | None:
        validated = self.sizes.validated
        return Guess.on(validated, self.goals.quality) if validated else None

    @functools.cached_property
    def eligible(self) -> list[Setting]:
        return eligible_among(self.settings, self.goals)

    @functools.cached_property
    def front(self) -> list[Setting]:
        return pareto_front(self.eligible, self.goals)

    @functools.cached_property
    def baselines(self) -> list[Setting]:
        """The complete ones, most accurate first."""
        trained = [each for each in self.settings if each.is_baseline and each.runs]
        return sorted(trained, key=lambda each: -(each.score or 0))

    @property
    def listed(self) -> list[Setting]:
        """The front, and then the baselines that are off it."""
        on_front = {each.number for each in self.front}
        return [*self.front, *(x for x in self.baselines if x.number not in on_front)]

    @property
    def tabulated(self) -> list[Setting]:
        """Those, the finalized ones, and all of a grid or of a small search."""
        complete = sorted((x for x in self.settings if x.runs), key=lambda x: -(x.score or 0))
        is_a_grid = self.space.get("search", {}).get("sampler") == "grid"
        others = complete[:_MOST_OF_A_GRID] if is_a_grid or len(complete) <= _FEW else []
        finalized = (each for each in self.settings if each.number in self.finalized)
        return list(dict.fromkeys([*self.listed, *finalized, *others]))

    @functools.cached_property
    def finalized(self) -> dict[int, Finalized]:
        """By the number of the setting."""
        settings, finalized = by_trial(self.settings), finalized_by_trial(self.finals)
        return {settings[n].number: each for n, each in finalized.items() if n in settings}

    @functools.cached_property
    def published(self) -> list[PaperResult]:
        if not self.shows_published or self.goals.lead != ACCURACY or outside_help(self.space):
            return []
        return paper_results(self.space["data"].get("name"), self.classes)

    def encryptable(self) -> "ReportData":
        """The same search, had it tried only networks that add and multiply."""
        return replace(self, records=[x for x in self.records if x.candidate.costs.he_compatible])
