"""Seconds for a plan: its operation counts times the measured cost of each operation."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polynas.errors import InputError
from polynas.files import cache_root, write_text
from polynas.he.compiler.plan import Kind, Operation, Plan

_SHIPPED = Path(__file__).with_name("operation_costs.json")
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class OperationCosts:
    machine: str
    # By ring degree and kind: seconds as a polynomial in the primes, the highest power first.
    polynomials: dict[str, dict[Kind, list[float]]]

    def seconds(self, ring_degree: int, operation: Operation) -> float:
        polynomial = self.polynomials[str(ring_degree)][operation.kind]
        return float(np.polyval(polynomial, operation.primes))

    def save(self) -> Path:
        text = json.dumps({"format_version": _FORMAT_VERSION, **vars(self)}, indent=2)
        write_text(file := calibration_file(), text + "\n")
        _read.cache_clear()
        return file


def calibration_file() -> Path:
    return cache_root() / "he-operation-costs.json"


def operation_costs() -> OperationCosts:
    """This machine's, if it has been calibrated, and else those that come with polynas."""
    return _read(calibration_file() if calibration_file().is_file() else _SHIPPED)


def estimate_seconds(plan: Plan) -> float:
    costs = operation_costs()
    counts = plan.operations().items()
    return round(sum(n * costs.seconds(plan.ring_degree, each) for each, n in counts), 4)


@functools.cache
def _read(file: Path) -> OperationCosts:
    try:
        tree = json.loads(file.read_bytes())
        return OperationCosts(tree["machine"], tree["polynomials"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{file} is damaged. Delete it, or run `polynas he calibrate`.") from None
