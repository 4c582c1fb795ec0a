"""Trains jobs an epoch at a time, and stores what each epoch leaves. It knows nothing of Ray."""

import functools
import gc
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
import torch._dynamo  # an optimiser needs it, and here the garbage collector is still paused

from polynas.allocator import return_freed_memory
from polynas.bundle import CONFIG_FILE, WEIGHTS_FILE
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.errors import InputError
from polynas.files import set_aside
from polynas.metrics import quality_by_part
from polynas.sharing.weights import SharedWeights
from workers import distributed
from workers.checkpoint import ForeignCheckpointError, UnreadableCheckpointError
from workers.hardware import is_out_of_memory, required_device
from workers.job import Job, code_digest
from workers.loop import DivergedError
from workers.notices import notices_to
from workers.results import Report
from workers.sharing.plans import Inherits
from workers.starting import AnyTraining, marked, shared_weights_of, start_training
from workers.storage import Folder, bundle_name, checkpoint_name, shared_name
from workers.teaching import digest_of_teacher


class TrainingRunner:
    """A fault of the config is a report, so the process lives on to train the next."""

    def __init__(self) -> None:
        torch.set_num_threads(1)  # a trial has one core; more threads would fight its neighbour
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._batches: Batches | None = None
        self._starts: dict[str, SharedWeights] = {}  # by name. Hundreds of trials read the same.
        self._training: AnyTraining | None = None
        self._meeting_point: Any = None
        self._report = Report(status="running", history=[], error=None)
        self._unstored: list[Callable[[], None]] = []

    def host(self, address: str) -> int:
        self._meeting_point = distributed.host(address)
        return int(self._meeting_point.port)

    def join(
        self, address: str, host: str, port: int, rank: int, ranks: int, gpu: int | None
    ) -> None:
        required_device(use_gpu=gpu is not None)
        distributed.join(address, host, port, rank, ranks, gpu)

    def advance(self, job: Job) -> Report:
        if self._unstored:
            return self._flush(job)
        report = self._report = Report(status="running", history=[], error=None)
        try:
            if self._training is None and (obstacle := self._fetch(job)):
                return report | {"waiting_for": obstacle}
            with notices_to(report.setdefault("notices", []).append):
                self._train(job, report)
        except UnreadableCheckpointError as error:
            return report | {"waiting_for": str(error)}
        except DivergedError as error:
            report["status"], report["error"] = "diverged", str(error)
        except Exception as error:
            if distributed.lost_a_rank(error):
                raise
            traceback.print_exc()
            report["status"] = "out_of_memory" if is_out_of_memory(error) else "failed"
            report["error"] = f"{type(error).__name__}: {error}"
        return self._flush(job)

    def _flush(self, job: Job) -> Report:
        while self._unstored:
            try:
                self._unstored[0]()
            except OSError as error:
                return self._report | {"waiting_for": _obstacle("write to", job, error)}
            self._unstored.pop(0)
        return self._report

    def release(self) -> None:
        training, self._training, self._unstored = self._training, None, []
        if training is not None:
            training.close()
        if self._scratch is not None:
            self._scratch.cleanup()
            self._scratch = None
        if training is None:
            return
        del training
        gc.collect()  # a DeepSpeed engine is full of cycles, and holds its memory till now
        return_freed_memory()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()  # for the trials that share the card

    def _train(self, job: Job, report: Report) -> None:
        checkpoint = self._local(job, checkpoint_name(job.number))
        if self._training is None:
            self._training = self._start(job, checkpoint)
        training = self._training
        report["history"] = training.history
        if not training.is_finished:
            training.run_epoch()
            if (state := training.checkpoint()).history:
                self._store(job, lambda: state.save(checkpoint), [checkpoint_name(job.number)])
        if behaviour := training.origin.behaviour:  # not before an epoch: code may be mended
            report["behaviour"] = list(behaviour)
        if training.is_finished:
            for fold, weights in enumerate(shared_weights_of(training)):
                shared = shared_name(job.number, fold)
                self._store(
                    job, functools.partial(weights.save, self._local(job, shared)), [shared]
                )
            if isinstance(job.part, Inherits) and training.validation is not None:
                training.history[-1]["val_parts"] = quality_by_part(
                    training.validation, job.quality
                )
            bundle, name = training.bundle(test=job.is_final), bundle_name(job.number)
            bundle = marked(bundle, Config.from_tree(job.config), job.part)
            files = [f"{name}/{each}" for each in (WEIGHTS_FILE, CONFIG_FILE)]
            network = training.scorer.network
            self._store(job, lambda: bundle.save(self._local(job, name), network), files)
            tested = {k: x for k, x in bundle.metrics.items() if k.startswith("test_")}
            report.update(cast(Report, {k: x for k, x in tested.items() if x is not None}))
            report["status"] = "complete"

    def _start(self, job: Job, checkpoint: Path) -> AnyTraining:
        job.users_code.install()
        config, batches = Config.from_tree(job.config), self._load_data(job)
        if (
            job.teacher_digest
            and digest_of_teacher(str(config.train.teacher)) != job.teacher_digest
        ):
            raise InputError(f"this worker has another {config.train.teacher} than the driver had.")
        start = functools.partial(
            start_training,
            config,
            batches,
            is_final=job.is_final,
            starts=[self._starts[name] for name in job.starts],
            part=job.part,
            named=job.named,
            rungs=job.rungs,
        )
        try:
            training = start(checkpoint)
        except ForeignCheckpointError:  # as when ZeRO gets another number of ranks
            training = start(None)
            if distributed.rank() == 0:
                set_aside(checkpoint)
        # This machine's copy may be only a scratch file.
        folder, kept = (
            Path(checkpoint_name(job.number)).parent,
            checkpoint.parent.glob(f"{checkpoint.name}.*"),
        )
        self._store(job, lambda: None, [(folder / each.name).as_posix() for each in kept])
        return training

    def _store(self, job: Job, write: Callable[[], None], names: list[str]) -> None:
        def store() -> None:
            write()
            for name in names:
                job.storage.upload(self._local(job, name), name)

        if distributed.rank() == 0:
            self._unstored.append(store)

    def _fetch(self, job: Job) -> str | None:
        name = checkpoint_name(job.number)
        try:
            job.storage.download(name, self._local(job, name))
            for name in set(job.starts) - self._starts.keys():
                job.storage.download(name, self._local(job, name))
                self._starts[name] = SharedWeights.read(self._local(job, name))
        except OSError as error:
            return _obstacle("read from", job, error)
        return None

    def _local(self, job: Job, name: str) -> Path:
        """A shared folder is written in place."""
        if isinstance(job.storage, Folder):
            return job.storage.path / name
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="polynas-")
        return Path(self._scratch.name, name)

    def _load_data(self, job: Job) -> Batches:
        if self._batches is None:
            if job.code_digest != code_digest():
                raise InputError("this worker has another version of polynas than the driver.")
            device, dataset = required_device(use_gpu=job.use_gpu), load(job.task)
            if dataset.digest != job.data_digest:
                raise InputError(f"{job.task.label} has changed since the search began.")
            self._batches = Batches(dataset, device)
        return self._batches


def _obstacle(verb: str, job: Job, error: OSError) -> str:
    return f"cannot {verb} {job.storage}: {error.strerror or error}"
