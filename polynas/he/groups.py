"""Inputs and results in groups, each of which has ciphertexts of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polynas.container import Container
from polynas.errors import InputError
from polynas.he.compiler.packing import Layout
from polynas.he.interface import Interface

_GROUPS_A_REQUEST = 4  # at most, so that no client keeps the others waiting for long
FEWEST_TO_SHARE = 8  # an input that overflows takes its group with it, which fewer are not worth


class Group(NamedTuple):
    inputs: int
    blobs: list[bytes]


def sizes_for(count: int, interface: Interface) -> list[int]:
    """Of the groups in which that many inputs are quickest."""
    if (batching := interface.batching) is None or count < FEWEST_TO_SHARE:
        return [1] * count
    full, rest = divmod(count, batching.lanes)
    return [batching.lanes] * full + ([rest] if rest >= batching.fewest else [1] * rest)


def groups_a_request(interface: Interface) -> int:
    return _GROUPS_A_REQUEST if interface.batching else 1


def layouts_for(inputs: int, interface: Interface) -> tuple[Layout, Layout]:
    """Of each input of a group, and of each result."""
    if inputs > 1 and interface.batching is not None:
        return interface.batching.input, interface.batching.output
    return interface.input.layout, interface.output.layout


def joined(kind: str, header: dict[str, Any], groups: Sequence[Group]) -> bytes:
    sizes = [each.inputs for each in groups]
    header = header | ({"groups": sizes} if max(sizes) > 1 else {})
    return Container.of_blobs(kind, header, [x for each in groups for x in each.blobs]).to_bytes()


def groups_in(container: Container, interface: Interface, name: str) -> list[Group]:
    def ciphertexts(inputs: int) -> int:
        return layouts_for(inputs, interface)[container.kind == "encrypted result"].ciphertexts

    blobs, most = container.blobs, interface.batching.lanes if interface.batching else 1
    sizes = container.header.get("groups", [1] * (len(blobs) // ciphertexts(1)))
    is_sound = isinstance(sizes, list) and all(type(x) is int and 0 < x <= most for x in sizes)
    if not (blobs and is_sound and sum(map(ciphertexts, sizes)) == len(blobs)):
        raise InputError(f"{name} does not hold whole inputs.")
    unread = iter(blobs)
    return [Group(size, [next(unread) for _ in range(ciphertexts(size))]) for size in sizes]
