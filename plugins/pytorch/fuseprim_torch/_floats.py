"""With `dynamic=True`, Dynamo makes a symbol of every float, such as each norm's epsilon.

AOTAutograd traces the whole graph before it finds that most must be constants, and has Dynamo start again.
Those that Dynamo has already fixed are known sooner.
"""

from torch import SymFloat
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import TensorifyState
from torch._guards import TracingContext
from torch.fx import Graph, Node
from torch.nn import functional
from torch.utils._sympy.symbol import SymT, symbol_is_type

from fuseprim_torch._nodes import value


def _is_norm_type(given: Node) -> bool:
    """An embedding's is seldom read, so nothing fixes it."""
    return all(user.target is functional.embedding for item in given.users for user in item.users)


def restart_for_constants(captured: Graph) -> None:
    context = TracingContext.try_get()
    if not (context and context.fake_mode and context.fake_mode.shape_env):
        return
    items = (
        getattr(value(node), "item_memo", None)
        for node in captured.find_nodes(op="placeholder")
        if not _is_norm_type(node)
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
