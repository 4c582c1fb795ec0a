"""Builds the circuit, merging every coefficient into a neighbour so that it costs no level.

A value stays a formula over steps until a product, or a layer too wide to fold it in, needs it
as ciphertexts. Scales and pools then ride on the convolution before or after them, which is
the coefficient merging of Lou and Jiang, "HEMET", ICML 2021.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polynas.he.compiler.circuit import Input, Linear, Product, Step, Term
from polynas.he.compiler.maps import IDENTITY, Floats, Map, Scale, Shape, Stencil, compose

NO_BIAS: Floats = np.zeros((1, 1, 1))

# Two layers become one if that is at most this much more work. Two 3×3 (18 taps) make a 5×5.
_FUSED_WORK = 1.4
# Writing s·x + b as s·(x + b/s) costs half the bits of b/s in precision.
_LARGEST_QUOTIENT = 2**10

_serials = itertools.count()


class _Sum(NamedTuple):
    terms: list[Term]
    bias: Floats

    def through(self, outer: Map) -> "_Sum":
        terms = [Term(source, compose(outer, inner)) for source, inner in self.terms]
        return _Sum(terms, outer(self.bias))

    @property
    def only_scales(self) -> bool:
        return all(isinstance(term.map, Scale) for term in self.terms)

    @property
    def deepest_source(self) -> int:
        return max(term.source.depth for term in self.terms)


@dataclass(eq=False)
class Value:
    """Σ terms + Σ scaled values + bias. Once it has a `step`, its users read that."""

    shape: Shape
    terms: list[Term] = field(default_factory=list)
    scaled: list[tuple["Value", Scale]] = field(default_factory=list)
    bias: Floats = field(default_factory=lambda: NO_BIAS)
    step: Step | None = None
    serial: int = field(default_factory=lambda: next(_serials))


class Builder:
    """With `merge` off, every map that does arithmetic is a step of its own."""

    def __init__(self, shape: Shape, *, merge: bool) -> None:
        self.input = Value(shape, step=Input(shape))
        self._merge = merge
        self._readers: Counter[Step] = Counter()

    def add(self, values: list[Value], bias: Floats = NO_BIAS) -> Value:
        return Value(values[0].shape, scaled=[(each, IDENTITY) for each in values], bias=bias)

    def apply(self, outer: Map, value: Value, *, only_copies: bool = False) -> Value:
        if self._merge and isinstance(outer, Scale):
            return Value(value.shape, scaled=[(value, outer)])
        inner = self._expand(value)
        if _is_free_to_add_up(inner) or not _is_worth_fusing(outer, inner):
            inner = _Sum([Term(self.compute(value), IDENTITY)], NO_BIAS)
        terms, bias = inner.through(outer)
        result = Value(outer.shape if isinstance(outer, Stencil) else value.shape, terms, bias=bias)
        if not (self._merge or only_copies):
            self.compute(result)
        return result

    def multiply(self, factors: list[Value]) -> Value:
        """Shallowest first, so that the deepest factor passes through the fewest products."""
        while len(factors) > 1:
            if len(factors) > 2:
                factors = sorted(factors, key=self._depth_as_factor)
            factors = [self._product(*factors[:2]), *factors[2:]]
        return factors[0]

    def compute(self, value: Value) -> Step:
        """Make `value` a step, as shallow as it can be."""
        if value.step is None:
            formula = self._expand(value)
            value.step = self._linear(value.shape, formula, _least_depth(formula, self._merge))
        return value.step

    def _product(self, first: Value, second: Value) -> Value:
        depth = max(map(self._depth_as_factor, (first, second)))
        # In (ax + b)·x, computing the older factor leaves the other a mere scaling of it.
        older, newer = sorted((first, second), key=lambda each: each.serial)
        left, left_scale = self._factor(older, depth)
        right, right_scale = (left, left_scale) if newer is older else self._factor(newer, depth)
        self._readers.update((left, right))
        product = Product(first.shape, depth + 1, [left, right])
        return Value(first.shape, [Term(product, compose(left_scale, right_scale))])

    def _depth_as_factor(self, value: Value) -> int:
        formula = self._expand(value)
        if _factored(formula) is not None:
            return formula.deepest_source
        return _least_depth(formula, self._merge)

    def _factor(self, value: Value, depth: int) -> tuple[Step, Map]:
        """A step at `depth`, and the scale that is still to be applied to it."""
        formula = self._expand(value)
        if formula.only_scales and formula.deepest_source < depth:
            return self._linear(value.shape, formula, depth), IDENTITY
        if (unscaled := _factored(formula)) is not None:
            return self._linear(value.shape, unscaled, depth), formula.terms[0].map
        computed = _Sum([Term(self.compute(value), IDENTITY)], NO_BIAS)
        return self._linear(value.shape, computed, depth), IDENTITY

    def _expand(self, value: Value) -> _Sum:
        """In terms of steps alone. Newest first, so that a value met twice is opened once."""
        terms: list[Term] = []
        bias, scales = NO_BIAS, {value: [IDENTITY]}
        while scales:
            newest = max(scales, key=lambda each: each.serial)
            for scale in _added_up(scales.pop(newest)):
                if newest.step is not None:
                    terms.append(Term(newest.step, scale))
                    continue
                more, shift = _Sum(newest.terms, newest.bias).through(scale)
                terms, bias = terms + more, bias if newest.bias is NO_BIAS else bias + shift
                for part, inner in newest.scaled:
                    scales.setdefault(part, []).append(scale.after(inner))
        return _Sum(terms, bias)

    def _linear(self, shape: Shape, formula: _Sum, depth: int) -> Step:
        """A step at `depth`. A map with no level left for it is merged into its source."""
        self._readers.update(term.source for term in formula.terms)
        terms, bias, pending = [], formula.bias, list(formula.terms)
        while pending:
            source, outer = term = pending.pop(0)
            if source.depth < depth or outer is IDENTITY:
                terms.append(term)
            elif isinstance(source, Linear):
                more, shift = _Sum(source.terms, source.bias).through(outer)
                pending, bias = pending + more, bias + shift
            else:
                assert isinstance(source, Product)
                terms.append(Term(self._scaled_product(source, outer), IDENTITY))
        if bias is NO_BIAS and len(terms) == 1 and terms[0].source.depth == depth:
            return terms[0].source
        return Linear(shape, depth, terms, bias)

    def _scaled_product(self, product: Product, scale: Map) -> Product:
        def waste(side: int) -> tuple[bool, bool, int]:
            # A factor that others read too has to be computed twice, scaled and not.
            factor = product.sources[side]
            return not _can_absorb(factor, scale), not _is_light(factor), self._readers[factor]

        side, sources = min((0, 1), key=waste), list(product.sources)
        scaled = _Sum([Term(sources[side], scale)], NO_BIAS)
        sources[side] = self._linear(product.shape, scaled, product.depth - 1)
        return Product(product.shape, product.depth, sources)


def _added_up(scales: list[Scale]) -> list[Scale]:
    if len(scales) == 1 or scales == [IDENTITY] * 2:  # x + x takes no level, and 2x might
        return scales
    factors = [1.0 if each.factors is None else each.factors for each in scales]
    return [Scale(np.atleast_1d(sum(factors)))]


def _least_depth(formula: _Sum, merge: bool) -> int:
    return max(
        source.depth + (not (outer is IDENTITY or (merge and _can_absorb(source, outer))))
        for source, outer in formula.terms
    )


def _can_absorb(step: Step, outer: Map) -> bool:
    """Whether `outer` of `step` can be had at the depth of `step`."""
    if isinstance(step, Linear) and not outer.is_weighted:
        return all(_can_absorb(source, outer) for source in step.carried)
    if isinstance(step, Product) and isinstance(outer, Scale):
        return any(_can_absorb(factor, outer) for factor in step.sources)
    return False


def _is_light(step: Step) -> bool:
    """Whether it only scales or moves values that have a level to spare."""
    if not isinstance(step, Linear) or step.carried:
        return False
    return not any(term.map.is_weighted for term in step.terms)


def _is_free_to_add_up(formula: _Sum) -> bool:
    """A skip connection, say. Adding first saves applying the next layer to each part."""
    is_sum = len(formula.terms) > 1 and formula.only_scales
    return is_sum and _least_depth(formula, merge=True) == formula.deepest_source


def _is_worth_fusing(outer: Map, inner: _Sum) -> bool:
    maps = [term.map for term in inner.terms]
    if isinstance(outer, Scale) or not (outer.is_weighted and any(x.is_weighted for x in maps)):
        return True
    outline = outer.outline()
    fused = sum(compose(outline, each).links for each in maps)
    return fused <= _FUSED_WORK * (outer.links + sum(each.links for each in maps))


def _factored(formula: _Sum) -> _Sum | None:
    """For s·x + b, the sum x + b/s. None for any other formula, or if s is nearly zero."""
    (source, scale), *others = formula.terms
    if others or not isinstance(scale, Scale):
        return None
    if scale.factors is None:
        return formula
    factors = scale.factors[:, None, None]
    if (np.abs(formula.bias) > _LARGEST_QUOTIENT * np.abs(factors)).any():
        return None
    return _Sum([Term(source, IDENTITY)], formula.bias / np.where(factors == 0, 1, factors))
