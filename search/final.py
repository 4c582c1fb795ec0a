"""`polynas finalize`: the full training and the one test of the models that a search chose."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from polynas.config.document import Document
from polynas.config.resolve import resolve, section
from polynas.config.train import TrainConfig
from polynas.config.values import require_known_keys
from polynas.errors import InputError
from polynas.files import write_text
from search import mlflow_client, tracking
from search.artifacts import Keeper
from search.cluster import Cluster
from search.database import Database
from search.dispatch import require_success, train_on
from search.display import Progress, trial_line
from search.finalized import SOURCE, Finalized
from search.folder import RunFolder
from search.queue import TrialQueue
from search.records import Record, log_costs, pareto_front
from search.report.findings import Findings
from search.report.writer import write_report
from search.space.candidate import Candidate
from search.space.goals import Goals
from search.space.space import Space
from search.spreadsheet import as_csv
from search.store import Store
from search.stored import read_run
from search.terminal import Terminal, load_showing_progress, make_table, noise_to
from search.text import compact, counted, short_path, with_spread


class _Plan(TrialQueue):
    def __init__(
        self,
        planned: Sequence[Candidate],
        store: Store,
        on_change: Callable[[Record], None],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(store, on_change, warn)
        wanted = {each.key: each for each in planned}
        self._waiting = deque(n for n in self._waiting if store.records[n].candidate.key in wanted)
        self._retries = deque(each for each in self._retries if each.key in wanted)
        known = {each.candidate.key for each in store.records}
        self._new = deque(each for key, each in wanted.items() if key not in known)

    @property
    def unstarted(self) -> int:
        return len(self._new) + len(self._retries)

    def _add_trial(self) -> Record | None:
        return self._store.add(self._new.popleft(), {}) if self._new else None


def finalize(
    run: Path,
    *,
    models: int,
    seeds: int,
    epochs: int | None,
    assignments: Sequence[str],
    cluster: Cluster,
    study_db: str | None,
    mlflow: str | None,
) -> None:
    folder = RunFolder.at(run)
    stored = read_run(folder, study_db)
    space, records = Space(stored.document), stored.records
    front = [each for each in pareto_front(records, space.goals) if not each.is_baseline]
    baselines = {each.candidate.baseline: each for each in records if each.is_baseline}
    chosen = [*spread_of(front, models, space.goals), *baselines.values()]
    if not chosen:
        raise InputError(f"{run} has no model on its front yet. Continue the search first.")
    planned = [
        _retraining(record, space, seed, epochs, assignments)
        for record in chosen
        for seed in range(seeds)
    ]
    dataset = load_showing_progress(space.task, Terminal())
    if len(dataset.splits.test) == 0:
        raise InputError(f"{space.task.label} has too few samples for a test split.")
    cluster.require_fit(each.config.train for each in planned)
    with (
        folder.locked(),
        (database := Database.of(folder, study_db)).locked(),
        closing(Store(database, space, dataset.decoded.digest, is_final=True)) as store,
        noise_to(folder.log) as terminal,
    ):
        terminal.say(
            f"Training {counted(len(chosen), 'model')} × {counted(seeds, 'seed')} × "
            f"{counted(planned[0].config.train.epochs, 'epoch')} on training and validation data"
        )
        _train(planned, space, store, folder, cluster, terminal, mlflow)
        _summarise(planned, store.records, folder, terminal)


def spread_of(front: Sequence[Record], count: int, goals: Goals) -> list[Record]:
    """The most accurate model, and then each time the one farthest in cost from those taken."""
    costs = {each.number: log_costs(each.metrics, goals) for each in front}
    taken, left = list(front[: min(count, 1)]), list(front[1:])

    def remoteness(record: Record) -> float:
        return min(math.dist(costs[record.number], costs[other.number]) for other in taken)

    while left and len(taken) < count:
        taken.append(max(left, key=remoteness))
        left.remove(taken[-1])
    return [each for each in front if each in taken]


def _retraining(
    record: Record, space: Space, seed: int, epochs: int | None, assignments: Sequence[str]
) -> Candidate:
    source = record.candidate
    document = Document.of(source.config.to_tree(), f"trial {record.number}")
    full = TrainConfig.parse(space.task.facts.recipe).epochs
    document.assign(("train", "epochs"), full if epochs is None else epochs, "--epochs")
    changes = Document({}, "--set")
    changes.assign_all(assignments)
    with changes.locating():
        # Anything else would be another model.
        require_known_keys(changes.tree, ("train", "data"))
        require_known_keys(section(changes.tree, "data"), ("train_per_class",), ("data",))
    document.assign_all(assignments)
    with document.locating():
        config = resolve(document.tree, space.task)
    train = config.train.changed(seed=config.train.seed + seed)
    return dataclasses.replace(
        source,
        config=dataclasses.replace(config, train=train),
        point={},
        searched={SOURCE: record.number},
    )


def _train(
    planned: Sequence[Candidate],
    space: Space,
    store: Store,
    folder: RunFolder,
    cluster: Cluster,
    terminal: Terminal,
    mlflow: str | None,
) -> None:
    progress, keeper = Progress(), Keeper(folder.final, store.artifacts, store.search_id)

    def on_change(record: Record) -> None:
        progress.show(store.records, (), plan.unstarted)
        tracker.show(store.records, ())
        if record.status != "running":
            keeper.keep(store.records, store.records)
            source = record.candidate.searched[SOURCE]
            terminal.say(
                trial_line(record, f"trial {source}, seed {record.candidate.config.train.seed}")
            )

    plan = _Plan(planned, store, on_change, terminal.warn)
    uri = mlflow or mlflow_client.DEFAULT_URI
    tracker = tracking.Tracker(uri, store.search_id, f"{space.name}-final", space.to_tree())
    tracker.show(store.records, ())
    with tracker.until_ended(terminal, folder):
        train_on(cluster, plan, space, store, keeper, terminal, progress)
        keeper.keep(store.records, store.records)
        keeper.require_all_kept()
        require_success(plan, store.records, folder)
        searched = store.read_other_half()
        findings = Findings(space.to_tree(), space.task.facts.classes, searched, store.records)
        tracker.attach(write_report(findings, folder))


def _summarise(
    planned: Sequence[Candidate], records: Sequence[Record], folder: RunFolder, terminal: Terminal
) -> None:
    latest = {each.candidate.key: each for each in records}
    by_source: dict[int, list[Record]] = {}
    for candidate in planned:
        by_source.setdefault(candidate.searched[SOURCE], []).append(latest[candidate.key])
    rows, shown = [], []
    for source, runs in by_source.items():
        final = Finalized(runs)
        model, tested, (mean, spread) = final.candidate, final.tested, final.accuracy
        bundles = (folder.final.bundle(each.number).relative_to(folder.path) for each in tested)
        rows.append(
            {
                "trial": source,
                "baseline": model.baseline,
                "epochs": model.config.train.epochs,
                "seeds": len(tested),
                "test_accuracy": mean,
                "test_accuracy_spread": spread,
                **model.cost_metrics,
                "bundles": " ".join(map(str, bundles)),
            }
        )
        sizes = (compact(model.costs.params), compact(model.costs.flops))
        accuracy = with_spread(mean, spread) or runs[0].status
        shown.append((str(source), accuracy, f"{len(tested)} of {len(runs)}", *sizes, model.title))
    write_text(folder.final_table, as_csv(list(rows[0]), rows))
    terminal.say("\nTest accuracy at the last epoch: mean ± standard deviation over seeds", "bold")
    headers = ("trial", "test_accuracy", "seeds", "params", "flops", "model")
    terminal.print(make_table(headers, shown, text=("model",)))
    terminal.say(f"\n{short_path(folder.final_table)} has these figures and each seed's bundle.")
    terminal.say(f"{short_path(folder.report)} now shows them, and `polynas export` takes them.")
