"""`polynas doctor`."""

import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from polynas.api import open_model
from polynas.config.datasets import Task
from polynas.errors import InputError, RunError
from search.cluster.announcer import Announcer
from search.cluster.connection import Cluster
from search.cluster.preflight import ask_node
from search.cluster.relay import relay_to
from search.output.loading import load_showing_progress
from search.output.terminal import Terminal, noise_to
from search.output.text import counted, without_password
from search.study.artifacts import locate_artifacts, probe, storage_at
from search.study.database import Database
from search.study.folder import RunFolder
from search.tracking.client import connect, sqlite_file
from workers import checkup
from workers.checkup import Finding
from workers.job import code_digest
from workers.storage import Storage

_STYLES = {"ok": None, "warning": "yellow", "fault": "red"}


def examine(
    cluster: Cluster,
    data: str,
    *,
    artifacts: str | None,
    study_db: str | None,
    mlflow: str | None,
    as_json: bool,
) -> None:
    """Every check is made, whatever the earlier ones found."""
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

        digest = load_showing_progress(task, terminal, None).decoded.digest
        show("Stores", _store_findings(scratch, artifacts, study_db, mlflow))
        stack.enter_context(cluster.connected())
        _wait_for_workers(cluster, stack, terminal)
        if artifacts and not any(x["check"] == "artifacts" and x["state"] != "ok" for x in rows):
            storage = storage_at(locate_artifacts(artifacts), "")
        else:
            storage = stack.enter_context(relay_to(scratch))
        for node in (each for each in ray.nodes() if each["Alive"]):
            show(f"Node {node['NodeManagerAddress']}", _node_findings(node, task, digest, storage))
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


def _node_findings(
    node: dict[str, Any], task: Task, digest: str, storage: Storage
) -> Iterator[Finding]:
    key, count = node["NodeID"], int(node["Resources"].get("GPU", 0))
    with probe(storage) as name:
        software = ask_node(key, checkup.check_software, code_digest(), checkup.versions())
        gpus = ask_node(key, checkup.check_gpus, count)
        data = ask_node(key, checkup.check_data, task, digest)
        stored = ask_node(key, checkup.check_storage, storage, name)
        yield from _answer("versions", software)
        yield from (of_gpus := _answer("GPUs", gpus))
        yield from _answer("data", data)
        yield from _answer("artifacts", stored)
    usable = range(count) if count and of_gpus[0].state == "ok" else [None]
    for step in [ask_node(key, checkup.check_training, gpu) for gpu in usable]:
        yield from _answer("training", step)


def _answer(check: str, pending: Any) -> list[Finding]:
    try:
        return list(ray.get(pending))
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        cure = "Is the same polynas installed there?"
        return [Finding(check, "fault", f"The check could not run: {cause}. {cure}")]
