"""Brings MLflow up to date with a search: a parent run, and a child run for each trial.

MLflow is only a view. Each pass compares it with the latest records and sends what is missing,
so it catches up after a crash or an outage.
"""

import itertools
import json
import math
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polynas.bundle import is_bundle
from polynas.config.baselines import PaperResult, paper_results
from polynas.config.document import leaves
from polynas.cost.latency import latency_device
from polynas.output.text import command
from search.report.exporting import export_command
from search.space.goals import SCORES
from search.study.records import Record
from search.study.settings import Setting, settings_of
from search.tracking.bundled import write_bundled
from search.tracking.client import SEARCH_TAG, Subject, connect, latest_experiment
from search.tracking.front_view import ROLES, VIEW_TAG, axis_of, view_of

# isort: split
from mlflow.entities import Metric, Param, Run, RunTag

_ACCURACY = "accuracy"  # one name for finished trials and published figures, so one chart has both
_CURVES = ("train_loss", "lr", *SCORES)
_RUN_STATES = {"running": "RUNNING", "complete": "FINISHED", "stopped": "KILLED"}
_MAX_PARAM_LENGTH, _MAX_NAME_LENGTH, _MAX_RUN_NAME_LENGTH = 6000, 500, 250


class _Shown(NamedTuple):
    """How much of a trial MLflow has."""

    status: str | None
    epochs: int
    on_front: bool
    attempt: str  # when its first epoch ended, which changes if it has to start again
    pooled: str  # the seeds and the mean of its setting, once it is complete


class Mirror:
    def __init__(self, uri: str, subject: Subject) -> None:
        self._client = connect(uri)
        self._search_id, self._name, self._space, published_on, *_ = subject
        self._folder, self._searched = subject.folder, subject.searched
        self._with_models: set[int] = set()
        self._published = paper_results(*published_on) if published_on else []
        self._run_ids: dict[int, str] = {}
        self._shown: dict[int, _Shown] = {}
        self._parent = self._find_runs()

    def show(self, records: Sequence[Record], front: Collection[int]) -> None:
        for setting in settings_of(records):
            for record in setting.trials:
                self._sync(record, setting, record.number in front)

    @property
    def experiment(self) -> str:
        return str(self._parent.info.experiment_id)

    def attach(self, file: Path) -> None:
        """A finalize changes its search's report, so that gets the file too."""
        for run_id in (self._parent.info.run_id, *self._searchs_parent()):
            self._client.log_artifact(run_id, str(file))

    def add_models(self, numbers: Collection[int]) -> None:
        """To the runs of those trials, as far as their bundles are at hand."""
        for number in sorted(set(numbers) - self._with_models):
            if self._folder and is_bundle(bundle := self._folder.bundle(number)):
                with tempfile.TemporaryDirectory(prefix="polynas-") as scratch:
                    write_bundled(bundle, model := Path(scratch, "model"))
                    self._client.log_artifacts(run_id := self._run_ids[number], str(model), "model")
                self._send(run_id, tags=[RunTag("model", f"runs:/{run_id}/model")])
                self._with_models.add(number)

    def _searchs_parent(self) -> list[str]:
        if not self._searched or not (found := latest_experiment(self._client, self._searched)):
            return []
        runs = self._client.search_runs([found.experiment_id], "tags.name LIKE '%'")  # of a space
        return [each.info.run_id for each in runs]

    def end(self, state: str) -> None:
        self._client.set_terminated(self._parent.info.run_id, state)

    def _find_runs(self) -> Run:
        """Learn what MLflow already has of this search, and return its parent run."""
        experiment = self._find_experiment()
        self._client.set_experiment_tag(experiment, VIEW_TAG, view_of(self._space))
        parent, papers = None, {}
        for run in self._runs_in(experiment):
            tags = run.data.tags
            if "published" in tags:
                papers[tags["paper_baseline"]] = run
                continue
            if "trial" not in tags:
                parent = run
                continue
            number = int(tags["trial"])
            self._run_ids[number] = run.info.run_id
            self._with_models |= {number} if "model" in tags else set()
            if "epochs" in tags:
                epochs, is_on_front = int(tags["epochs"]), tags.get("on_front") == "true"
                rest = tags.get("attempt", ""), tags.get("pooled", "never")
                self._shown[number] = _Shown(tags.get("status"), epochs, is_on_front, *rest)
        tags = {SEARCH_TAG: self._search_id}
        parent = parent or self._client.create_run(
            experiment, tags=tags, run_name=self._name[:_MAX_RUN_NAME_LENGTH]
        )
        self._client.update_run(parent.info.run_id, "RUNNING")
        # Tags, because a param can never change and a search's budget can.
        self._send(parent.info.run_id, tags=[RunTag(*each) for each in _as_text(self._space)])
        for result in self._published:
            self._sync_published(result, papers.get(result.name), parent)
        return parent

    def _sync_published(self, result: PaperResult, run: Run | None, parent: Run) -> None:
        if run is not None and run.info.status == "FINISHED":
            return
        tags = {
            SEARCH_TAG: self._search_id,
            "kind": "published",
            "published": "true",
            "paper_baseline": result.name,
            "paper_table": str(result.row.table or result.row.source),
        }
        # Dated just before the search, so that its own runs are listed first.
        experiment, date = parent.info.experiment_id, parent.info.start_time - 1
        run = run or self._client.create_run(experiment, date, tags, f"paper: {result.title}")
        figures = {_ACCURACY: result.accuracy, "test_accuracy": result.accuracy, **result.costs}
        self._send(run.info.run_id, metrics=[Metric(*each, date, 0) for each in figures.items()])
        self._client.set_terminated(run.info.run_id, "FINISHED", date)

    def _find_experiment(self) -> str:
        for attempt in itertools.count(1):
            ending = "" if attempt == 1 else f"-{attempt}"
            name = self._name[: _MAX_NAME_LENGTH - len(ending)] + ending
            found = self._client.get_experiment_by_name(name)
            if found is None:
                break
            if found.tags.get(SEARCH_TAG) == self._search_id and found.lifecycle_stage == "active":
                return str(found.experiment_id)
        tags = {SEARCH_TAG: self._search_id, "mlflow.experimentKind": "custom_model_development"}
        return self._client.create_experiment(name, tags=tags)

    def _runs_in(self, experiment: str) -> Iterator[Run]:
        ours, token = f"tags.`{SEARCH_TAG}` = '{self._search_id}'", None
        while True:
            page = self._client.search_runs([experiment], ours, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _sync(self, record: Record, setting: Setting, on_front: bool) -> None:
        attempt = str(record.history[0]["time"]) if record.history else ""
        is_complete = record.status == "complete"
        pooled = f"{len(setting.runs)} {setting.score}" if is_complete else ""
        wanted = _Shown(record.status, len(record.history), on_front, attempt, pooled)
        shown = self._shown.get(record.number)
        if shown == wanted:
            return
        if shown is not None and shown.attempt not in ("", attempt):
            self._client.delete_run(self._run_ids.pop(record.number))  # points cannot be taken back
            shown = None
        if record.number not in self._run_ids:
            self._run_ids[record.number] = self._create_child(record, self._parent)
        run_id = self._run_ids[record.number]
        if shown is None:
            self._send_config(run_id, record)
        # Stored times make a point that is sent twice identical, and MLflow drops the copy.
        curves = [
            Metric(name, value, int(epoch["time"] * 1000), epoch["epoch"])
            for epoch in record.history[shown.epochs if shown else 0 :]
            for name, value in epoch.items()
            if name in _CURVES and isinstance(value, float)
        ]
        ended = record.history[-1]["time"] if record.history else record.started
        if is_complete and (shown is None or shown.pooled != pooled):
            curves += _results(record, setting, int(ended * 1000))
        self._send(run_id, metrics=curves)
        if record.status == "running" and shown is not None and shown.status != "running":
            self._client.update_run(run_id, "RUNNING")  # it was paused
        if record.status != "running":
            state = _RUN_STATES.get(record.status, "FAILED")
            self._client.set_terminated(run_id, state, int(ended * 1000))
        # Last, since these are what the next launch trusts.
        role = "baseline" if record.is_baseline else "front" if on_front else "other"
        tags = {
            **wanted._asdict(),
            "error": record.error or "",
            "role": role,
            "mlflow.runColor": ROLES[role],
        }
        if self._folder and record.status != "running":
            line = export_command(record, self._folder)
            if self._searched:  # a final training, which always keeps its bundle
                line = command(
                    "polynas",
                    "export",
                    self._folder.bundle(record.number),
                    "--out",
                    "model.onnx",
                    *record.candidate.trust_flags,
                )
            tags["command"] = line * (is_complete or not self._searched)
        self._send(run_id, tags=[RunTag(*each) for each in _as_text(tags)])
        self._shown[record.number] = wanted

    def _create_child(self, record: Record, parent: Run) -> str:
        baseline = record.candidate.baseline
        tags = {
            SEARCH_TAG: self._search_id,
            "mlflow.parentRunId": parent.info.run_id,
            "trial": str(record.number),
            "kind": "baseline" if baseline else "trial",
            "weights": record.candidate.weights,
            **({"baseline": baseline} if baseline else {}),
            **({"latency_device": latency_device()} if record.candidate.latency_ms else {}),
        }
        name = baseline or f"trial {record.number}"
        started = int(record.started * 1000)
        return str(
            self._client.create_run(parent.info.experiment_id, started, tags, name).info.run_id
        )

    def _send_config(self, run_id: str, record: Record) -> None:
        started = int(record.started * 1000)
        costs = record.candidate.cost_metrics.items()
        self._send(
            run_id,
            metrics=[Metric(name, value, started, 0) for name, value in costs if value is not None],
            params=[Param(*each) for each in _as_text(record.candidate.config.to_tree())],
        )

    def _send(self, run_id: str, **entities: Any) -> None:
        self._client.log_batch(run_id, synchronous=True, **entities)  # splits long batches


def _results(record: Record, setting: Setting, milliseconds: int) -> list[Metric]:
    metrics = record.metrics
    figures = {_ACCURACY: metrics.get("test_accuracy", metrics["val_accuracy"]), **record.tested}
    figures |= {axis_of(x): math.log10(metrics[x] or 1) for x in ("params", "flops")}
    pooled = {"mean": setting.score, "sd": setting.spread, "seeds": len(setting.runs)}
    # MLflow shows the highest step, which is then the mean of the most seeds.
    steps = ((figures, 0), (pooled, len(setting.runs)))
    return [
        Metric(k, x, milliseconds, step)
        for some, step in steps
        for k, x in some.items()
        if x is not None
    ]


def _as_text(tree: dict[str, Any]) -> list[tuple[str, str]]:
    """Dotted keys in the characters that MLflow allows, and values as a space file has them."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    flat = leaves(tree).items()
    return [
        (re.sub(r"[^\w.\- ]", "_", key), text(value)[:_MAX_PARAM_LENGTH]) for key, value in flat
    ]
