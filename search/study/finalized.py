"""A searched model's final trainings, taken together."""

from collections.abc import Iterable
from dataclasses import dataclass

from polynas.output.text import mean_and_spread
from search.space.candidate import SOURCE, Candidate
from search.study.records import Record


@dataclass(frozen=True)
class Finalized:
    """Trainings that differ only in their seed."""

    runs: list[Record]

    @property
    def source(self) -> int:
        return int(self.candidate.searched[SOURCE])

    @property
    def candidate(self) -> Candidate:
        return self.runs[0].candidate

    @property
    def tested(self) -> list[Record]:
        return [each for each in self.runs if each.test_score is not None]

    @property
    def score(self) -> tuple[float | None, float | None]:
        """On the test split: the mean and the standard deviation over seeds."""
        return mean_and_spread(each.test_score for each in self.runs)


def finalized_by_trial(finals: Iterable[Record]) -> dict[int, Finalized]:
    """Of a trial that was finalized in several ways, the longest and then the latest."""
    ways: dict[tuple[int, str], dict[int, Record]] = {}
    for record in finals:
        config = record.candidate.config
        recipe = f"{config.train.changed(seed=0)} {config.data.train_per_class}"
        seeds = ways.setdefault((record.candidate.searched[SOURCE], recipe), {})
        seeds[config.train.seed] = record
    groups = (Finalized([runs[seed] for seed in sorted(runs)]) for runs in ways.values())
    by_length = sorted(groups, key=lambda each: each.candidate.config.train.epochs)
    return {each.source: each for each in by_length if each.tested}
