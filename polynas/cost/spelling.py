"""Operations that are traced as the plain sums and products that they stand for."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_HIGHEST_POWER = 64


class NeedsValuesError(Exception):
    """What the network computes depends on a tensor that was built without its values."""


def _power(x: Any, exponents: Any) -> Tensor | None:
    if type(exponents) is not Tensor or type(x) is Tensor:  # a weight may become any number
        return None
    if exponents.is_meta:
        raise NeedsValuesError
    powers = exponents.unique().tolist()
    if not all(each % 1 == 0 <= each <= _HIGHEST_POWER for each in powers):
        return None
    if powers == [0]:
        return torch.ones_like(x) * torch.ones_like(exponents, dtype=x.dtype)
    terms = (x ** int(each) * (exponents == each).to(x.dtype) for each in powers if each)
    return functools.reduce(operator.add, terms, (exponents == 0).to(x.dtype))


def _product(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | None:
    if dim is None or x.shape[dim] > _HIGHEST_POWER:
        return None
    result: Tensor = functools.reduce(operator.mul, x.split(1, dim))
    return result if keepdim else result.squeeze(dim)


def _cumulative_product(x: Tensor, dim: int) -> Tensor | None:
    if x.shape[dim] > _HIGHEST_POWER:
        return None
    return torch.cat(list(itertools.accumulate(x.split(1, dim), operator.mul)), dim)


# Each takes the arguments of torch's function, and gives None for a form that it does not cover.
SPELLINGS: dict[str, Callable[..., Tensor | None]] = {
    "pow": _power,
    "float_power": lambda x, exponent: x**exponent,
    "prod": _product,
    "cumprod": _cumulative_product,
    "addcmul": lambda x, tensor1, tensor2, value=1: x + value * tensor1 * tensor2,
    "lerp": lambda x, end, weight: x + weight * (end - x),
    "linalg_vander": lambda x, N=None: x[..., None] ** torch.arange(N or x.shape[-1]),
}
