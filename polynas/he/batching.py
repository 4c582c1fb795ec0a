"""Chooses how many inputs share their ciphertexts, when many come at once."""

import math

from polynas.he.compiler.circuit import Step
from polynas.he.compiler.plan import Plan
from polynas.he.timing import shipped_costs

_LANES = (2, 4, 8, 16, 32, 64)
_MOST_BYTES = 8 * 2**30  # of encoded weights, which grow about as the lanes do
_LEAST_GAIN = 1.25  # over the best with fewer lanes


def batch_plan(steps: list[Step], single: Plan) -> tuple[Plan, int] | None:
    """With the fewest inputs for which it is quicker than `single`. None if it never pays."""
    costs, best = shipped_costs(), single  # not this machine's, or its programs would differ

    def seconds(plan: Plan) -> float:
        return max(costs.seconds_for(plan), 1e-4)

    for lanes in _LANES if single.plaintext_bytes < _MOST_BYTES else ():
        plan = Plan.of(steps, single.ring_degree, lanes=lanes)
        if plan.plaintext_bytes > _MOST_BYTES:
            break
        if _LEAST_GAIN * seconds(plan) / lanes < seconds(best) / best.lanes:
            best = plan
    return None if best is single else (best, max(math.ceil(seconds(best) / seconds(single)), 2))
