"""A checksum inside a JSON mapping, over all else in it. It shows damage, not forgery."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

SEAL = "sha256"


def sha256_of(tree: Any) -> str:
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def sealed(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {**tree, SEAL: sha256_of(tree)}


def is_intact(tree: Any) -> bool:
    if not isinstance(tree, dict):
        return False
    return tree.get(SEAL) == sha256_of({key: x for key, x in tree.items() if key != SEAL})
