"""The root command, and those for a search. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import polynas
from search.cli.he import app as he_commands
from search.cli.models import app as model_commands
from search.cli.options import (
    Address,
    Artifacts,
    AsJson,
    Assignments,
    Data,
    Gpus,
    GpusPerTrial,
    Mlflow,
    MovedData,
    Run,
    StudyDb,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(model_commands)
app.add_typer(he_commands, name="he")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"polynas {polynas.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Neural-architecture search for polynomial networks."""


@app.command()
def run(
    space: Annotated[str, Option(metavar="FILE", help="The search space.")],
    gpus: Gpus = None,
    gpus_per_trial: GpusPerTrial = None,
    trials: Annotated[
        int | None, Option(help="Trials in all, without baselines. Default: search.trials.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="2h", help="Wall-clock time in all. Default: search.time.")
    ] = None,
    data: Data = None,
    assignments: Assignments = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. Default: runs/<name>.")
    ] = None,
    warm_start: Annotated[
        Path | None, Option(metavar="RUN", help="An earlier search for the sampler to learn from.")
    ] = None,
    address: Address = None,
    study_db: StudyDb = None,
    artifacts: Artifacts = None,
    mlflow: Mlflow = None,
) -> None:
    """Search a space. The same command again continues the search."""
    from search.api import run_search

    run_search(
        space,
        gpus=gpus,
        gpus_per_trial=gpus_per_trial,
        trials=trials,
        time=time,
        data=data,
        set=assignments or (),
        out=out,
        warm_start=warm_start,
        address=address,
        study_db=study_db,
        artifacts=artifacts,
        mlflow=mlflow,
    )


@app.command()
def finalize(
    run: Run,
    models: Annotated[
        int | None,
        Option(min=0, help="Front models, besides the baselines. Default: 5, or 0 with --trial."),
    ] = None,
    trials: Annotated[
        list[int] | None, Option("--trial", metavar="N", help="A trial to retrain. Repeatable.")
    ] = None,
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
    from search import final
    from search.cluster.connection import Cluster

    final.finalize(
        run,
        models=(0 if trials else 5) if models is None else models,
        trials=trials or (),
        seeds=seeds,
        epochs=epochs,
        assignments=assignments or (),
        cluster=Cluster.find(address, gpus, gpus_per_trial),
        study_db=study_db,
        mlflow=mlflow,
        data=data,
    )


@app.command()
def ablate(
    run: Run,
    trial: Annotated[int | None, Option(help="Default: the best searched one.")] = None,
    keys: Annotated[
        list[str] | None,
        Option("--key", metavar="KEY", help="A key to change. Repeatable. Default: all searched."),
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
    from search import ablation
    from search.cluster.connection import Cluster

    ablation.ablate(
        run,
        trial=trial,
        keys=keys or (),
        seeds=seeds,
        data=data,
        cluster=Cluster.find(address, gpus, gpus_per_trial),
        study_db=study_db,
        mlflow=mlflow,
    )


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="Two run folders or more.")],
    out: Annotated[Path, Option(metavar="HTML", help="The page to write.")] = Path("compare.html"),
) -> None:
    """Show searches' fronts together, their progress, and what differs in their spaces."""
    from search.commands.compare import compare_runs

    compare_runs(runs, out.expanduser())


@app.command("data")
def data_command(
    place: Annotated[str, Argument(metavar="NAME|PATH", help="A folder, table, .npz or name.")],
    assignments: Assignments = None,
    out: Annotated[Path | None, Option(metavar="PNG", help="For a contact sheet.")] = None,
    manifest: Annotated[
        Path | None, Option(metavar="CSV", help="For each sample's file, label, split and group.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what polynas reads there: classes, splits, what is left out, and warnings."""
    from search.commands.data import show_data

    out, manifest = out and out.expanduser(), manifest and manifest.expanduser()
    show_data(place, assignments or (), out, manifest, as_json=as_json)


@app.command()
def check(
    space: Annotated[str, Argument(metavar="SPACE", help="The search space.")],
    data: Data = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few steps, and estimate time, memory and disk.")
    ] = False,
    gpus: Annotated[
        int | None, Option(min=0, help="To estimate for. Default: this machine's.")
    ] = None,
) -> None:
    """Validate a space, and show its size, cost ranges and feasible share."""
    from search.commands.check import check_space

    check_space(space, data, assignments or (), as_json=as_json, estimates=estimate, gpus=gpus)


@app.command()
def doctor(
    address: Address = None,
    gpus: Annotated[
        int | None, Option(help="GPUs to ask an autoscaler for first. Default: only nodes now up.")
    ] = None,
    data: Annotated[str, Option(metavar="NAME|PATH", help="What every node must load.")] = "digits",
    study_db: StudyDb = None,
    artifacts: Artifacts = None,
    mlflow: Mlflow = None,
    as_json: AsJson = False,
) -> None:
    """Check the stores, and each node's versions, GPUs, data and a training step."""
    from search.cluster.connection import Cluster
    from search.doctor import examine

    cluster = Cluster.find(address, gpus)
    examine(cluster, data, artifacts=artifacts, study_db=study_db, mlflow=mlflow, as_json=as_json)


@app.command()
def report(
    run: Run,
    study_db: StudyDb = None,
    published: Annotated[bool, Option(help="Whether to draw the papers' own figures.")] = True,
) -> None:
    """Rebuild a search's report.html, its pictures and its tables."""
    from search.commands.report import rebuild_report

    rebuild_report(run, study_db, published=published)


@app.command()
def ui(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="The search to link to. Default: the latest.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 5000.")
    ] = None,
    mlflow: Mlflow = None,
) -> None:
    """Serve MLflow's pages on this machine, and print the link to a search."""
    from search.commands.ui import serve_ui

    serve_ui(run, port, mlflow)


@app.command()
def baselines(data: Data = None, as_json: AsJson = False) -> None:
    """List the named networks, with our counts beside the papers' figures."""
    from search.commands.baselines import list_baselines

    list_baselines(data, as_json=as_json)


@app.command()
def init(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="Where spaces/ and cluster/ go.")
    ] = Path(),
) -> None:
    """Copy the shipped spaces and cluster configs out for editing."""
    from search.commands.init import copy_shipped_files

    copy_shipped_files(folder.expanduser())
