"""`polynas run`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.output.terminal import Terminal
from polynas_cli.options import (
    Address,
    Artifacts,
    Assignments,
    Data,
    Gpus,
    GpusPerTrial,
    Mlflow,
    StudyDb,
)
from search.api import run_search


def main(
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
    result = run_search(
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
    terminal = Terminal()
    terminal.say("\nNext", "bold")
    for purpose, line in result._next_steps.items():
        terminal.say(f"  {purpose:<18} {line}")
