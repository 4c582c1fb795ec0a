"""Seconds for a plan: its operation counts times the measured cost of each operation."""

import functools
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polynas.errors import InputError, require_known_version
from polynas.files import cache_root, write_text
from polynas.he.compiler.parameters import PLANNING, Planning
from polynas.he.compiler.plan import Kind, Operation, Plan
from polynas.he.upgrades import upgraded_costs

_SHIPPED = Path(__file__).with_name("costs")
_FORMAT_VERSION = 2


@dataclass(frozen=True)
class OperationCosts:
    machine: str
    # By ring degree and kind: seconds as a polynomial in the primes, the highest power first.
    polynomials: dict[str, dict[Kind, list[float]]]
    planning: Planning = PLANNING

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "OperationCosts":
        planning = Planning.from_tree(upgraded_costs(tree)["planning"])
        return cls(tree["machine"], tree["polynomials"], planning)

    def seconds(self, ring_degree: int, operation: Operation) -> float:
        polynomial = self.polynomials[str(ring_degree)].get(operation.kind, [0])
        return float(np.polyval(polynomial, operation.primes))

    def seconds_for(self, plan: Plan) -> float:
        counts = plan.operations().items()
        return round(sum(n * self.seconds(plan.ring_degree, each) for each, n in counts), 4)

    def save(self) -> Path:
        text = json.dumps({"format_version": _FORMAT_VERSION, **asdict(self)}, indent=2)
        write_text(file := calibration_file(), text + "\n")
        _read.cache_clear()
        return file


def calibration_file() -> Path:
    return cache_root() / "he-operation-costs-fast.json"


def operation_costs() -> OperationCosts:
    """This machine's, if it has been calibrated, and else those that come with polynas."""
    return _read(own) if (own := calibration_file()).is_file() else shipped_costs()


def shipped_costs() -> OperationCosts:
    return _read(_SHIPPED / "fast.json")


def seal_costs() -> OperationCosts:
    """Of SEAL's own evaluator, on primes that are too large for the vector kernels."""
    own = cache_root() / "he-operation-costs.json"
    return _read(own if own.is_file() else _SHIPPED / "seal.json")


@functools.cache
def _read(file: Path) -> OperationCosts:
    try:
        tree = json.loads(file.read_bytes())
        version, costs = tree["format_version"], OperationCosts.from_tree(tree)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged. Delete it, or run `polynas he calibrate`.") from None
    require_known_version(version, _FORMAT_VERSION, file)
    return costs
