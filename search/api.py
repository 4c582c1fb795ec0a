"""`run_search`: checks the input, takes the run folder, and runs a session."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

import torch

from polynas.config.document import to_yaml
from polynas.errors import InputError
from polynas.files import write_text
from polynas.he.timing import OperationCosts
from polynas.metrics import MOST_SCORES
from polynas.output.terminal import Terminal
from polynas.output.text import counted, duration, short_path
from search.cluster.connection import Cluster
from search.output.loading import decode_showing_progress, introduce
from search.scheduling.searching import SearchScheduler
from search.scheduling.sharing.scheduler import SharingScheduler
from search.space.candidate import Candidate
from search.space.space import Space, name_of, read_space
from search.space.starts import require_helpers
from search.space.suiting import suited
from search.space.survey import require_feasible
from search.study.artifacts import locate_artifacts
from search.study.database import Database
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.settings import trial_numbers
from search.study.stored import Sizes, read_description, read_run
from search.views.outcome import next_steps, show_answer, show_outcome, show_verdicts
from search.views.table import tabulate
from workers.speed import kernels

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class SearchResult:
    trials: "DataFrame"
    """A row for each trial, with the columns of trials.csv."""
    front: "DataFrame"
    """The rows on the Pareto front, the best first. Seeds of one setting share a row of means."""
    folder: Path
    """The run folder. A front model's bundle is `folder / "models" / str(trial)`."""
    _next_steps: dict[str, str] = field(repr=False)  # for `polynas run`, by their purpose


def run_search(
    space: str | Path | Mapping[str, Any],
    *,
    gpus: int | None = None,
    gpus_per_trial: float | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    data: str | Path | None = None,
    set: Sequence[str] | Mapping[str, Any] = (),
    out: str | Path | None = None,
    warm_start: str | Path | None = None,
    address: str | None = None,
    study_db: str | None = None,
    artifacts: str | Path | None = None,
    mlflow: str | None = None,
) -> SearchResult:
    """Run or continue a search. The arguments are the flags of `polynas run`.

    `space` is a file or a mapping. `set` is `["train.epochs=5"]` or `{"train.epochs": 5}`.
    Raises `polynas.InputError` before any work if the input is wrong, and `polynas.RunError`
    if the search cannot go on.
    """
    started = monotonic()
    cluster = Cluster.find(address, gpus, gpus_per_trial)
    document = read_space(space, data, set, trials=trials, time=time)
    with document.locating():
        folder = RunFolder.choose(out, name := name_of(document))
    begun = None
    with suppress(InputError):  # no search is there yet, or opening it will say what is wrong
        begun = read_description(folder, Database.of(folder, study_db, name))
    loaded = Space(document, begun and begun["chosen"])
    if begun:
        loaded.keep_scale(OperationCosts.from_tree(begun["he_costs"]))
    example = require_feasible(loaded)
    cluster.require_fit([example.config.train])
    folder.require_ours()
    database = Database.of(folder, study_db, loaded.name)
    artifacts = None if artifacts is None else locate_artifacts(str(artifacts))
    earlier = [] if warm_start is None else _earlier_trials(Path(warm_start), loaded)
    if cluster.address is None and not torch.cuda.is_available():
        Thread(target=kernels.library).start()  # a first build, while another core is still idle
    terminal = Terminal()
    terminal.say(f"Space: {loaded.document.source}")
    loaded, digest, sizes = _load_data(loaded, example, terminal, is_new=not begun)

    # These take seconds to import, and a mistake in the input should not wait for them.
    from pandas import DataFrame

    from search.session.run import Run

    with Run.opened(folder, database, loaded, digest, artifacts=artifacts, started=started) as run:
        store, terminal = run.store, run.terminal
        database.note_in(folder)
        if store.records and store.sizes.splits not in ({}, sizes.splits):
            terminal.warn(
                "Earlier trials were validated on a split that parted copies of a file, which "
                "flatters them. For figures that compare, start another search with --out."
            )
        store.note_sizes(sizes)
        finished = counted(sum(not each.is_unfinished for each in store.records), "finished trial")
        so_far = f", continuing after {finished}" if store.records else ""
        terminal.say(f"Run folder: {short_path(folder.path)}{so_far}")
        terminal.say(f"Budget: {_budget(loaded)}")
        if earlier:
            terminal.say(f"Warm start: {counted(len(earlier), 'trial')} from {warm_start}")
        write_text(folder.space, to_yaml(loaded.to_tree()))
        deadline = store.origin + (loaded.settings.time or math.inf)
        scheduler: SearchScheduler | SharingScheduler
        if loaded.shares_weights:
            samples = sizes.trained_on(example.config, loaded.task.facts.classes)
            scheduler = SharingScheduler(
                loaded, store.records, deadline, samples, cluster.workers()
            )
        else:
            scheduler = SearchScheduler(
                loaded, store.records, deadline, earlier, has_ended=store.has_ended
            )
        views = run.train(scheduler, cluster, mlflow)
        show_outcome(terminal, store.records, views.front, folder)
        if views.front:
            show_answer(terminal, views.report)
            show_verdicts(terminal, views.report)
        more = _explain_ending(loaded, scheduler, terminal)
        steps = next_steps(views.front, folder, views.tracker.browsing(folder), more)
    numbers = trial_numbers(views.front)
    columns, rows = tabulate(store.records, numbers)
    means = [rows[each.number] | each.metrics for each in views.front]
    front = DataFrame(means, columns=columns)
    return SearchResult(DataFrame(rows, columns=columns), front, folder.path, steps)


def _load_data(
    space: Space, example: Candidate, terminal: Terminal, *, is_new: bool
) -> tuple[Space, str, Sizes]:
    """Return the space that suits it, and only its digest and sizes: the driver trains nothing."""
    is_fixed = "data.train_per_class" not in example.searched
    limit = example.config.data.train_per_class if is_fixed else None
    dataset, choices = decode_showing_progress(space.task, terminal), list[str]()
    if is_new:
        space, dataset, choices = suited(space, dataset)
    introduce(dataset, terminal, limit)
    require_helpers(space, dataset, terminal, is_new=is_new)
    for line in choices:
        terminal.say(line)
    validated = dataset.counts(dataset.validated)
    has_auc = validated.sum() * len(validated) <= MOST_SCORES and (validated > 0).sum() > 1
    if "val_auc" in space.goals.metrics and not has_auc:
        raise InputError(
            f"val_auc needs two classes in the validation split, and at most {MOST_SCORES:,} of "
            "its samples × classes."
        )
    splits = {name: len(rows) for name, rows in dataset.splits._asdict().items()}
    sizes = Sizes(splits | {"val": int(validated.sum())}, tuple(validated.tolist()))
    return space, dataset.digest, sizes


def _budget(space: Space) -> str:
    noun = "reading" if space.shares_weights else "trial"
    is_open = space.trials == math.inf
    trials = f"any number of {noun}s" if is_open else counted(int(space.trials), noun)
    trials += " of shared weights" * space.shares_weights
    time = "" if space.settings.time is None else f", within {duration(space.settings.time)}"
    baselines = f" and {counted(len(space.baselines), 'baseline')}" if space.baselines else ""
    return trials + baselines + time


def _explain_ending(
    space: Space, scheduler: SearchScheduler | SharingScheduler, terminal: Terminal
) -> str | None:
    """Return the flag that would take the search further."""
    seconds = space.settings.time
    # With promotion it ends a little before the deadline, when no training fits any more.
    if seconds is not None and (scheduler.may_draw or monotonic() >= scheduler.deadline):
        terminal.say(f"The budget of {duration(seconds)} is spent.")
        return f"--time {max(round(seconds / 30), 2)}m"
    if scheduler.exhaustion is not None:
        terminal.say(scheduler.exhaustion)
        return None
    return f"--trials {2 * max(space.trials, 1)}" if space.trials < space.size else None


def _earlier_trials(run: Path, space: Space) -> list[Record]:
    if space.shares_weights:
        raise InputError("--warm-start is for own weights. With shared ones, use train.start_from.")
    if space.settings.sampler != "auto":
        raise InputError(f"--warm-start needs the sampler 'auto', not '{space.settings.sampler}'.")
    records = read_run(RunFolder.at(run)).records
    if not any(each.status == "complete" for each in records):
        raise InputError(f"--warm-start {run}: that search has no complete trial to learn from.")
    return records
