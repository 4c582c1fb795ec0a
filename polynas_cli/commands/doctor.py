"""`polynas doctor`."""

import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from polynas.api import open_model
from polynas.errors import InputError, RunError
from polynas.output.terminal import Terminal, noise_to
from polynas.output.text import counted, without_password
from polynas_cli.options import Address, Artifacts, AsJson, Mlflow, StudyDb
from search.cluster.announcer import Announcer
from search.cluster.connection import Cluster
from search.cluster.node_checks import findings_of, living_nodes
from search.cluster.relay import relay_to
from search.output.loading import load_showing_progress
from search.study.artifacts import locate_artifacts, storage_at
from search.study.database import Database
from search.study.folder import RunFolder
from search.tracking.client import connect, sqlite_file
from workers.node_checks import Finding

_STYLES = {"ok": None, "warning": "yellow", "fault": "red"}


def main(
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
    cluster = Cluster.find(address, gpus)
    task = open_model("polynas-tiny", data).task
    rows: list[dict[str, str]] = []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="polynas-")))
        screen = stack.enter_context(noise_to(scratch / "doctor.log"))
        terminal = Terminal(io.StringIO()) if as_json else screen

        def show(place: str, findings: Iterator[Finding]) -> None:
            terminal.say(place, "bold")
            for each in findings:
                rows.append({"where": place, **each._asdict()})
                terminal.say(f"  {each.state:<8}{each.check}: {each.text}", _STYLES[each.state])

        digest = load_showing_progress(task, terminal).digest
        show("Stores", _store_findings(scratch, artifacts, study_db, mlflow))
        stack.enter_context(cluster.connected())
        _wait_for_workers(cluster, stack, terminal)
        if artifacts and not any(x["check"] == "artifacts" and x["state"] != "ok" for x in rows):
            storage = storage_at(locate_artifacts(artifacts), "")
        else:
            storage = stack.enter_context(relay_to(scratch))
        for node in living_nodes():
            show(f"Node {node['NodeManagerAddress']}", findings_of(node, task, digest, storage))
    if as_json:
        print(json.dumps(rows, indent=2))
    if faults := sum(each["state"] == "fault" for each in rows):
        raise RunError(f"{counted(faults, 'check')} failed.")


def _store_findings(
    scratch: Path, artifacts: str | None, study_db: str | None, mlflow: str | None
) -> Iterator[Finding]:
    def write_here() -> str:
        try:
            tempfile.TemporaryFile(dir=".").close()
        except OSError as error:
            raise InputError(f"{Path.cwd()}: {error.strerror}. Run from another folder.") from None
        return str(Path.cwd())

    def open_study(url: str) -> str:
        (database := Database.of(RunFolder(scratch), url)).open().engine.dispose()
        return str(database)

    def ask_mlflow(uri: str) -> str:
        if (file := sqlite_file(uri)) is not None and not file.exists():
            return f"{uri}, which a search will create"
        client = connect(uri)
        try:
            client.search_experiments(max_results=1)
        except Exception:
            raise InputError(f"{uri} does not answer. Start its server, or correct it.") from None
        return uri

    checks: dict[str, tuple[Callable[[str], str], str | None]] = {
        "current folder": (lambda _: write_here(), "."),
        "artifacts": (locate_artifacts, artifacts),
        "study": (open_study, study_db),
        "MLflow": (ask_mlflow, mlflow),
    }
    for name, (check, given) in checks.items():
        try:
            if given is not None:
                yield Finding(name, "ok", without_password(check(given)))
        except InputError as error:
            yield Finding(name, "fault", without_password(str(error)))


def _wait_for_workers(cluster: Cluster, stack: ExitStack, terminal: Terminal) -> None:
    capacity = cluster.capacity()
    if not cluster.gpus:
        if capacity.is_waiting:
            terminal.warn(
                "Some workers are not up. --gpus N starts them, so that they are checked."
            )
        return
    announcer = Announcer(capacity, terminal)
    stack.enter_context(capacity.requested())
    announcer.update_until(lambda: not capacity.is_waiting)
