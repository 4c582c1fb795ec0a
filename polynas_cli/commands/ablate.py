"""`polynas ablate`: one trial again with each of its keys changed in turn, over fresh seeds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from polynas.config.document import Document
from polynas.config.resolve import anchor_helpers
from polynas.errors import ConfigError, InputError, suggest
from polynas.files import write_text
from polynas.output.spreadsheet import as_csv
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import as_written, compact, counted, percent, short_path, signed_points
from polynas_cli.options import Address, Gpus, GpusPerTrial, Mlflow, MovedData, RunPath, StudyDb
from search.cluster.connection import Cluster
from search.output.loading import load_showing_progress
from search.report import latex
from search.report.noise import lead_of
from search.session.run import Run
from search.space.candidate import SEED, Candidate
from search.space.dimensions import Point, dimensions
from search.space.goals import Goals
from search.space.space import Space
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import Record, numbered
from search.study.settings import Setting, pareto_front, settings_of
from search.study.starts import copy_starts
from search.study.store import data_change, require_same_code
from search.study.stored import read_run

_CHANGE, _UNCHANGED = "change", "none"
_ANY_KEY = "To try any key, give its values, as in --key model.block_degree=2,3."

_Change = tuple[str, Candidate]


def main(
    run: RunPath,
    trial: Annotated[int | None, Option(help="Default: the best searched one.")] = None,
    keys: Annotated[
        list[str] | None,
        Option(
            "--key",
            metavar="KEY[=A,B]",
            help="A searched key, or any key with values. Repeatable. Default: all searched.",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="Trainings of each.")] = 3,
    data: MovedData = None,
    gpus: Gpus = None,
    gpus_per_trial: GpusPerTrial = None,
    address: Address = None,
    study_db: StudyDb = None,
    mlflow: Mlflow = None,
) -> None:
    """Retrain a trial with one key changed at a time, over seeds, and write the table."""
    cluster = Cluster.find(address, gpus, gpus_per_trial)
    stored = read_run(home := RunFolder.at(run), study_db)
    space = stored.space(data)
    source = _chosen(stored.records, space.goals, trial)
    variants = _variants(source, space, keys or ())
    # Not the search's own, which were lucky enough to be chosen.
    first = 1 + max(each.candidate.config.train.seed for each in stored.records)
    planned = [_with_seed(each, first + seed) for seed in range(seeds) for each in variants]
    require_same_code(stored.records, space, home)
    dataset = load_showing_progress(space.task, Terminal())
    if change := data_change(stored.data_digest, dataset.digest):
        raise InputError(f"{space.task.label} is not the data of that search: {change}.")
    cluster.require_fit(each.config.train for each in planned)
    folder, title = (
        RunFolder(home.path / f"ablation-{source.number}"),
        f"trial {source.number} of {space.name}",
    )
    space.name = f"{space.name[:400]}-{folder.path.name}"
    database = Database.in_file(folder.database)
    with Run.opened(folder, database, space, dataset.digest, artifacts=stored.artifacts) as opened:
        terminal = opened.terminal
        opened.store.note_sizes(stored.sizes)
        copy_starts(home, folder)
        terminal.say(
            f"Training trial {source.number} and {counted(len(variants) - 1, 'change')} of it, "
            f"each with {counted(seeds, 'new seed')}"
        )
        settings = settings_of(opened.train_all(planned, cluster, mlflow))
        settings.sort(key=lambda each: each.candidate.searched[_CHANGE] != _UNCHANGED)
        _write(settings, title, space.goals, folder, terminal)


def _chosen(records: Sequence[Record], goals: Goals, trial: int | None) -> Record:
    if trial is not None:
        return numbered(records, trial)
    if not (front := pareto_front(settings_of(x for x in records if not x.is_baseline), goals)):
        raise InputError("this search has no complete trial yet. Choose a --trial.")
    return front[0].first


def _variants(source: Record, space: Space, keys: Sequence[str]) -> list[Candidate]:
    """The trial itself, and then each change that makes it another training."""
    point, tree = source.candidate.point, source.candidate.config.to_tree()
    if point or not source.is_baseline:
        tree = space.tree_at(point := space.lowest_point(point))
    searched = [each for each in keys if "=" not in each]
    changes = [(_UNCHANGED, space.candidate_of(tree))]
    changes += _other_options(point, space, searched) if searched or not keys else []
    changes += (x for key in keys if "=" in key for x in _given_values(tree, space, key))
    found: dict[str, Candidate] = {}
    for change, each in changes:
        variant = replace(space.completed(each), point={}, searched={_CHANGE: change})
        found.setdefault(each.key, variant)
    if len(found) == 1:
        raise InputError(f"no other value of those keys changes trial {source.number}. {_ANY_KEY}")
    return list(found.values())


def _other_options(point: Point, space: Space, keys: Sequence[str]) -> Iterator[_Change]:
    """Or ends of a range, of those keys or of all that were searched."""
    names = {name.partition("#")[0] for name in point} - {SEED}
    for key in keys:
        if not any(_is_under(name, key) for name in names):
            raise InputError(
                f"--key {key}: that trial did not search it. {suggest(key, names)} {_ANY_KEY}"
            )
    for dimension, given in dimensions(space.template):
        name = dimension.name.partition("#")[0]
        is_asked = name in names and any(_is_under(name, key) for key in keys or [name])
        for value in dimension.ends() if is_asked and given.items() <= point.items() else ():
            with suppress(ConfigError):  # the keys do not fit together
                other = space.candidate_at(space.lowest_point(point | {dimension.name: value}))
                yield f"{name}: {as_written(point[dimension.name])} → {as_written(value)}", other


def _given_values(tree: dict[str, Any], space: Space, written: str) -> Iterator[_Change]:
    key, _, listed = written.partition("=")
    if key == SEED or not key.startswith(("model.", "train.", "data.train_per_class")):
        problem = "only keys of model and train, but for the seed, and data.train_per_class"
        raise InputError(f"--key {key}: {problem} can be changed.")
    (values := Document({}, "--key")).assign_all([f"values=[{listed}]"])
    for value in values.tree["values"]:
        (document := Document.of(tree, "--key")).assign_all({key: value})
        anchor_helpers(document.tree, Path.cwd())
        try:
            yield f"{key}: → {as_written(value)}", space.candidate_of(document.tree)
        except ConfigError as error:
            raise InputError(f"--key {written}: {error}") from None


def _is_under(name: str, key: str) -> bool:
    return f"{name}.".startswith(f"{key}.")


def _with_seed(candidate: Candidate, seed: int) -> Candidate:
    train = candidate.config.train.changed(seed=seed)
    config, searched = (
        replace(candidate.config, train=train),
        candidate.searched | {SEED: train.seed},
    )
    return replace(candidate, config=config, searched=searched)


def _row(setting: Setting, unchanged: Setting) -> dict[str, Any]:
    row = {
        _CHANGE: setting.candidate.searched[_CHANGE],
        "seeds": len(setting.runs),
        "mean": setting.score if setting.runs else None,
        "sd": setting.spread,
        **dict.fromkeys(("difference", "low", "high")),
        "verdict": "" if setting.runs else setting.status,
        "params": setting.candidate.costs.params,
        "flops": setting.candidate.costs.flops,
    }
    if setting is unchanged or not (setting.runs and unchanged.runs):
        return row
    ours, theirs = ([run.score or 0 for run in each.runs] for each in (setting, unchanged))
    size, margin = lead = lead_of(ours, theirs, None)
    if margin is None:
        return row | {"difference": size, "verdict": "not enough seeds"}
    verdict = "within the noise" if lead.is_noise else "better" if size > 0 else "worse"
    return row | {
        "difference": size,
        "low": size - margin,
        "high": size + margin,
        "verdict": verdict,
    }


def _write(
    settings: list[Setting], title: str, goals: Goals, folder: RunFolder, terminal: Terminal
) -> None:
    rows = [_row(each, settings[0]) for each in settings]
    write_text(folder.path / "ablation.csv", as_csv(list(rows[0]), rows))
    headers = (
        "Change",
        f"Val. {goals.label}",
        "Δ",
        "95% interval",
        "Verdict",
        "Parameters",
        "FLOPs",
    )
    cells = [
        (
            row[_CHANGE],
            percent(row["mean"], row["sd"]),
            "" if row["difference"] is None else signed_points(row["difference"]),
            ""
            if row["low"] is None
            else f"{signed_points(row['low'])} to {signed_points(row['high'])}",
            row["verdict"],
            compact(row["params"]),
            compact(row["flops"]),
        )
        for row in rows
    ]
    seeds = counted(max(row["seeds"] for row in rows), "seed")
    caption = f"Ablation of {title}, one key at a time: mean ± standard deviation over {seeds}."
    write_text(
        folder.path / "ablation.tex",
        latex.table(caption, headers, "lrrrlrr", [cells[:1], cells[1:]]),
    )
    terminal.say(f"\n{caption}", "bold")
    terminal.print(make_table(headers, cells, text=("Change", "Verdict")))
    terminal.say(f"\n{short_path(folder.path)} has this as ablation.csv and ablation.tex.")
