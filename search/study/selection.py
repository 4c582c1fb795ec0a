"""Chooses one model from a run folder. Only validation takes part."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from polynas.bundle import Bundle, is_bundle
from polynas.config.document import to_yaml
from polynas.config.resolve import Config
from polynas.errors import InputError
from polynas.files import write_text
from polynas.output.text import command, compact, percent, short_path
from search.space.goals import Goals
from search.study.finalized import finalized_by_trial
from search.study.folder import RunFolder
from search.study.records import Record, numbered
from search.study.rule import Rule
from search.study.settings import Setting, by_trial, costs_in_order, eligible_among, settings_of
from search.study.stored import StoredRun

_CLEARLY_LOWER = 0.05


class Chosen(NamedTuple):
    setting: Setting
    bundle: Path
    training: Record  # whose weights these are: the trial's own, or a final one
    remarks: list[str]  # on what was passed over


def choose(
    folder: RunFolder, run: StoredRun, rule: Rule, *, search_weights: bool, data: str | None = None
) -> Chosen:
    """The most accurate trial that `rule` allows or, given a least accuracy, the cheapest."""
    finalized = {} if search_weights else finalized_by_trial(run.finals)

    def finals_of(setting: Setting) -> list[Record]:
        """By seed, since taking the best would let the test split choose."""
        sources = (each.number for each in setting.trials if each.number in finalized)
        return [final for source in sources for final in finalized[source].tested]

    if rule.trial is None:
        ranked = _ranked(run, rule, lambda x: any(_is_as_long(y, x, run) for y in finals_of(x)))
    else:
        asked = numbered(run.records, rule.trial)
        ranked = [Setting(by_trial(settings_of(run.records))[asked.number].trials, asked)]
    remarks = list[str]()
    for setting in ranked:
        own = [each for each in setting.runs if rule.trial in (None, each.number)]
        if found := _weights_of(setting, own, finals_of(setting), folder, run, remarks):
            _require_from(*found[0])
        elif setting.first.can_inherit:
            from search.study.inheriting import inherited_bundle  # which imports the training loop

            found = [(setting.first, place := inherited_bundle(setting.first, folder, run, data))]
            score = Bundle.read(place, trust_builder=True).metrics.get(setting.first.lead)
            remarks.append(f"Its weights were made again, and now validate at {percent(score)}.")
        for training, bundle in found:
            if setting is not ranked[0]:
                first = ranked[0].number
                remarks.append(
                    f"Trial {first} fits better, but has no weights. See --trial {first}."
                )
            return Chosen(setting, bundle, training, remarks)
    raise InputError(_how_to_recreate(ranked[0].first, folder))


def _weights_of(
    setting: Setting,
    own: list[Record],
    finals: list[Record],
    folder: RunFolder,
    run: StoredRun,
    remarks: list[str],
) -> list[tuple[Record, Path]]:
    """The best first."""
    better, worse, objections = [], [], []
    for final in finals:
        if not is_bundle(bundle := folder.final.bundle(final.number)):
            remarks.append(f"{short_path(bundle)} is missing or damaged, so it is passed over.")
        elif found := _objection(final, bundle, setting, run):
            worse.append((final, bundle))
            objections.append(f"{short_path(bundle)} is passed over: {found}.")
        else:
            better.append((final, bundle))
    better += [(x, bundle) for x in own if is_bundle(bundle := folder.bundle(x.number))]
    remarks += objections[:1] if better else []
    return better + worse


def _objection(final: Record, bundle: Path, searched: Setting, run: StoredRun) -> str | None:
    """Why the search's own weights are likely to be the better ones."""
    if not _is_as_long(final, searched, run):
        return "finalize trained it less than the search did"
    metrics = Bundle.read(bundle, trust_builder=True).metrics
    seen = metrics.get(searched.first.lead.replace("val_", "seen_"))
    if seen is not None and seen < (searched.score or 0) - _CLEARLY_LOWER:
        return f"it scores only {percent(seen)} on validation samples that it was trained on"
    return None


def _is_as_long(final: Record, searched: Setting, run: StoredRun) -> bool:
    def samples_seen(config: Config) -> float:
        return config.train.epochs * run.sizes.trained_on(config, run.classes)

    own = samples_seen(searched.candidate.config)
    if searched.first.can_inherit:
        source = run.records[getattr(searched.candidate.part, "source", searched.number)]
        own = sum(each["samples"] for each in source.history)
    return samples_seen(final.candidate.config) >= own


def _require_from(training: Record, folder: Path) -> None:
    bundle = Bundle.read(folder, trust_builder=True)  # which imports nothing yet
    scores = {x: training.metrics.get(x) for x in ("val_accuracy", "test_accuracy")}
    is_same = bundle.config.identity == training.candidate.config.identity
    if not is_same or any(bundle.metrics.get(name) != x for name, x in scores.items()):
        raise InputError(f"{folder} is not the model that this search trained there. Remove it.")


def _meets(setting: Setting, rule: Rule) -> bool:
    costs = setting.candidate.costs
    return (
        (rule.max_params is None or costs.params <= rule.max_params)
        and (rule.max_flops is None or costs.flops <= rule.max_flops)
        and (rule.max_he_seconds is None or (costs.he_seconds or math.inf) <= rule.max_he_seconds)
        and (setting.score or 0) >= (rule.min_accuracy or 0)
        and (not rule.he or bool(costs.he_runnable))
    )


def _ranked(run: StoredRun, rule: Rule, is_finalized: Callable[[Setting], bool]) -> list[Setting]:
    goals = Goals.parse(run.document.tree)
    if not (complete := eligible_among(settings_of(run.records), goals)):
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


def _what_there_is(complete: list[Setting], rule: Rule) -> str:
    pool = [each for each in complete if _meets(each, Rule(he=rule.he))]
    if not pool:
        return "None can run encrypted; search with model.he=true and he_runnable as a constraint."
    costs = [each.candidate.costs for each in pool]
    return (
        f"The fewest parameters are {compact(min(each.params for each in costs))}, the fewest "
        f"FLOPs {compact(min(each.flops for each in costs))}, and the best {pool[0].first.lead} "
        f"is {percent(max(each.score or 0 for each in pool))}."
    )


def _how_to_recreate(record: Record, folder: RunFolder) -> str:
    config = folder.path / "configs" / f"{record.number}.yaml"
    write_text(config, to_yaml(record.candidate.config.to_tree()))
    why = "only the front keeps them" if record.status == "complete" else f"it is {record.status}"
    train = command("polynas", "train", config, "--out", f"trial-{record.number}")
    return f"trial {record.number} has no weights here; {why}. This trains them:\n  {train}"
