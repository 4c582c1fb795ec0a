"""Chooses one model from a run folder. Only validation takes part."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from polynas.bundle import Bundle, is_bundle
from polynas.config.document import to_yaml
from polynas.config.resolve import Config
from polynas.errors import InputError
from polynas.files import write_text
from search.output.text import command, compact, percent, short_path
from search.space.goals import Goals
from search.study.finalized import finalized_by_trial
from search.study.folder import RunFolder
from search.study.records import Record, costs_in_order, eligible_among, numbered, settings_of
from search.study.rule import Rule
from search.study.stored import StoredRun

_CLEARLY_LOWER = 0.05


class Chosen(NamedTuple):
    record: Record
    bundle: Path
    training: Record  # whose weights these are: the trial's own, or a final one
    remarks: list[str]  # on what was passed over


def choose(folder: RunFolder, run: StoredRun, rule: Rule, *, search_weights: bool) -> Chosen:
    """The most accurate trial that `rule` allows or, given a least accuracy, the cheapest."""
    finalized = {} if search_weights else finalized_by_trial(run.finals)

    def finals_of(record: Record) -> list[Record]:
        """By seed, since taking the best would let the test split choose."""
        sources = (each.number for each in record.seeds or [record] if each.number in finalized)
        return [final for source in sources for final in finalized[source].tested]

    if rule.trial is None:
        ranked = _ranked(run, rule, lambda x: any(_is_as_long(y, x, run) for y in finals_of(x)))
    else:
        ranked = [_setting_of(run, rule.trial)]
    remarks = []
    for record in ranked:
        better, worse, objection = list[tuple[Record, Path]](), [], ""
        for final in finals_of(record):
            if not is_bundle(bundle := folder.final.bundle(final.number)):
                remarks.append(f"{short_path(bundle)} is missing or damaged, so it is passed over.")
            elif found := _objection(final, bundle, record, run):
                worse.append((final, bundle))
                objection = objection or f"{short_path(bundle)} is passed over: {found}."
            else:
                better.append((final, bundle))
        own = [(x, folder.bundle(x.number)) for x in record.runs if rule.trial in (None, x.number)]
        for training, bundle in (each for each in better + own + worse if is_bundle(each[1])):
            _require_from(training, bundle)
            if objection and (training, bundle) not in worse:
                remarks.append(objection)
            if record is not ranked[0]:
                first = ranked[0].number
                remarks.append(
                    f"Trial {first} fits better, but has no weights. See --trial {first}."
                )
            return Chosen(record, bundle, training, remarks)
    raise InputError(_how_to_recreate(ranked[0], folder))


def _objection(final: Record, bundle: Path, searched: Record, run: StoredRun) -> str | None:
    """Why the search's own weights are likely to be the better ones."""
    if not _is_as_long(final, searched, run):
        return "finalize trained it less than the search did"
    metrics = Bundle.read(bundle, trust_builder=True).metrics
    seen = metrics.get(searched.lead.replace("val_", "seen_"))
    if seen is not None and seen < (searched.score or 0) - _CLEARLY_LOWER:
        return f"it scores only {percent(seen)} on validation samples that it was trained on"
    return None


def _is_as_long(final: Record, searched: Record, run: StoredRun) -> bool:
    def samples_seen(config: Config) -> float:
        everything = run.sizes.splits.get("train", sys.maxsize)
        limit = (config.data.train_per_class or everything) * run.classes
        return config.train.epochs * min(limit, everything)

    return samples_seen(final.candidate.config) >= samples_seen(searched.candidate.config)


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


def _ranked(run: StoredRun, rule: Rule, is_finalized: Callable[[Record], bool]) -> list[Record]:
    goals = Goals.parse(run.document.tree)
    if not (complete := eligible_among(run.records, goals)):
        raise InputError("this search has no complete trial within its constraints yet.")
    if not (allowed := [each for each in complete if _meets(each, rule)]):
        raise InputError(f"no trial meets that rule. {_what_there_is(complete, rule)}")
    if rule.min_accuracy is None:
        # Of equals, one that has been trained in full, and then the cheapest for its use.
        return sorted(
            allowed,
            key=lambda x: (
                -round(x.score or 0, 9),
                not is_finalized(x),
                x.candidate.costs.he_seconds if rule.he else 0,
            ),
        )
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
