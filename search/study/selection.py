"""Chooses one model from a run folder. Only validation takes part."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from polynas.bundle import Bundle, is_bundle
from polynas.config.document import to_yaml
from polynas.errors import InputError
from polynas.files import write_text
from search.output.text import command, compact, percent
from search.space.goals import Goals
from search.study.finalized import finalized_by_trial
from search.study.folder import RunFolder
from search.study.records import Record, costs_in_order, eligible_among, numbered, settings_of
from search.study.rule import Rule
from search.study.stored import StoredRun


class Chosen(NamedTuple):
    record: Record
    bundle: Path
    training: Record  # whose weights these are: the trial's own, or a final one
    first_choice: Record  # another than `record` if its weights are gone
    lost: list[Path]  # final bundles that would have come first


def choose(folder: RunFolder, run: StoredRun, rule: Rule, *, search_weights: bool) -> Chosen:
    """The most accurate trial that `rule` allows or, given a least accuracy, the cheapest."""
    finalized = {} if search_weights else finalized_by_trial(run.finals)
    ranked = _ranked(run, rule) if rule.trial is None else [_setting_of(run, rule.trial)]
    for record in ranked:
        # The first seed, since taking the best would let the test split choose.
        finals = [
            y
            for x in record.seeds or [record]
            if x.number in finalized
            for y in finalized[x.number].tested
        ]
        own, lost = [x for x in record.runs if rule.trial in (None, x.number)], list[Path]()
        for home, trainings in ((folder.final, finals), (folder, own)):
            for training in trainings:
                if is_bundle(bundle := home.bundle(training.number)):
                    _require_from(training, bundle)
                    return Chosen(record, bundle, training, ranked[0], lost)
                lost += [bundle] * bool(training.tested)
    raise InputError(_how_to_recreate(ranked[0], folder))


def _setting_of(run: StoredRun, trial: int) -> Record:
    """That trial, with the others that differ from it only in their seed."""
    record = numbered(run.records, trial)
    groups = (each.seeds for each in settings_of(run.records))
    return replace(record, seeds=next((x for x in groups if trial in [y.number for y in x]), ()))


def _require_from(training: Record, folder: Path) -> None:
    bundle = Bundle.read(folder, trust_builder=True)  # which imports nothing yet
    scores = {x: training.metrics.get(x) for x in ("val_accuracy", "test_accuracy")}
    is_same = bundle.config.identity == training.candidate.config.identity
    if not is_same or any(bundle.metrics.get(name) != x for name, x in scores.items()):
        raise InputError(f"{folder} is not the model that this search trained there. Remove it.")


def _meets(record: Record, rule: Rule) -> bool:
    costs = record.candidate.costs
    return (
        (rule.max_params is None or costs.params <= rule.max_params)
        and (rule.max_flops is None or costs.flops <= rule.max_flops)
        and (record.score or 0) >= (rule.min_accuracy or 0)
        and (not rule.he or bool(costs.he_runnable))
    )


def _ranked(run: StoredRun, rule: Rule) -> list[Record]:
    goals = Goals.parse(run.document.tree)
    if not (complete := eligible_among(run.records, goals)):
        raise InputError("this search has no complete trial within its constraints yet.")
    if not (allowed := [each for each in complete if _meets(each, rule)]):
        raise InputError(f"no trial meets that rule. {_what_there_is(complete, rule)}")
    if rule.min_accuracy is None:
        return allowed
    return sorted(allowed, key=lambda each: costs_in_order(each, goals))


def _what_there_is(complete: list[Record], rule: Rule) -> str:
    pool = [each for each in complete if _meets(each, Rule(he=rule.he))]
    if not pool:
        return "None can run encrypted; search with model.he=true and he_runnable as a constraint."
    costs = [each.candidate.costs for each in pool]
    return (
        f"The fewest parameters are {compact(min(each.params for each in costs))}, the fewest "
        f"FLOPs {compact(min(each.flops for each in costs))}, and the best {pool[0].lead} "
        f"is {percent(max(each.score or 0 for each in pool))}."
    )


def _how_to_recreate(record: Record, folder: RunFolder) -> str:
    config = folder.path / "configs" / f"{record.number}.yaml"
    write_text(config, to_yaml(record.candidate.config.to_tree()))
    why = "only the front keeps them" if record.status == "complete" else f"it is {record.status}"
    train = command("polynas", "train", config, "--out", f"trial-{record.number}")
    return f"trial {record.number} has no weights here; {why}. This trains them:\n  {train}"
