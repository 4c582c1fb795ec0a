"""What a training reports. The driver reads these too, so torch stays out of here."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Status = Literal["running", "complete", "stopped", "diverged", "out_of_memory", "failed"]
FAILURES: tuple[Status, ...] = ("out_of_memory", "failed")


class Epoch(TypedDict):
    epoch: int  # from 1, or 0 for inherited weights that were only read
    train_loss: float | None
    val_accuracy: float | None
    val_balanced_accuracy: NotRequired[float | None]
    val_f1: NotRequired[float | None]
    val_auc: NotRequired[float | None]
    lr: float
    seconds: float
    setup_seconds: NotRequired[float]  # the part of those that went to capturing or compiling
    val_parts: NotRequired[list[float]]  # of inherited weights, the search's score on each
    samples: NotRequired[int]  # that a round of a shared training took
    time: float  # when it ended, in seconds since 1970


def repeated_seconds(epoch: Epoch) -> float:
    """What another epoch like it would take."""
    return epoch["seconds"] - epoch.get("setup_seconds", 0)


class Report(TypedDict):
    status: Status
    history: list[Epoch]
    error: str | None
    test_accuracy: NotRequired[float]
    test_balanced_accuracy: NotRequired[float]
    test_f1: NotRequired[float]
    test_auc: NotRequired[float]
    behaviour: NotRequired[list[float]]  # of a user's own code
    paused: NotRequired[bool]  # the driver's word that a stopped trial may go on
    waiting_for: NotRequired[str]  # a fault of the storage; until it is gone, the rest is not final
    notices: NotRequired[list[str]]  # for the terminal; they are not stored


class Gpu(NamedTuple):
    node: str  # Ray's id
    address: str
    number: str

    def __str__(self) -> str:
        return f"GPU {self.number} of node {self.address}"


class Arrived(NamedTuple):
    """The first word from a trial on GPUs, before it trains."""

    gpus: list[Gpu]


class Reported(NamedTuple):
    report: Report


class FailedOnGpu(NamedTuple):
    """The fault may be the GPU's, and may outlast the trial in its process."""

    report: Report
    gpus: list[Gpu]


class Died(NamedTuple):
    cause: str
    out_of_memory: bool = False


Event = Arrived | Reported | FailedOnGpu | Died
