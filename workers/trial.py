"""A training as a Ray Tune trial. An actor runs many of them, one after another."""

import dataclasses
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
from workers.results import Report, Status


@dataclasses.dataclass(frozen=True)
class Job:
    """All that a worker is told. It writes only to `checkpoint` and `bundle`."""

    config: Config
    task: Task
    data_digest: str
    use_gpu: bool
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
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        status: Status
        problem = None
        try:
            status = self._advance()
        except DivergedError as error:
            status, problem = "diverged", str(error)
        except Exception as error:
            traceback.print_exc()
            status = "out_of_memory" if is_out_of_memory(error) else "failed"
            problem = f"{type(error).__name__}: {error}"
        history = self._training.history if self._training else []
        if status != "running":
            self.cleanup()
        report = Report(status=status, history=history, error=problem)
        return {"report": report, "done": status != "running"}

    def cleanup(self) -> None:
        training, self._training = self._training, None
        if training is not None:
            training.close()

    def _advance(self) -> Status:
        job = self._job
        if self._training is None:
            look_for_builders_in(job.builder_folders)
            self._training = Training(job.config, self._load_data(), job.checkpoint)
        if not self._training.is_finished:
            self._training.run_epoch()
        if not self._training.is_finished:
            return "running"
        self._training.save_bundle(job.bundle)
        return "complete"

    def _load_data(self) -> Batches:
        if self._batches is None:
            dataset = load(self._job.task)
            if dataset.decoded.digest != self._job.data_digest:
                raise InputError(f"{self._job.task.label} has changed since the search began.")
            self._batches = Batches(dataset, training_device(use_gpu=self._job.use_gpu))
        return self._batches
