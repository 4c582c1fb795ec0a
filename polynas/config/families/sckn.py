"""`family: sckn`: a supervised convolutional kernel network."""

from typing import Literal, Self

from pydantic import field_validator

from polynas.config.families.base import InputShape, ModelConfig, Width, require_depth_fits, scaled
from polynas.config.values import OneOrMore, Positive
from polynas.errors import CombinationError


class SCKNConfig(ModelConfig):
    family: Literal["sckn"] = "sckn"
    # With these, the count is within 3% of the paper's on each of its four data sets.
    widths: OneOrMore[Width] = (256, 384, 432, 256)
    width_scale: Positive = 1.0
    he: bool = False

    @field_validator("he")
    @classmethod
    def _refuse_he(cls, he: bool) -> bool:
        if he:
            raise CombinationError((), "sckn has no form that only adds and multiplies.")
        return he

    def canonical(self, shape: InputShape) -> Self:
        require_depth_fits(shape, len(self.widths))
        widths = tuple(scaled(width, self.width_scale) for width in self.widths)
        return self.changed(widths=widths, width_scale=1.0)

    def summary(self) -> str:
        return f"sckn, {' '.join(map(str, self.widths))}"
