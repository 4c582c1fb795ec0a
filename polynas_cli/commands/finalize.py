"""`polynas finalize`: the full training and the one test of the models that a search chose."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from polynas.data.dataset import Dataset
from polynas.errors import InputError
from polynas.files import write_text
from polynas.metrics import QUALITIES, effective_samples
from polynas.output.spreadsheet import as_csv
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import (
    compact,
    counted,
    mean_and_spread,
    percent,
    short_path,
)
from polynas_cli.options import (
    Address,
    Assignments,
    Gpus,
    GpusPerTrial,
    Mlflow,
    MovedData,
    RunPath,
    StudyDb,
)
from search.cluster.connection import Cluster
from search.output.guessing import say_what_guessing_scores
from search.output.loading import load_showing_progress
from search.scheduling.retraining import choose_models, retraining
from search.session.run import Run
from search.space.candidate import SOURCE, Candidate
from search.space.goals import Goals
from search.study.database import Database
from search.study.finalized import Finalized, finalized_by_trial
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.stored import read_run


def main(
    run: RunPath,
    models: Annotated[
        int | None,
        Option(min=0, help="Front models, besides the baselines. Default: 5, or 0 with --trial."),
    ] = None,
    trials: Annotated[
        list[int] | None, Option("--trial", metavar="N", help="A trial to retrain. Repeatable.")
    ] = None,
    he: Annotated[bool, Option("--he", help="Only among models that can run encrypted.")] = False,
    seeds: Annotated[int, Option(min=1, help="Trainings of each.")] = 3,
    epochs: Annotated[int | None, Option(help="Default: the data set's full schedule.")] = None,
    assignments: Assignments = None,
    data: MovedData = None,
    gpus: Gpus = None,
    gpus_per_trial: GpusPerTrial = None,
    address: Address = None,
    study_db: StudyDb = None,
    mlflow: Mlflow = None,
) -> None:
    """Retrain a spread of the front and the baselines in full, and test them."""
    cluster = Cluster.find(address, gpus, gpus_per_trial)
    models = (0 if trials else 5) if models is None else models
    folder = RunFolder.at(run)
    stored = read_run(folder, study_db)
    space = stored.space(data)
    chosen = choose_models(stored.records, space.goals, models, trials or (), he=he)
    if not chosen:
        which = " that can run encrypted" * he
        raise InputError(f"{run} has no model{which} on its front yet. Continue the search first.")
    planned = [
        retraining(record, space, seed, epochs, assignments or ())
        for seed in range(seeds)  # first, so that an interrupted finalize has every model once
        for record in chosen
    ]
    dataset = load_showing_progress(space.task, Terminal())
    if len(dataset.splits.test) == 0:
        raise InputError(f"{space.task.label} has too few samples for a test split.")
    cluster.require_fit(each.config.train for each in planned)
    database = Database.of(folder, study_db)
    with Run.opened(folder, database, space, dataset.digest, is_final=True) as opened:
        terminal = opened.terminal
        baselines = sum(each.is_baseline for each in chosen)
        counts = {"model": len(chosen) - baselines, "baseline": baselines}
        who = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        terminal.say(
            f"Training {who}, each for {counted(planned[0].config.train.epochs, 'epoch')} with "
            f"{counted(seeds, 'seed')}, on training and validation data"
        )
        if (limit := planned[0].config.data.train_per_class) is not None:
            terminal.warn(
                f"That is at most {counted(limit, 'sample')} a class. "
                "For all of them, add --set data.train_per_class=none."
            )
        opened.train_all(planned, cluster, mlflow)
        _summarise(planned, opened.store.records, space.goals, dataset, folder, terminal)


def _test_columns(runs: Sequence[Record]) -> dict[str, float | None]:
    columns = {}
    for name in (f"test_{each}" for each in QUALITIES):
        columns[name], columns[f"{name}_spread"] = mean_and_spread(x.tested.get(name) for x in runs)
    return columns


def _summarise(
    planned: Sequence[Candidate],
    records: Sequence[Record],
    goals: Goals,
    dataset: Dataset,
    folder: RunFolder,
    terminal: Terminal,
) -> None:
    latest = {each.candidate.key: each for each in records}
    by_source: dict[int, list[Record]] = {}
    for candidate in planned:
        by_source.setdefault(candidate.searched[SOURCE], []).append(latest[candidate.key])
    earlier = {k: x.runs for k, x in finalized_by_trial(records).items() if k not in by_source}
    rows, shown, name = list[dict[str, Any]](), [], f"test_{goals.quality}"
    for source, runs in (by_source | earlier).items():
        final = Finalized(runs)
        model, tested, (mean, spread) = final.candidate, final.tested, final.score
        bundles = (folder.final.bundle(each.number).relative_to(folder.path) for each in tested)
        rows.append(
            {
                "trial": source,
                "baseline": model.baseline,
                "epochs": model.config.train.epochs,
                "seeds": len(tested),
                **_test_columns(tested),
                **model.cost_metrics,
                "bundles": " ".join(map(str, bundles)),
            }
        )
        if source in earlier:
            continue  # it keeps its row in the file
        sizes = (compact(model.costs.params), compact(model.costs.flops))
        accuracy = percent(mean, spread) or runs[0].status
        shown.append((str(source), accuracy, f"{len(tested)} of {len(runs)}", *sizes, model.title))
    write_text(folder.final_table, as_csv(list(rows[0]), rows))
    terminal.say(
        f"\nTest {goals.label} at the last epoch: mean ± standard deviation over seeds", "bold"
    )
    headers = ("trial", name, "seeds", "params", "flops", "model")
    terminal.print(make_table(headers, shown, text=("model",)))
    test = dataset.splits.test
    margin = 98 / effective_samples(dataset.counts(test).tolist(), goals.quality) ** 0.5  # at 95%
    samples = counted(len(test), "test sample")
    terminal.say(f"On {samples}, chance alone can move a figure by up to {margin:.1f} points.")
    means = [row[name] for row in rows[: len(shown)] if row[name] is not None]
    guess = dataset.guess(test, goals.quality)
    say_what_guessing_scores(terminal, guess, name, max(means, default=None))
    terminal.say(f"\n{short_path(folder.final_table)} has these figures and each seed's bundle.")
    terminal.say(f"{short_path(folder.report)} now shows them, and `polynas export` takes them.")
