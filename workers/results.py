"""What a training reports. The driver reads these too, so torch stays out of here."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Status = Literal["running", "complete", "stopped", "diverged", "out_of_memory", "failed"]
FAILURES: tuple[Status, ...] = ("out_of_memory", "failed")


class Epoch(TypedDict):
    epoch: int  # from 1
    train_loss: float
    val_accuracy: float | None
    lr: float
    seconds: float
    time: float  # when it ended, in seconds since 1970


class Report(TypedDict):
    status: Status
    history: list[Epoch]
    error: str | None
    test_accuracy: NotRequired[float]
    waiting_for: NotRequired[str]  # a fault of the storage; until it is gone, the rest is not final
    notices: NotRequired[list[str]]  # for the terminal; they are not stored


class Gpu(NamedTuple):
    node: str  # Ray's id
    address: str
    number: str

    def __str__(self) -> str:
        return f"GPU {self.number} of node {self.address}"
