"""With `dynamic=True`, Dynamo makes a symbol of every float, such as each norm's epsilon.

AOTAutograd traces the whole graph before it finds that most must be constants, and has Dynamo start again.
Those that Dynamo has already fixed are known sooner.
"""

from torch import SymFloat, Tensor
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import TensorifyState
from torch._guards import TracingContext
from torch.fx import Graph, Node
from torch.nn import functional
from torch.utils._sympy.symbol import SymT, symbol_is_type

from fuseprim_torch._formulas.spelling import name_of
from fuseprim_torch._nodes import value


def _leads_to_softmax(node: Node) -> bool:
    while len(node.users) == 1 and name_of(node) != "softmax":
        [node] = node.users
    return name_of(node) == "softmax"


def _is_parameter(user: Node) -> bool:
    """An embedding's norm type is seldom read, so nothing fixes it. A formula's constants must be known."""
    neighbours = {name_of(each) for each in (*user.all_input_nodes, *user.users)}
    if name_of(user) == "add":
        return "mean" in neighbours and not neighbours.isdisjoint(("rsqrt", "sqrt"))
    if name_of(user) in ("mul", "truediv"):
        return "matmul" in neighbours and _leads_to_softmax(user)
    return user.target is functional.embedding


def _must_be_constant(given: Node) -> bool:
    return all(_is_parameter(user) for item in given.users for user in item.users)


def restart_for_constants(captured: Graph) -> None:
    context = TracingContext.try_get()
    if not (context and context.fake_mode and context.fake_mode.shape_env):
        return
    items = (
        getattr(value(node), "item_memo", None)
        for node in captured.find_nodes(op="placeholder")
        if isinstance(value(node), Tensor) and value(node).ndim == 0 and not _must_be_constant(node)
    )
    varying = {item.node.expr for item in items if isinstance(item, SymFloat)}
    fixed = [
        str(symbol)
        for symbol in context.fake_mode.shape_env.backed_var_to_val
        if symbol_is_type(symbol, SymT.FLOAT) and symbol not in varying
    ]
    if not all(map(TensorifyState.should_specialize, fixed)):
        for name in fixed:
            TensorifyState.specialize(name)
        raise TensorifyScalarRestartAnalysis
