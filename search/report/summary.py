"""A search's answer in sentences.

A trial is compared only with a baseline that was trained here, on the same samples for as many
epochs. Validation accuracy picks the trial; a test accuracy is only ever quoted.
"""

from collections.abc import Iterable
from typing import NamedTuple

from polynas.output.text import compact, counted, percent
from search.report.data import ReportData
from search.report.noise import lead_of, luck_of_the_best
from search.report.words import name_of
from search.space.candidate import Candidate
from search.space.goals import ACCURACY
from search.study.settings import Setting
from workers.sharing.plans import Inherits, Shares

_FEWER = {
    "params": "{}× fewer parameters",
    "flops": "{}× fewer FLOPs",
    "latency_ms": "{}× lower latency",
    "he_seconds": "{}× less encrypted time",
    "he_depth": "{}× less encrypted depth",
}
_WORTH_SAYING = 1.05  # as a ratio of costs
_NEARLY = 0.01  # in accuracy
_NOISE = " That difference is within the noise."


class Claim(NamedTuple):
    sentence: str
    evidence: str


def summarise(data: ReportData) -> list[Claim]:
    """The most telling claim first."""
    if not data.front:
        return [_nothing_yet(data)]
    tested = (_tested(each, data) for each in data.baselines)
    validated = (_against(each, data) for each in data.baselines)
    guessing = against_guessing(data)
    if guessing and data.guess and not data.guess.is_beaten_by(data.front[0].score or 0):
        return [guessing, *filter(None, tested)]  # which of them is the cheapest no longer matters
    return [
        *filter(
            None,
            (*tested, *validated, _best(data), _best_tested(data), of_inheritance(data), guessing),
        )
    ]


def of_inheritance(data: ReportData) -> Claim | None:
    heirs = [x.first for x in data.eligible if isinstance(x.candidate.part, Inherits)]
    if not heirs:
        return None
    evidence = "Finalizing gives the figures of training from scratch."
    if (luck := luck_of_the_best([x.history[-1].get("val_parts", []) for x in heirs])) is not None:
        evidence = (
            f"As the best of {counted(len(heirs), 'trial')} on the same samples, the winner is "
            f"flattered by about {100 * luck:.1f} points. {evidence}"
        )
    parts = (x.first.candidate.part for x in data.eligible)
    if limits := [x.most_flops for x in parts if isinstance(x, Shares) and x.most_flops]:
        evidence += f" The time was too short for sizes above {compact(max(limits))} FLOPs."
    return Claim("Trials marked inherited, shared or tuned have shared weights.", evidence)


def against_guessing(data: ReportData) -> Claim | None:
    if (guess := data.guess) is None or not data.front:
        return None
    best, label = data.front[0], data.goals.label
    if guess.is_beaten_by(best.score or 0):
        return Claim(
            f"Always guessing the largest class scores {percent(guess.score)}.",
            f"That is {label} on validation.",
        )
    within = ", which is within the noise" if (best.score or 0) > guess.score else ""
    return Claim(
        "The best model is no better than always guessing the largest class.",
        f"It has {percent(best.score, best.spread)} {label} on validation, and guessing has "
        f"{percent(guess.score)}{within}. See the warnings of `polynas data`, or train for longer.",
    )


def _is_noise(first: Setting, second: Setting, data: ReportData) -> bool:
    ours, theirs = ([each.score or 0 for each in setting.runs] for setting in (first, second))
    return first.score == second.score or lead_of(ours, theirs, data.validation_samples).is_noise


def _nothing_yet(data: ReportData) -> Claim:
    if data.baselines or any(each.status == "complete" for each in data.records):
        return Claim("No trial meets the constraints yet.", "Only those that do make the front.")
    return Claim("No trial is complete yet.", "The front will appear with the first.")


def _best(data: ReportData) -> Claim:
    best, costs = data.front[0], data.front[0].candidate.costs
    name = name_of(best) if best.is_baseline else name_of(best).capitalize()
    evidence = (
        f"That is on validation, with {compact(costs.params)} parameters and "
        f"{compact(costs.flops)} FLOPs."
    )
    if best.broken:
        evidence += f" It leaves out {counted(best.broken, 'seed')} that diverged or failed."
    floor = (best.score or 0) - _NEARLY
    near = (x for x in data.eligible if (x.score or 0) >= floor and _are_alike(x, best))
    if (rival := _cheapest(near, best, data)) and (saved := _savings(rival, best, data)):
        evidence += f" Within a point of it is {name_of(rival)}, with {saved}."
    if (second := next(iter(data.eligible[1:]), None)) and _is_noise(best, second, data):
        how = "Its tie with" if best.score == second.score else "Its lead over"
        evidence += f" {how} {name_of(second)} is within the noise."
    among = " within the constraints" if data.goals.constraints else ""
    is_best = (
        "is the most accurate"
        if data.goals.lead == ACCURACY
        else f"has the best {data.goals.label}"
    )
    return Claim(f"{name} {is_best}{among}, at {percent(best.score, best.spread)}.", evidence)


def _best_tested(data: ReportData) -> Claim | None:
    tested = {number: x for number, x in data.finalized.items() if x.score[0] is not None}
    if len(tested) < 2:
        return None
    number, best = max(tested.items(), key=lambda each: each[1].score[0] or 0)
    place = "" if number in {each.number for each in data.front} else "It is off the front. "
    return Claim(
        f"Of the finalized models, {best.candidate.baseline or f'trial {number}'} tests best, "
        f"at {percent(*best.score)}.",
        f"{place}To choose it for that would flatter its test figure.",
    )


def _against(baseline: Setting, data: ReportData) -> Claim | None:
    alike = [x for x in data.eligible if not x.is_baseline and _are_alike(x, baseline)]
    if not alike:
        return None
    name, matching = name_of(baseline), [x for x in alike if _matches(x, baseline)]
    trial = _cheapest(matching, baseline, data) or alike[0]
    if not matching:
        sentence = f"No trial matches {name} yet; trial {trial.number} is the nearest."
    elif saved := _savings(trial, baseline, data):
        sentence = f"Trial {trial.number} matches {name} with {saved}."
    else:
        sentence = f"Trial {trial.number} matches {name}, but is no cheaper."
    epochs = counted(trial.candidate.config.train.epochs, "epoch")
    seeds = f"the trial with {len(trial.runs)} seeds and the baseline " if trial.runs[1:] else ""
    evidence = (
        f"{percent(trial.score, trial.spread)} against {percent(baseline.score)} "
        f"{data.goals.label} on validation, both trained here for {epochs}, {seeds}once."
    )
    if trial.candidate.part is not None:
        evidence = (
            f"{percent(trial.score)} against {percent(baseline.score)} {data.goals.label} on "
            f"validation. The trial had {trial.candidate.part}, and the baseline {epochs} alone."
        )
    if _is_noise(trial, baseline, data):
        evidence += _NOISE
    return Claim(sentence, evidence)


def _tested(baseline: Setting, data: ReportData) -> Claim | None:
    finalized = data.finalized
    if (theirs := finalized.get(baseline.number)) is None:
        return None
    rivals = (
        each
        for each in data.front
        if not each.is_baseline and _matches(each, baseline) and each.number in finalized
        if _budget(finalized[each.number].candidate) == _budget(theirs.candidate)
    )
    if (trial := _cheapest(rivals, baseline, data)) is None:
        return None
    ours, saved = finalized[trial.number], _savings(trial, baseline, data)
    epochs = counted(ours.candidate.config.train.epochs, "epoch")
    first, second = ([x.test_score or 0 for x in each.tested] for each in (ours, theirs))
    noise = _NOISE if lead_of(first, second, data.sizes.splits.get("test")).is_noise else ""
    return Claim(
        f"Finalized, trial {trial.number} tests at {percent(*ours.score)} and "
        f"{name_of(baseline)} at {percent(*theirs.score)}.",
        (f"It has {saved}. " if saved else "") + f"Both were trained here for {epochs}.{noise}",
    )


def _budget(candidate: Candidate) -> tuple[int, int | None]:
    return candidate.config.train.epochs, candidate.config.data.train_per_class


def _are_alike(first: Setting, second: Setting) -> bool:
    return _budget(first.candidate) == _budget(second.candidate)


def _matches(trial: Setting, baseline: Setting) -> bool:
    return (trial.score or 0) >= (baseline.score or 0)


def _ratios(trial: Setting, other: Setting, data: ReportData) -> dict[str, float]:
    """How many times dearer `other` is, in each cost that both have."""
    ours, theirs = trial.candidate.cost_metrics, other.candidate.cost_metrics
    costs = [name for name in data.costs if name in _FEWER] or ["params"]
    return {name: b / a for name in costs if (a := ours[name]) and (b := theirs[name])}


def _cheapest(trials: Iterable[Setting], other: Setting, data: ReportData) -> Setting | None:
    """By the cost in which it saves least, so that no saving hides a loss."""
    return max(trials, key=lambda x: min(_ratios(x, other, data).values(), default=0), default=None)


def _savings(trial: Setting, other: Setting, data: ReportData) -> str:
    ratios = _ratios(trial, other, data)
    gains = [_FEWER[name].format(_times(x)) for name, x in ratios.items() if x >= _WORTH_SAYING]
    losses = [name for name, x in ratios.items() if x <= 1 / _WORTH_SAYING]
    price = " and ".join(
        f"{_times(1 / ratios[x])}× the {_FEWER[x].split(' ', 2)[2]}" for x in losses
    )
    return " and ".join(gains) + (f", but {price}" if gains and losses else "")


def _times(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}"
