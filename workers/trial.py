"""A training as a Ray Tune trial. An actor runs many of them, one after another."""

import dataclasses
import gc
import traceback
from pathlib import Path
from typing import Any

import torch
from ray import tune

from polynas.config.datasets import Task
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.errors import InputError
from polynas.models.custom import look_for_builders_in
from workers.hardware import is_out_of_memory, training_device
from workers.loop import DivergedError, Training
from workers.results import Report


@dataclasses.dataclass(frozen=True)
class Job:
    """All that a worker is told. It writes only to `checkpoint` and `bundle`."""

    config: Config
    task: Task
    data_digest: str
    use_gpu: bool
    is_final: bool
    checkpoint: Path
    bundle: Path
    builder_folders: tuple[Path, ...]


class Trial(tune.Trainable):
    """Each step is an epoch. A fault of the config is a report, so the actor lives on."""

    _training: Training | None = None
    _batches: Batches | None = None

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        # Ray gives a trial one core; more threads would fight the trial next to it.
        torch.set_num_threads(1)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        if torch.cuda.is_initialized():
            gc.collect()  # a DeepSpeed engine is full of cycles, and holds GPU memory till now
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        report = Report(status="running", history=[], error=None)
        try:
            self._advance(report)
        except DivergedError as error:
            report["status"], report["error"] = "diverged", str(error)
        except Exception as error:
            traceback.print_exc()
            report["status"] = "out_of_memory" if is_out_of_memory(error) else "failed"
            report["error"] = f"{type(error).__name__}: {error}"
        if has_ended := report["status"] != "running":
            self.cleanup()
        return {"report": report, "done": has_ended}

    def cleanup(self) -> None:
        training, self._training = self._training, None
        if training is not None:
            training.close()

    def _advance(self, report: Report) -> None:
        job = self._job
        if self._training is None:
            look_for_builders_in(job.builder_folders)
            batches = self._load_data()
            self._training = Training(job.config, batches, job.checkpoint, is_final=job.is_final)
        report["history"] = self._training.history
        if not self._training.is_finished:
            self._training.run_epoch()
        if self._training.is_finished:
            metrics = self._training.save_bundle(job.bundle, test=job.is_final).metrics
            if (accuracy := metrics.get("test_accuracy")) is not None:
                report["test_accuracy"] = accuracy
            report["status"] = "complete"

    def _load_data(self) -> Batches:
        if self._batches is None:
            dataset = load(self._job.task)
            if dataset.decoded.digest != self._job.data_digest:
                raise InputError(f"{self._job.task.label} has changed since the search began.")
            self._batches = Batches(dataset, training_device(use_gpu=self._job.use_gpu))
        return self._batches
