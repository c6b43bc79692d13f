"""Turns `relu_`, `+=` and the like into their functional forms."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from fuseprim_torch._nodes import RESHAPES, Declined, moving_strides, traced_value, value
from fuseprim_torch._rules.registry import RULES, functional


def check(target: Any) -> None:
    """Raises `Declined` for an operator whose writes `remove` does not know."""
    # Batch norms update their running statistics without saying so.
    is_opaque = torch.Tag.maybe_aliasing_or_mutating in target.tags or "batch_norm" in target.name()
    if is_opaque or (
        target._schema.is_mutable and (target.namespace != "aten" or functional(target) not in RULES)
    ):
        raise Declined(f"{target} writes in place")


def remove(graph: Graph) -> None:
    """Raises `Declined` if another view can see a write."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        if not (isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable):
            continue
        written: Any = node.args[0]
        for user in [each for each in written.users if position[each] > position[node]]:
            user.replace_input_with(written, node)
        node.target = functional(node.target)
        if not _is_only_view(written):
            raise Declined("it writes to an input, or to a tensor with other views")
        own, result = value(node), traced_value(node.target, node.args, node.kwargs)
        if (own.dtype, own.shape, moving_strides(own)) != (
            result.dtype,
            result.shape,
            moving_strides(result),
        ):
            raise Declined("the functional form of a write gives another type or other strides")


def _is_only_view(x: Node) -> bool:
    """The operators that have rules give new tensors, and keep no views of their inputs."""
    if any(user.target not in RULES for user in x.users):
        return False
    while x.target in RESHAPES and len(x.all_input_nodes[0].users) == 1:
        x = x.all_input_nodes[0]
    return (x.all_input_nodes[0] if x.target is operator.getitem else x).target in RULES
