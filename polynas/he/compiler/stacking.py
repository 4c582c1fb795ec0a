"""Computes both factors of a product in one linear step, one above the other.

They then share their input's rotations. If each fills at most half a ciphertext, they share
every plaintext too, which halves the work.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from polynas.he.compiler.circuit import Linear, Product, Step, Term, steps_to
from polynas.he.compiler.maps import Stencil, channel_window, compose
from polynas.he.compiler.packing import Layout


def stack_factors(steps: list[Step], layouts: dict[Step, Layout]) -> list[Step]:
    """Rewrites the steps, and adds the new ones' layouts."""
    readers: dict[Step, list[Step]] = defaultdict(list)
    for step in steps:
        for source in dict.fromkeys(step.sources):
            readers[source].append(step)
    for product in (each for each in steps if isinstance(each, Product)):
        left, right = product.sources
        if not (isinstance(left, Linear) and isinstance(right, Linear)) or left is right:
            continue
        others = [x for x in dict.fromkeys(readers[left] + readers[right]) if x is not product]
        # Cutting a factor out again takes a mask, and so a level to spare.
        can_be_cut_out = all(isinstance(x, Linear) and x.depth > left.depth for x in others)
        start = _start_of_second_half(layouts[product])
        if not (can_be_cut_out and start and _share_an_input(left, right)):
            continue
        stacked = _stacked(left, right, start)
        layouts[stacked] = replace(layouts[product], shape=stacked.shape)
        product.sources = [stacked]
        for reader in others:
            assert isinstance(reader, Linear)
            reader.terms = [_cut(term, stacked, {left: 0, right: start}) for term in reader.terms]
    return steps_to(steps[-1])


def _start_of_second_half(layout: Layout) -> int | None:
    """The channel that would sit just past the tensor, if there is one."""
    span = layout.ciphertexts * layout.period
    enough = 2 * max(layout.shape[0], 16) + layout.gaps[0] * layout.gaps[1]
    enough += layout.period * layout.gaps[0] * layout.gaps[1] // (layout.plane[0] * layout.plane[1])
    [found] = np.nonzero(layout.channel_offsets(np.arange(enough)) == span)
    return int(found[0]) if len(found) else None


def _share_an_input(left: Linear, right: Linear) -> bool:
    first, second = ({x.source for x in each.terms if x.map.is_weighted} for each in (left, right))
    return bool(first & second) and not left.carried and not right.carried


def _stacked(left: Linear, right: Linear, start: int) -> Linear:
    channels = start + right.shape[0]
    terms, bias = [], np.zeros((1, 1, 1))
    for half, offset in ((left, 0), (right, start)):
        place = channel_window(channels, half.shape, -offset, weightless=_is_weightless(half))
        terms += [Term(source, compose(place, inner)) for source, inner in half.terms]
        bias = bias + place(half.bias)
    return Linear((channels, *left.shape[1:]), left.depth, terms, bias)


def _cut(term: Term, stacked: Linear, starts: dict[Step, int]) -> Term:
    if term.source not in starts:
        return term
    channels, start = term.source.shape[0], starts[term.source]
    half = channel_window(channels, stacked.shape, start, weightless=_is_weightless(stacked))
    return Term(stacked, compose(term.map, half))


def _is_weightless(step: Linear) -> bool:
    return any(isinstance(term.map, Stencil) and term.map.kernel is None for term in step.terms)
