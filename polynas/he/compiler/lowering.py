"""Turns a traced graph into a circuit, or says which layer stands in the way."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from polynas.cost.algebra import PRODUCTS, first_non_polynomial
from polynas.cost.trace import Graph, Node
from polynas.errors import InputError
from polynas.he.compiler.circuit import Step
from polynas.he.compiler.merging import Builder
from polynas.he.compiler.operands import Arithmetic, Operand
from polynas.he.compiler.operations import RULES, as_matrices
from polynas.he.compiler.views import TooIrregularError, image_shape

_TIMES = ("mul", "multiply")
_IN_A_CONFIG = " In a config, `he: true` does that before training."
_SWAPS = {
    "relu": "Use a polynomial such as ax² + bx + c." + _IN_A_CONFIG,
    "max_pool": "Use average pooling." + _IN_A_CONFIG,
    "instance_norm": "Use BatchNorm." + _IN_A_CONFIG,
    "batch_norm": "Let it keep running statistics.",
    "norm": "Use BatchNorm.",
    "softmax": "Return the logits, and apply it after decrypting.",
    "div": "Divide by constants only.",
}
_ANY_SWAP = "Write it with + and *; for an activation, use ax² + bx + c."


class UnencryptableError(InputError):
    """The network does something that CKKS cannot."""


def lower(graph: Graph, *, weightless: bool, merge: bool = True) -> Step:
    """The step that gives the graph's output. A weightless circuit is only good for costing."""
    if (obstacle := first_non_polynomial(graph)) is not None:
        swap = next((text for name, text in _SWAPS.items() if name in obstacle.op), _ANY_SWAP)
        raise _refusal(obstacle, f"it is not a known sum or product. {swap}")
    if not graph.outputs:
        raise UnencryptableError(
            "the network's output does not come from its input. To fill a new tensor, make it with "
            "x.new_zeros."
        )
    if len(graph.outputs) != 1:
        raise UnencryptableError(f"the network must return one tensor, not {len(graph.outputs)}.")
    return _Lowering(graph, weightless=weightless, merge=merge).run()


class _Lowering:
    def __init__(self, graph: Graph, *, weightless: bool, merge: bool) -> None:
        self._graph = graph
        source = graph.nodes[0]
        builder = Builder(image_shape(source.shape), merge=merge)
        self._do = Arithmetic(builder, weightless=weightless)
        self._results: dict[Node, Operand | Tensor] = {source: Operand(builder.input, source.shape)}
        self._unmultiplied: dict[Node, list[Operand]] = {}
        self._readers: dict[Node, list[Node | None]] = defaultdict(list)
        self._readers[graph.outputs[0]].append(None)
        for node in reversed(graph.nodes):
            for each in node.inputs if node in self._readers else ():
                self._readers[each].append(node)

    def run(self) -> Step:
        [output] = self._graph.outputs
        node = output
        try:
            for node in self._graph.nodes[1:]:
                if node in self._readers:
                    self._visit(node)
            if not isinstance(result := self._results[output], Operand):
                raise UnencryptableError("the network's output does not depend on its input.")
            # The client can reshape it, but only a map can reorder it.
            value = result.value if result.order is None else self._do.upright(result)
            return self._do.builder.compute(value)
        except TooIrregularError as error:
            raise _refusal(node, str(error)) from None

    def _visit(self, node: Node) -> None:
        encrypted = [x for x in node.inputs if not isinstance(self._results.get(x), Tensor)]
        needs_only_a_shape = node.op.endswith("_like") or node.op.startswith("new_")
        if not encrypted or needs_only_a_shape or (node.op == "pow" and node.args[1] == 0):
            self._results[node] = self._constant(node)
        elif len(encrypted) == 2 and node.op in _TIMES:
            self._multiply(node)
        else:
            args, kwargs = _replaced((node.args, node.kwargs), self._results)
            rule = RULES.get(node.op)
            result = rule(self._do, node, *args, **kwargs) if rule else None
            if result is None and len(encrypted) > 1 and node.op in PRODUCTS:
                raise _refusal(node, "two of its arguments are encrypted. Write it with * and sum.")
            self._results[node] = result or as_matrices(self._do, node, *args, **kwargs)

    def _multiply(self, node: Node) -> None:
        """Collect the factors of a·b·c, so that the builder can choose their order."""
        factors: list[Any] = []
        for each in node.inputs:
            factors += self._unmultiplied.pop(each, []) or [self._results[each]]
        reader, *others = self._readers[node]
        if reader is not None and not others and self._is_encrypted_product(reader):
            self._unmultiplied[node] = factors
        else:
            self._results[node] = self._do.times(factors, node.shape)

    def _is_encrypted_product(self, node: Node) -> bool:
        # A factor that is not lowered yet may turn out to be a constant.
        known = [self._results.get(each) for each in node.inputs]
        return node.op in _TIMES and any(isinstance(each, Operand) for each in known)

    def _constant(self, node: Node) -> Tensor:
        if self._do.weightless:
            return torch.ones(node.shape, device=self._graph.device)
        stand_ins = {
            each: known if isinstance(known := self._results[each], Tensor) else _zeros(each)
            for each in node.inputs
        }
        return node.call(*_replaced((node.args, node.kwargs), stand_ins))


def _zeros(node: Node) -> Tensor:
    return torch.zeros(node.shape, dtype=torch.float64)


def _replaced(argument: Any, results: dict[Node, Any]) -> Any:
    if isinstance(argument, Node):
        return results[argument]
    if isinstance(argument, dict):
        return {key: _replaced(each, results) for key, each in argument.items()}
    if type(argument) in (list, tuple):
        return type(argument)([_replaced(each, results) for each in argument])
    return argument


def _refusal(node: Node, reason: str) -> UnencryptableError:
    place = f"layer '{node.layer}'" if node.layer else "the network's forward"
    return UnencryptableError(f"{node.op} in {place} cannot be encrypted: {reason}")
