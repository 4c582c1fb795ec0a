"""Networks that differ only in size can share weights. All else about them is their kind."""

import re
from dataclasses import replace
from typing import Any

from search.space.dimensions import Choice, Point, Range, distinct_dimensions

FAMILIES_THAT_SHARE = ("polynet", "polynext", "monet", "resnet")
_SIZES = (
    *("blocks", "cells", "stacks", "mix_layers"),
    *("widths", "width_scale", "conv_ratio", "mlp_ratio", "expansion"),
    *("ranks", "shrinkage", "block_degree"),
)


def is_size(name: str) -> bool:
    """Of a dimension, such as model.widths.2."""
    section, key, *_ = *re.split("[.#]", name), ""
    return section == "model" and key in _SIZES


def kind_of(point: Point) -> Point:
    return {name: value for name, value in point.items() if not is_size(name)}


def narrowed(node: Any, kind: Point) -> Any:
    """A template in which the dimensions that `kind` names have only its values."""
    if isinstance(node, Range) and node.name in kind:
        return replace(
            node, low=float(kind[node.name]), high=float(kind[node.name]), step=1, log=False
        )
    if isinstance(node, Choice):
        labels = [kind[node.name]] if node.name in kind else node.options
        return replace(node, options={x: narrowed(node.options[x], kind) for x in labels})
    if isinstance(node, dict):
        return {key: narrowed(child, kind) for key, child in node.items()}
    return [narrowed(child, kind) for child in node] if isinstance(node, list) else node


def at_one_size(template: Any) -> Any:
    """Each of its points is another kind."""
    sizes = (each for each in distinct_dimensions(template) if is_size(each.name))
    return narrowed(template, {each.name: each.ends()[0] for each in sizes})
