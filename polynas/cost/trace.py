"""Records the operations of one inference as a graph, without doing their arithmetic.

The module runs as ordinary Python on a tensor that has a shape and no values, so loops, lists
and branches on shapes all work; branches on values cannot.
"""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from polynas.cost.spelling import SPELLINGS
from polynas.errors import ConfigError, InputError, cause_of
from polynas.models.norms import IterNorm

_OPERATOR_VARIANTS = {
    **{f"i{name}": name for name in ("add", "sub", "mul", "div", "truediv", "pow")},
    # Only where the order of the operands does not matter to the degree.
    **{f"r{name}": name for name in ("add", "sub", "mul", "matmul")},
}
_KEEPS_SHAPE = frozenset(("batch_norm", "instance_norm", "layer_norm", "relu"))
# Their second argument only lends its shape or its type.
_LIKE_ANOTHER = frozenset(("to", "type_as", "expand_as", "view_as", "reshape_as"))
_OPERAND_KEYWORDS = (("input",), ("other", "mat2", "exponent"))
_BROADCASTS = frozenset(("add", "sub", "mul"))
# The meta kernels of these import torch's compiler, which takes seconds.
_QUICK_ON_ZEROS = _BROADCASTS | {"cat", "mean", "linear", "matmul"}
_MOST_ZEROS = 2**20
_PLAIN_TYPES = frozenset((int, float, bool, str, type(None)))
_MAX_REMEMBERED_RESULTS = 200_000


@dataclass(eq=False)
class Node:
    """An operation on something that depends on the input."""

    op: str
    args: tuple[Any, ...]  # a Node wherever the argument depends on the input
    kwargs: dict[str, Any]
    inputs: list["Node"]
    shape: tuple[int, ...]
    layer: str | None
    func: Callable[..., Any] = torch.clone
    part: int | None = 0  # which of the results; None if it is written to the first argument
    is_in_norm: bool = False

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor:
        """Repeat the operation on real tensors."""
        if self.part is None:
            self.func(written := args[0].clone(), *args[1:], **kwargs)
            return written  # type: ignore[no-any-return]
        result: Tensor = tree_leaves(self.func(*args, **kwargs))[self.part]
        return result


@dataclass
class Graph:
    device: torch.device  # what the input claims, so that constants made for it have values
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    open_layers: list[nn.Module] = field(default_factory=list)
    layer_names: dict[nn.Module, str] = field(default_factory=dict)


class _Placeholder(Tensor):
    graph: Graph
    node: Node

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if spelling := SPELLINGS.get(
            getattr(func, "__name__", "").removeprefix("__").removesuffix("__")
        ):
            with suppress(TypeError):  # arguments that it does not know
                if (result := spelling(*args, **kwargs or {})) is not None:
                    return result
        with torch._C.DisableTorchFunctionSubclass():
            return _record(func, args, kwargs or {})


def trace(
    module: nn.Module, input_shape: Sequence[int], layers: Mapping[str, nn.Module] | None = None
) -> Graph:
    """Trace `module` in eval mode. Each node names which of `layers` it ran in."""
    like = input_like(module)
    graph = Graph(like.device, layer_names={x: name for name, x in (layers or {}).items()})
    norms = (each for each in module.modules() if isinstance(each, IterNorm))
    source = Node("input", (), {}, [], (1, *input_shape), None)
    _refuse_scripts(module)
    try:
        with inference(module), _uncompiled(), _watching({*graph.layer_names, *norms}, graph):
            result = module(_placeholder(graph, source, like.dtype))
    except ConfigError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        shape = "×".join(map(str, input_shape))
        raise InputError(
            f"{type(module).__name__} cannot be traced on a {shape} input: {cause_of(error)}."
        ) from error
    graph.outputs = [each.node for each in tree_leaves(result) if isinstance(each, _Placeholder)]
    return graph


def _refuse_scripts(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        parts = (layer, *vars(layer).values())
        if any(isinstance(x, torch.jit.ScriptModule | torch.jit.ScriptFunction) for x in parts):
            what = f"layer '{name}'" if name else "the network"
            raise InputError(f"{what} is TorchScript, which cannot be traced. Leave out torch.jit.")


def _uncompiled() -> AbstractContextManager[Any]:
    # Nothing is compiled unless the compiler is imported, which takes seconds.
    is_needed = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_needed else nullcontext()


def input_like(module: nn.Module) -> Tensor:
    """A tensor of the type and on the device that the module's input should be."""
    return next((x for x in module.parameters() if x.is_floating_point()), torch.empty(0))


def _placeholder(graph: Graph, node: Node, dtype: torch.dtype) -> _Placeholder:
    tensor = torch.empty(node.shape, dtype=dtype, device="meta").as_subclass(_Placeholder)
    tensor.graph, tensor.node = graph, node
    graph.nodes.append(node)
    return tensor


def _record(func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = getattr(func, "__name__", "")
    if name == "__get__":  # a property: `shape`, or one that gives a tensor, such as `mT`
        name = func.__self__.__name__  # type: ignore[attr-defined]
        if not isinstance(value := func(*args), Tensor):
            return args[0].graph.device if name == "device" else value
    op = _OPERATOR_VARIANTS.get(name.strip("_"), name.strip("_"))
    for position, keywords in enumerate(_OPERAND_KEYWORDS) if kwargs else ():
        if len(args) == position and (given := kwargs.keys() & keywords):
            args += ((kwargs := dict(kwargs)).pop(*given),)
    if op in _LIKE_ANOTHER and isinstance(lender := args[-1], _Placeholder) and len(args) == 2:
        stand_in = torch.zeros((), dtype=lender.dtype, device=lender.graph.device)
        args = (args[0], stand_in.expand(lender.shape))
        if not isinstance(args[0], _Placeholder):
            return func(*args, **kwargs)
    traced: list[_Placeholder] = []

    def to_node(value: Tensor) -> Any:
        if not isinstance(value, _Placeholder):
            return value
        traced.append(value)
        return value.node

    node_args = _map_tensors(to_node, args)
    node_kwargs = kwargs and _map_tensors(to_node, kwargs)
    graph, inputs = traced[0].graph, [each.node for each in traced]
    layer = next(filter(None, map(graph.layer_names.get, reversed(graph.open_layers))), None)
    in_norm = bool(graph.open_layers) and isinstance(graph.open_layers[-1], IterNorm)

    def wrap(result: Tensor, part: int | None) -> _Placeholder:
        node = Node(
            op, node_args, node_kwargs, inputs, tuple(result.shape), layer, func, part, in_norm
        )
        return _placeholder(graph, node, result.dtype)

    writes_in_place = (
        (name.endswith("_") and not name.endswith("__"))
        or name in (f"__i{op}__", "__setitem__")
        or kwargs.get("inplace")
    )
    if writes_in_place and args and isinstance(args[0], _Placeholder):
        args[0].node = wrap(args[0], None).node
        return args[0]
    parts = itertools.count()
    return _map_tensors(lambda x: wrap(x, next(parts)), _result_shapes(op, func, args, kwargs))


_remembered: dict[Any, Any] = {}


def _result_shapes(op: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The result on the meta device. Its kernels are slow Python, so most calls avoid them."""
    if op in _KEEPS_SHAPE and args:
        return args[0]
    if op == "to":  # a placeholder cannot move, so only a change of type counts
        types = [getattr(each, "dtype", each) for each in (*args, *kwargs.values())]
        return _plain_meta(args[0]).to([x for x in types if isinstance(x, torch.dtype)][-1])
    if op in _BROADCASTS and len(args) == 2 and isinstance(args[0], _Placeholder):
        other = tuple(getattr(args[1], "shape", ()))
        if other in (args[0].shape, (), (1,)):
            return args[0]
    key = (func, repr(_map_tensors(lambda each: (*each.shape, each.dtype), (args, kwargs))))
    if key not in _remembered:
        if len(_remembered) > _MAX_REMEMBERED_RESULTS:
            _remembered.clear()
        sizes = (each.numel() for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor))
        is_quick = op in _QUICK_ON_ZEROS and sum(sizes) <= _MOST_ZEROS
        args, kwargs = _map_tensors(_zeros if is_quick else _plain_meta, (args, kwargs))
        _remembered[key] = _map_tensors(_plain_meta, func(*args, **kwargs))
    return _remembered[key]


def _zeros(tensor: Tensor) -> Tensor:
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")


def _plain_meta(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    # Most values are plain, and `isinstance` with a tensor class is slow.
    if type(value) in _PLAIN_TYPES:
        return value
    if type(value) is tuple:
        return tuple([x if type(x) in _PLAIN_TYPES else _map_tensors(change, x) for x in value])
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: _map_tensors(change, each) for key, each in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return type(value)([_map_tensors(change, each) for each in value])
    return value


@contextmanager
def inference(module: nn.Module) -> Iterator[None]:
    training = [each for each in module.modules() if each.training]
    for each in training:
        each.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for each in training:
            each.training = True


@contextmanager
def _watching(layers: set[nn.Module], graph: Graph) -> Iterator[None]:
    def enter(layer: nn.Module, *_: Any) -> None:
        graph.open_layers.append(layer)

    def leave(*_: Any) -> None:
        graph.open_layers.pop()

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(enter))
            hooks.enter_context(layer.register_forward_hook(leave))
        yield
