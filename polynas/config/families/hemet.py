"""`family: alexnet`, `squeezenet` and `inception`: the networks that HEMET starts from."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from polynas.config.families.base import Activation, InputShape, ModelConfig, swapped_for_he
from polynas.config.values import OneOrMore, Positive, Word
from polynas.errors import CombinationError

_SMALLEST_IMAGE = 32


class HemetConfig(ModelConfig):
    width_scale: Positive = 1.0
    activation: Activation = "relu"
    pool: Word[Literal["max", "avg"]] = "max"
    he: bool = False

    def canonical(self, shape: InputShape) -> Self:
        if min(shape.height, shape.width) < _SMALLEST_IMAGE:
            raise CombinationError(
                ("model", "family"),
                f"{self.family} is too deep for {shape.height}×{shape.width} images. "
                f"Set data.image_size to {_SMALLEST_IMAGE} or more.",
            )
        if not self.he:
            return self
        return self.changed(
            activation=swapped_for_he(self.activation), pool=swapped_for_he(self.pool), he=False
        )

    def summary(self) -> str:
        return f"{self.family} ×{self.width_scale:.2g}, {self.activation}"


class AlexNetConfig(HemetConfig):
    family: Literal["alexnet"] = "alexnet"


class _SwappableConfig(HemetConfig):
    MODULES: ClassVar[int]

    swap: OneOrMore[bool] = (False,)

    @model_validator(mode="after")
    def _check_swap(self) -> Self:
        if len(self.swap) not in (1, self.MODULES):
            problem = f"has {len(self.swap)} values, but {self.family} has {self.MODULES} modules."
            raise CombinationError(("swap",), problem)
        return self

    def canonical(self, shape: InputShape) -> Self:
        return super().canonical(shape).changed(swap=self.swap * (self.MODULES // len(self.swap)))

    def summary(self) -> str:
        swapped = "".join(str(number) for number, swap in enumerate(self.swap, start=1) if swap)
        return super().summary() + (f", swapped {swapped}" if swapped else "")


class SqueezeNetConfig(_SwappableConfig):
    MODULES: ClassVar = 4

    family: Literal["squeezenet"] = "squeezenet"


class InceptionConfig(_SwappableConfig):
    MODULES: ClassVar = 9

    family: Literal["inception"] = "inception"
