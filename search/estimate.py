"""`polynas check --estimate`: a search's time, memory and disk, from a few timed steps."""

import dataclasses
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np
import psutil
import torch

from polynas.cores import usable_cores
from polynas.data.batches import Batches, steps_per_epoch
from polynas.data.dataset import Dataset
from polynas.errors import RunError
from search.scheduling.sharing.forecast import SHARE_FOR_READING, sharing_work
from search.space.candidate import Candidate
from search.space.space import Space
from workers.hardware import training_device
from workers.loop import DivergedError, Training
from workers.pace import Pace, pace_of

_SECONDS_OF_TIMING, _SECONDS_FOR_ONE = 20, 1.0
_DRAWS_TIMED = 7
_MOST_FLOPS_IN_A_STEP = 5e9  # on a CPU. A larger batch is timed in part.
_IMPORTS_TO_START_AND_END = 12  # Ray, the workers, MLflow and the report, in imports of torch
_SECONDS_A_TRIAL = 0.5  # to choose it, build it and store its bundle
_BYTES_OF_THE_DRIVER = 1.1 * 2**30  # with Ray's own processes
_BYTES_OF_VIEWS, _BYTES_A_TRIAL = 12e6, 20e3
# With no GPU to time: a tenth of what an H100's data sheet gives for bfloat16, and a step's floor.
_GPU_FLOPS_A_SECOND, _GPU_SECONDS_A_STEP = 5e13, 0.005
_TRIALS_BEFORE_STOPPING, _SHARE_WITH_STOPPING = 8, 0.75
_SHARE_PROMOTED = 0.2


@dataclass(frozen=True)
class Estimate:
    seconds: float
    peak_memory_bytes: int
    disk_bytes: int
    gpu_hours: float | None
    trials: int
    workers: int
    timed_on: str | None  # None if it is only worked out from FLOPs


@dataclass
class _Timings:
    paces: dict[float, Pace] = field(default_factory=dict)  # by FLOPs
    worker_bytes: int = 0

    def pace_at(self, flops: float) -> Pace:
        """On the line through the timed ones, since a single timing is too noisy to go by."""
        sizes, paces = np.array(list(self.paces)), np.array(list(self.paces.values())) + 1e-9
        slopes = np.ones(paces.shape[1])
        if sizes.max() > 1.5 * sizes.min():
            slopes = np.polyfit(np.log(sizes), np.log(paces), 1)[0].clip(0, 1)
        within = min(flops, sizes.max())
        scaled = (paces * (within / sizes[:, None]) ** slopes).mean(axis=0)
        return Pace(*scaled * flops / within)


def estimate(
    space: Space, draws: Sequence[Candidate], dataset: Dataset, gpus: int | None
) -> Estimate:
    device = torch.device("cpu") if gpus == 0 else training_device()
    gpus = torch.cuda.device_count() * (device.type == "cuda") if gpus is None else gpus
    is_guess = gpus > 0 and device.type == "cpu"
    timings = _time(draws, space.baselines, Batches(dataset, device), only_one=is_guess)

    def pace_at(candidate: Candidate, flops: float) -> Pace:
        batch = candidate.config.train.batch_size
        sample = 3 * flops / _GPU_FLOPS_A_SECOND + _GPU_SECONDS_A_STEP / batch
        return Pace(1, sample, sample / 3, 0.1) if is_guess else timings.pace_at(flops or 1)

    def seconds_of(candidate: Candidate) -> float:
        pace = pace_at(candidate, candidate.costs.flops)
        return _seconds_in_full(candidate, pace, dataset, space)

    usual, baselines = (
        statistics.mean(map(seconds_of, draws)),
        list(map(seconds_of, space.baselines)),
    )
    trials, workers = min(space.trials, space.size), gpus or usable_cores()
    each = usual * _share_trained(space, draws[0], trials) + _SECONDS_A_TRIAL
    fixed = sum(baselines)
    if space.shares_weights:
        pace = pace_at(draws[len(draws) // 2], statistics.mean(x.costs.flops for x in draws))
        sharing = sharing_work(space, draws[0], pace, dataset, workers)
        trials, each, usual = min(trials, sharing.networks), sharing.reading, 0
        fixed += sharing.trainings
    work = fixed + trials * each
    # The last trial leaves the other workers idle for about half its time.
    overhead = _IMPORTS_TO_START_AND_END * _seconds_to_import_torch()
    seconds = overhead + max([work / workers + usual / 2 * (1 - 1 / workers), *baselines])
    if (limit := space.settings.time) is not None and limit < seconds:
        seconds, left = limit, max(workers * (limit - overhead) - sum(baselines), 0)
        trials = min(trials, left * (SHARE_FOR_READING if space.shares_weights else 1) / each)
    workers = int(max(min(workers, trials + len(baselines)), 1))
    weights = 4 * statistics.mean(each.costs.params for each in draws)
    paused = min(space.settings.max_paused, trials) if space.settings.promotes else 0
    checkpoints = 3 * weights * len(dataset.folds) * (workers + paused)  # with momenta and averages
    bundles = weights * min(3 * math.sqrt(trials), trials) + 4 * sum(
        x.costs.params for x in space.baselines
    )
    largest = 4 * max(each.costs.params for each in draws)
    checkpoints += space.shares_weights * 4 * largest * len(dataset.folds) * workers
    cache = len(dataset.decoded.labels) * math.prod(dataset.decoded.shape)
    return Estimate(
        seconds=round(seconds, 1),
        peak_memory_bytes=int(_BYTES_OF_THE_DRIVER + workers * timings.worker_bytes),
        disk_bytes=int(cache + checkpoints + bundles + _BYTES_OF_VIEWS + trials * _BYTES_A_TRIAL),
        gpu_hours=gpus * seconds / 3600 if gpus else None,
        trials=int(trials),
        workers=workers,
        timed_on=None if is_guess else torch.cuda.get_device_name() if gpus else "this CPU",
    )


def _seconds_to_import_torch() -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, "-P", "-c", "import torch"], check=True)
    return time.monotonic() - started


def _time(
    draws: Sequence[Candidate], baselines: Sequence[Candidate], batches: Batches, *, only_one: bool
) -> _Timings:
    ordered = sorted(draws, key=lambda each: each.costs.flops)
    shares = np.linspace(0.05, 0.95, _DRAWS_TIMED)
    # The middle first and then the ends, in case the time runs out.
    spread = [ordered[int(shares[place] * len(ordered))] for place in (3, 6, 0, 5, 1, 4, 2)]
    found, threads, deadline = _Timings(), torch.get_num_threads(), None
    torch.set_num_threads(1)
    try:
        for candidate in {each.key: each for each in [*spread, *baselines]}.values():
            with suppress(DivergedError):
                _time_one(candidate, batches, found)
            deadline = deadline or time.monotonic() + _SECONDS_OF_TIMING
            if found.paces and (only_one or time.monotonic() > deadline):
                break
    finally:
        torch.set_num_threads(threads)
    if not found.paces:
        raise RunError("every network that was timed diverged. Try a lower train.lr.")
    return found


def _time_one(candidate: Candidate, batches: Batches, found: _Timings) -> None:
    config, flops, process = candidate.config, candidate.costs.flops or 1, psutil.Process()
    batch = config.train.batch_size
    if batches.device.type == "cpu":
        batch = min(batch, max(int(_MOST_FLOPS_IN_A_STEP / flops), 4))
    train = config.train.changed(
        batch_size=batch, small_epochs=0, compile=False, lr=config.train.lr / 100
    )
    with closing(Training(dataclasses.replace(config, train=train), batches)) as training:
        before = process.memory_info().rss
        pace = pace_of(training, _SECONDS_FOR_ONE)
        grown = max(process.memory_info().rss - before, 0)
    # The first to train also pays for imports and kernels, which a worker does once.
    found.paces[flops] = pace._replace(start=min(pace.start, 10 * batch * pace.trained_sample))
    unseen = config.train.batch_size / batch - 1 if batches.device.type == "cpu" else 0
    needed = process.memory_info().rss + grown * unseen * bool(len(found.paces) > 1)
    found.worker_bytes = max(found.worker_bytes, int(needed))


def _seconds_in_full(candidate: Candidate, pace: Pace, dataset: Dataset, space: Space) -> float:
    train, limit = candidate.config.train, candidate.config.data.train_per_class
    samples = dataset.training_samples(limit)
    samples = min(steps_per_epoch(samples, train.batch_size) * train.batch_size, samples)
    validated, rungs = len(dataset.splits.val), space.settings.rungs(train.epochs)
    validations = (
        len(rungs) + 1 if rungs else math.ceil(train.epochs / math.ceil(validated / samples))
    )
    settled = min(train.settle_batches * train.batch_size, samples) * (1 + len(rungs))
    return len(dataset.folds) * (
        pace.start
        + pace.trained_sample * samples * train.work(train.epochs)
        + pace.judged_sample * (validations * validated + settled)
        + pace.checkpoint * train.epochs
    )


def _share_trained(space: Space, example: Candidate, trials: float) -> float:
    """Of a trial's epochs, on average."""
    epochs = example.config.train.epochs
    if rungs := space.settings.rungs(epochs):
        return _SHARE_PROMOTED + (1 - _SHARE_PROMOTED) * min(2 * rungs[0] / epochs, 1)
    if not space.stops_early or trials <= _TRIALS_BEFORE_STOPPING:
        return 1
    return _SHARE_WITH_STOPPING + (1 - _SHARE_WITH_STOPPING) * _TRIALS_BEFORE_STOPPING / trials
