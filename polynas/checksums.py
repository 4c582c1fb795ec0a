"""A checksum inside a JSON mapping, over all else in it. It shows damage, not forgery."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

CHECKSUM = "sha256"


def sha256_of(tree: Any) -> str:
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def with_checksum(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {**tree, CHECKSUM: sha256_of(tree)}


def is_intact(tree: Mapping[str, Any]) -> bool:
    """True too if it has no checksum."""
    return CHECKSUM not in tree or tree[CHECKSUM] == sha256_of(without_checksum(tree))


def without_checksum(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in tree.items() if key != CHECKSUM}
