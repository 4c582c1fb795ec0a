"""Says why a user's network cannot run encrypted in spite of the swaps, and what to cut."""

from polynas.config.families import InputShape, ModelConfig
from polynas.cost.trace import trace
from polynas.cost.weightless import build_weightless
from polynas.he.compiler.lowering import UnencryptableError, lower
from polynas.he.compiler.parameters import MAX_DEPTH
from polynas.models.custom import SWAPS
from polynas.models.swapped import Swapped

_GOLDEN = 0.618  # its multiples are spread evenly, however many there are


def count_activations(model: ModelConfig, shape: InputShape, classes: int) -> int:
    """That `he_activations` chooses for. 0 unless it is a user's network with the swaps."""
    if not model.swaps:
        return 0
    network = build_weightless(model, shape, classes)
    assert isinstance(network, Swapped)
    return network.activations


def require_swaps_suffice(model: ModelConfig, shape: InputShape, classes: int) -> None:
    if not model.swaps:
        return
    count = max(count_activations(model, shape, classes), 1)
    kinds = (model.swaps * count)[:count]

    def without(places: list[int]) -> list[str]:
        return ["none" if place in places else kind for place, kind in enumerate(kinds)]

    def depth(places: list[int]) -> int:
        network = build_weightless(model.changed(**{SWAPS: without(places)}), shape, classes)
        layers = {name.removeprefix("original."): x for name, x in network.named_modules()}
        return lower(trace(network, shape, layers), weightless=True).depth

    if (needed := depth([])) <= MAX_DEPTH:
        return
    problem = f"the network is too deep to run: it needs {needed} levels, and SEAL has {MAX_DEPTH}"
    kept = [place for place, kind in enumerate(kinds) if kind == "poly"]
    if (least := depth(kept)) >= MAX_DEPTH:
        raise UnencryptableError(
            f"{problem}. Its layers alone take {least}, so remove some of its blocks."
        )
    # First those between two layers that can then merge.
    order = sorted(kept, key=lambda place: (depth([place]), place * _GOLDEN % 1))
    cut = next(order[:n] for n in range(len(order) + 1) if depth(order[:n]) <= MAX_DEPTH)
    raise UnencryptableError(
        f"{problem}. It fits without {len(cut)} more of its {count} activations: "
        f"--set 'model.{SWAPS}=[{','.join(without(cut))}]'"
    )
