"""A network's costs as plain numbers. It needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    params: int
    """Trainable parameters."""
    flops: int
    """Multiply-adds in convolutions, linear layers and matrix products, for one input."""
    log2_degree: float | None
    """Of the network's polynomial; None if it has ReLU or another such function."""
    he_compatible: bool
    """Whether inference only adds and multiplies."""
    he_depth: int | None = None
    """The levels that it takes under CKKS. This and the next two are None if it cannot."""
    he_seconds: float | None = None
    """Estimated, for one encrypted input on one core."""
    he_runnable: bool | None = None
    """Whether SEAL has that many levels. If not, `he_seconds` is extrapolated."""
