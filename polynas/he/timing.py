"""Seconds for a plan: its operation counts times the measured cost of each operation."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from polynas.errors import InputError, require_known_version
from polynas.files import cache_root, write_text
from polynas.he.compiler.parameters import BackendName
from polynas.he.compiler.plan import Kind, Operation, Plan

_SHIPPED = Path(__file__).with_name("costs")
_FORMAT_VERSION = 1
_CALIBRATIONS = {"seal": "he-operation-costs.json", "fast": "he-operation-costs-fast.json"}


@dataclass(frozen=True)
class OperationCosts:
    backend: BackendName
    machine: str
    # By ring degree and kind: seconds as a polynomial in the primes, the highest power first.
    polynomials: dict[str, dict[Kind, list[float]]]

    def seconds(self, ring_degree: int, operation: Operation) -> float:
        polynomial = self.polynomials[str(ring_degree)].get(operation.kind, [0])
        return float(np.polyval(polynomial, operation.primes))

    def seconds_for(self, plan: Plan) -> float:
        counts = plan.operations().items()
        return round(sum(n * self.seconds(plan.ring_degree, each) for each, n in counts), 4)

    def save(self) -> Path:
        text = json.dumps({"format_version": _FORMAT_VERSION, **vars(self)}, indent=2)
        write_text(file := calibration_file(self.backend), text + "\n")
        _read.cache_clear()
        return file


def calibration_file(backend: BackendName = "fast") -> Path:
    return cache_root() / _CALIBRATIONS[backend]


def operation_costs(backend: BackendName = "fast") -> OperationCosts:
    """This machine's, if it has been calibrated, and else those that come with polynas."""
    own = calibration_file(backend)
    return _read(own if own.is_file() else _SHIPPED / f"{backend}.json", backend)


@functools.cache
def _read(file: Path, backend: BackendName) -> OperationCosts:
    try:
        tree = json.loads(file.read_bytes())
        version, costs = tree["format_version"], (tree["machine"], tree["polynomials"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{file} is damaged. Delete it, or run `polynas he calibrate`.") from None
    require_known_version(version, _FORMAT_VERSION, file)
    return OperationCosts(backend, *costs)
