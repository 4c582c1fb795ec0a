"""`polynas he calibrate`."""

from typing import Annotated, get_args

from typer import Option

from polynas.he.calibration import measure_operations
from polynas.he.compiler.plan import Kind, Operation
from polynas.he.runtime.seal import require_seal
from polynas.output.terminal import Terminal, make_table
from polynas.output.text import compact

_PRIMES_SHOWN = 4


def main(
    rounds: Annotated[int, Option(min=1, help="Timings of each operation.")] = 9,
) -> None:
    """Time the server's operations here, for he_seconds. Run it on a quiet machine."""
    require_seal()
    terminal = Terminal()
    with terminal.status("Timing the operations on one core"):
        costs = measure_operations(rounds)
    kinds = get_args(Kind)
    rows = [
        [
            ring,
            *(compact(1000 * costs.seconds(int(ring), Operation(x, _PRIMES_SHOWN))) for x in kinds),
        ]
        for ring in costs.polynomials
    ]
    terminal.say(f"Milliseconds with {_PRIMES_SHOWN} primes, on {costs.machine}")
    terminal.print(make_table(("ring", *kinds), rows, text=()))
    terminal.say(f"New estimates use {costs.save()}. Delete it to go back to the shipped costs.")
