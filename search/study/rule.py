"""What `export` is told about the model to take from a search."""

from dataclasses import dataclass

from polynas.config.values import Amount, OrNone, Section
from polynas.errors import ConfigError, InputError


@dataclass(frozen=True)
class Rule:
    trial: int | None = None
    max_params: float | None = None
    max_flops: float | None = None
    min_accuracy: float | None = None
    he: bool = False
    max_he_seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.min_accuracy or 0) > 1:
            raise InputError("--min-accuracy runs from 0 to 1, so write 0.9 or 90%.")
        limits = (self.max_params, self.max_flops, self.min_accuracy, self.max_he_seconds)
        if self.trial is not None and (self.he or any(each is not None for each in limits)):
            raise InputError("give either --trial or a rule such as --max-params, not both.")


class _Limit(Section):
    value: OrNone[Amount]


def read_limit(flag: str, text: str | None) -> float | None:
    """A number as a space file may write it, such as 1e6 or 1M, or a percentage."""
    is_percentage = text is not None and text.endswith("%")
    try:
        value = _Limit.parse({"value": text and text.removesuffix("%")}).value
    except ConfigError as error:
        raise InputError(f"{flag}: {error.problem}") from None
    return value / 100 if is_percentage and value else value
