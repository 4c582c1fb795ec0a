"""Traced tensors that depend on the input, and the arithmetic between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from polynas.he.compiler import views
from polynas.he.compiler.maps import Floats, Integers, Scale, Stencil
from polynas.he.compiler.merging import Builder, Value


@dataclass(eq=False)
class Operand:
    """A value as the network sees it. Reshaping changes only this view, and costs nothing."""

    value: Value
    shape: tuple[int, ...]
    order: Integers | None = None  # a permutation of the value's positions; None if in order

    @property
    def index(self) -> Integers:
        order = np.arange(math.prod(self.shape)) if self.order is None else self.order
        return order.reshape(self.shape)

    @property
    def is_upright(self) -> bool:
        return self.order is None and views.image_shape(self.shape) == self.value.shape

    @classmethod
    def showing(cls, value: Value, shape: Sequence[int], index: Integers) -> "Operand":
        order = index.ravel()
        return cls(value, tuple(shape), None if (np.diff(order) == 1).all() else order)


class Arithmetic:
    def __init__(self, builder: Builder, *, weightless: bool) -> None:
        self.builder = builder
        self.weightless = weightless

    def numbers(self, constant: Any) -> Floats:
        """A constant's values. When only the cost is wanted, ones stand in for a tensor's."""
        if not isinstance(constant, Tensor):
            return np.asarray(constant, dtype=float)
        if self.weightless:
            return np.ones(constant.shape)
        return constant.detach().cpu().double().numpy()

    def upright(self, operand: Operand) -> Value:
        """The value with its own channels, rows and columns being those of the traced shape."""
        if not operand.is_upright:
            operand.value, operand.order = self.selected(operand.value, operand.index), None
        return operand.value

    def selected(self, value: Value, index: Integers) -> Value:
        stencil = views.selection(index, value.shape, weightless=self.weightless)
        return self.builder.apply(stencil, value, only_copies=True)

    def mapped(self, stencil: Stencil, operand: Operand, shape: tuple[int, ...]) -> Operand:
        return Operand(self.builder.apply(stencil, self.upright(operand)), shape)

    def broadcast(self, operand: Operand, shape: tuple[int, ...]) -> Operand:
        if math.prod(operand.shape) == math.prod(shape):
            is_same = operand.shape == shape
            return operand if is_same else Operand(operand.value, shape, operand.order)
        return Operand(self.selected(operand.value, np.broadcast_to(operand.index, shape)), shape)

    def plus(self, operands: Sequence[Operand], shape: tuple[int, ...]) -> Operand:
        values, order = self._aligned(operands, shape)
        return Operand(self.builder.add(values), shape, order)

    def times(self, operands: Sequence[Operand], shape: tuple[int, ...]) -> Operand:
        values, order = self._aligned(operands, shape)
        return Operand(self.builder.multiply(values), shape, order)

    def shifted(self, operand: Operand, constant: Floats) -> Operand:
        operand = self.broadcast(operand, np.broadcast_shapes(operand.shape, constant.shape))
        bias = np.zeros((1, 1, 1)) if self.weightless else _per_position(operand, constant)
        return Operand(self.builder.add([operand.value], bias), operand.shape, operand.order)

    def scaled(self, operand: Operand, constant: Floats) -> Operand:
        operand = self.broadcast(operand, np.broadcast_shapes(operand.shape, constant.shape))
        # Judged by shape and not by value, so that the cost does not depend on the weights.
        which = _per_position(operand, np.arange(constant.size).reshape(constant.shape))
        factors = constant.ravel()[which]
        linear: Scale | Stencil = Scale(factors[:, 0, 0])
        if (which != which[:, :1, :1]).any():
            factors = np.broadcast_to(factors, operand.value.shape)
            linear = views.mask(factors, weightless=self.weightless)
        return Operand(self.builder.apply(linear, operand.value), operand.shape, operand.order)

    def _aligned(
        self, operands: Sequence[Operand], shape: tuple[int, ...]
    ) -> tuple[list[Value], Integers | None]:
        first, *others = operands = [self.broadcast(each, shape) for each in operands]
        if all(
            each.value.shape == first.value.shape
            and (each.order is first.order or np.array_equal(each.index, first.index))
            for each in others
        ):
            return [each.value for each in operands], first.order
        return [self.upright(each) for each in operands], None


def _per_position(operand: Operand, constant: Any) -> Any:
    """A constant that broadcasts against the view, laid out to broadcast against the value."""
    if constant.size == 1:
        return constant.reshape(1, 1, 1)
    if operand.is_upright and len(operand.shape) == 4 and operand.shape[0] == 1:
        return constant.reshape((1, 1, 1, *constant.shape)[-3:])
    flat = np.empty(math.prod(operand.shape), constant.dtype)
    flat[operand.index] = constant
    return flat.reshape(operand.value.shape)
