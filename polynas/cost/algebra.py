"""What each traced operation means for the polynomial's degree."""

from polynas.cost.trace import Graph, Node


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


WEIGHTED = _names("conv1d conv2d conv3d linear")
TRANSPOSED = _names("conv_transpose1d conv_transpose2d conv_transpose3d")
PRODUCTS = WEIGHTED | TRANSPOSED | _names("mul multiply matmul mm bmm einsum bilinear")
_DIVISIONS = _names("div divide truediv true_divide")
_AFFINE = _names("""
    input add sub subtract neg sum mean batch_norm dropout dropout1d dropout2d dropout3d
    avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    cat concat concatenate stack split chunk unbind getitem setitem narrow select pad roll flip
    view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as repeat
    permute transpose movedim t T mT unfold pixel_shuffle pixel_unshuffle channel_shuffle
    negative pos cumsum masked_fill alpha_dropout interpolate repeat_interleave tile
    swapaxes swapdims index_select tensor_split
    to type_as float double contiguous clone detach
""")
_CONSTANTS = _names("ones_like zeros_like full_like new_ones new_zeros new_full")
# The paper gives R-PolyNets a degree in spite of these, but they cannot run encrypted.
_DEGREE_PRESERVING = _names("""
    instance_norm group_norm layer_norm max_pool1d max_pool2d max_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d
""")
WITHOUT_MATRICES = _AFFINE | _DIVISIONS | _DEGREE_PRESERVING | _names("mul multiply pow")


def degree_of(graph: Graph) -> int | None:
    """The degree of the output in the input, or None if it is no polynomial."""
    degrees = _degrees(graph, _DEGREE_PRESERVING)
    outputs = [degree for node in graph.outputs if (degree := degrees[node]) is not None]
    return max(outputs, default=0) if len(outputs) == len(graph.outputs) else None


def first_non_polynomial(graph: Graph) -> Node | None:
    """The earliest operation on a way to the output that does more than add and multiply."""
    degrees = _degrees(graph, preserving=frozenset())
    found, tainted = None, graph.outputs
    while tainted := [node for node in tainted if degrees[node] is None]:
        found, tainted = tainted[0], tainted[0].inputs
    return found


def _degrees(graph: Graph, preserving: frozenset[str]) -> dict[Node, int | None]:
    degrees: dict[Node, int | None] = {}
    for node in graph.nodes:
        known = [degree for each in node.inputs if (degree := degrees[each]) is not None]
        if node.op in _CONSTANTS:
            degrees[node] = 0
        elif len(known) < len(node.inputs):
            degrees[node] = None
        else:
            degrees[node] = max(known) if node.op in preserving else _degree(node, known)
    return degrees


def _degree(node: Node, inputs: list[int]) -> int | None:
    if node.op == "batch_norm" and node.kwargs.get("training"):
        return None  # without running statistics it divides by those of its input
    if node.op in _AFFINE or (node.op == "addmm" and len(inputs) == 1):
        return max(inputs, default=1)
    if node.op in PRODUCTS:
        return sum(inputs)
    if node.op == "square":
        return 2 * inputs[0]
    if len(inputs) == 1 and len(node.args) == 2 and isinstance(node.args[0], Node):
        operand = node.args[1]
        if node.op in _DIVISIONS:
            return inputs[0]
        if node.op == "pow" and isinstance(operand, int | float) and operand % 1 == 0 <= operand:
            return int(operand) * inputs[0]
    return None
