"""Brings compiled models and operation costs from earlier releases up to today's format.

Release 1 had one large prime for the result, and planned for SEAL's own evaluator. Releases 1 and 2
stored no schedules, so `schedules_of` must go on giving rotations that their keys can make.
"""

from dataclasses import asdict
from typing import Any

from polynas.he.compiler.parameters import Planning

Tree = dict[str, Any]

_PLANNING = {
    "seal": Planning((4, 11, 26), result_primes=1, hoists=False, tolerated_detour=0.015),
    "fast": Planning((5, 15, 26), result_primes=2, hoists=True, tolerated_detour=0.008),
}
_SCALE_BITS_WITHOUT_LEVELS = 45


def upgraded_client_file(tree: Tree) -> Tree:
    tree = {"backbone_sha256": None, "batching": None} | tree
    if "scale_bits" in tree["parameters"]:
        return tree
    parameters, bits = dict(tree["parameters"]), tree["parameters"]["prime_bits"]
    if "free_scale_bits" in parameters:
        parameters |= {"scale_bits": parameters.pop("free_scale_bits"), "result_primes": 2}
    else:  # every level's scale is tied to its prime, as if it had a product
        scale = bits[1] if bits[2:] else _SCALE_BITS_WITHOUT_LEVELS
        parameters |= {"scale_bits": scale, "product_depths": range(len(bits)), "result_primes": 1}
    return {"logit_limit": None} | tree | {"parameters": parameters}


def upgraded_program(header: Tree, result_primes: int) -> Tree:
    planning = _PLANNING["seal" if result_primes == 1 else "fast"]
    return {"planning": asdict(planning), "schedules": None} | header


def upgraded_costs(tree: Tree) -> Tree:
    planning = tree.get("planning") or asdict(_PLANNING[tree.get("backend", "seal")])
    return tree | {"planning": planning}
