"""Reads and rewrites the nodes of Dynamo's graph, where one operation has many spellings."""

from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Node

from fuseprim_torch._nodes import FLOATS, is_tensor, value

ARITHMETIC = {"add", "sub", "mul", "truediv", "div", "pow", "square"}
CASTS = {"float", "half", "bfloat16", "to", "type_as", "type"}
RESHAPES = {"view", "reshape", "flatten", "unflatten", "view_as", "reshape_as"}
VIEWS = RESHAPES | {"getitem", "chunk", "split", "unbind", "narrow", "select"}
VIEWS |= {"unsqueeze", "expand", "transpose", "permute"}
# These may give their input itself without having written it, and those write without giving it.
_MAY_DO_NOTHING = CASTS | VIEWS | {"contiguous"}
_SILENT_WRITERS = ("batch_norm", "instance_norm", "embedding", "rrelu", "dropout", "_amp_", "_fused_")
_STANDARD_MODULES = (
    "torch",
    "torch.functional",
    "torch.nn.functional",
    "torch._C._nn",
    "_operator",
    "builtins",
)

library = torch.library.Library("fuseprim", "FRAGMENT")


def composite(name: str, arguments: str, function: Any) -> Any:
    """An operator for a recognized formula. `function` serves wherever the captured graph itself runs."""
    library.define(f"{name}({arguments}) -> Tensor")
    library.impl(name, function, "CompositeImplicitAutograd")
    return getattr(torch.ops.fuseprim, name).default


def name_of(node: object) -> str:
    """The same for a method, an operator and a function of `torch`."""
    if not isinstance(node, Node) or value(node) is None:
        return ""
    if node.op == "call_method":
        return str(node.target)
    module = getattr(node.target, "__module__", None)
    is_standard = node.op == "call_function" and module in _STANDARD_MODULES
    return getattr(node.target, "__name__", "") if is_standard else ""


def is_plain(node: Any) -> bool:
    return is_tensor(node) and bool(node.args) and not node.kwargs and value(node).dtype in FLOATS


def operands(node: Any, *names: str) -> tuple[Any, ...] | None:
    """Those of plain arithmetic of one of these names."""
    return tuple(node.args) if name_of(node) in names and is_plain(node) else None


def named(node: Node, *names: str) -> dict[str, Any]:
    return dict(zip(names, node.args, strict=False)) | node.kwargs


def is_last_axis(axis: object, node: Node) -> bool:
    return isinstance(axis, int) and axis in (-1, value(node).ndim - 1)


def _is_harmless(node: Node) -> bool:
    """Whether it neither writes in place nor switches a mode."""
    name = name_of(node)
    if (
        not name
        or name.endswith("_")
        or "out" in node.kwargs
        or any(each in name for each in _SILENT_WRITERS)
    ):
        return False
    gives_an_input = is_tensor(node) and any(value(each) is value(node) for each in node.all_input_nodes)
    return node.op.startswith("call") and (name in _MAY_DO_NOTHING or not gives_an_input)


def span(root: Node, inputs: Collection[Any], allowed: Collection[Node] = ()) -> list[Node] | None:
    """The nodes that compute `root` from the inputs, last first.

    None unless they see the same values wherever they run: nothing among them may write or switch a mode.
    """
    found, pending, node = [], {root}, root
    while pending:
        if node not in allowed and not _is_harmless(node):
            return None
        if node in pending:
            found.append(node)
            pending |= {each for each in node.all_input_nodes if each not in inputs and _has_tensors(each)}
            pending.remove(node)
        node = node.prev
    return found


def _has_tensors(node: Node) -> bool:
    given = value(node)
    return isinstance(given[0] if isinstance(given, list | tuple) and given else given, torch.Tensor)


def replace(nodes: list[Node], function: Any, *args: Any, **kwargs: Any) -> None:
    """Makes the first node of a span this call, and erases those that are then unused."""
    root = nodes[0]
    root.op, root.target, root.args, root.kwargs = "call_function", function, args, kwargs
    for node in nodes[1:]:
        if not node.users:
            node.graph.erase_node(node)
