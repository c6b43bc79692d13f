"""Chooses what a forward graph saves for its gradient.

A value is recomputed if that is an elementwise step or a norm, fuses into its readers, and saves memory.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Collection, Sequence

import torch
from torch._functorch.partitioners import _has_tag_is_forward, must_recompute
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from fuseprim_torch import _operators, _written_inputs
from fuseprim_torch._nodes import aten, byte_count, first, is_tensor, value
from fuseprim_torch._rules.registry import RULES, VIEWS

_LONGEST_CHAIN = 4


def _is_view(node: Node) -> bool:
    return (first(node) if node.target is operator.getitem else node).target in VIEWS


def _root(node: Node) -> Node:
    while _is_view(node):
        node = first(node)
    return node


def _is_elementwise(node: Node) -> bool:
    if node.target is aten._to_copy.default:
        return bool(value(node).device == value(first(node)).device)
    return (
        isinstance(node.target, OpOverload)
        and node.target in RULES
        and torch.Tag.pointwise in node.target.tags
    )


def _sources(node: Node) -> list[Node] | None:
    """The tensors that a cheap node is computed from."""
    if (
        node.target is operator.getitem
        and node.args[1] == 0
        and first(node).target is _operators.normalization
    ):
        node = first(node)
        if node.args[4] not in ("layer", "rms"):
            return None
    elif not _is_elementwise(node):
        return None
    return [_root(each) for each in node.all_input_nodes if is_tensor(each)]


def worth_saving(
    joint: Graph, offered: Sequence[Node], parameters: Collection[int], output_count: int
) -> list[Node]:
    """`offered` holds what the gradient's own operators read, and the inputs of checkpoints."""
    inputs = joint.find_nodes(op="placeholder")
    written = _written_inputs.of_functional(joint)
    results = tree_leaves(joint.output_node().args)[:output_count]
    # The caller may overwrite these before the backward pass, unless eager would have saved them too.
    exposed = {_root(each) for each in results if isinstance(each, Node)} | set(inputs)
    exposed -= {inputs[at] for at in parameters} - written
    computed = (node for node in joint.nodes if _has_tag_is_forward(node) and not must_recompute(node))
    forward = {*offered, *filter(is_tensor, (*computed, *(x for x in inputs if "tangents" not in x.name)))}

    readers: dict[Node, list[Node]] = defaultdict(list)  # in the backward graph, by the tensor that is viewed
    for node in joint.nodes:
        if (
            node.op == "call_function"
            and not _is_view(node)
            and (must_recompute(node) or not _has_tag_is_forward(node))
        ):
            for each in node.all_input_nodes:
                readers[_root(each)].append(node)

    # Saving a view would hold all of its tensor anyway, and fix that tensor's layout.
    kept = {_root(x) if _root(x) in forward and _root(x) not in written else x for x in offered}

    def cost(node: Node, depth: int) -> float:
        """The further bytes to save, if the backward graph is to have this tensor."""
        if node in kept:
            return 0
        if node in exposed or node not in forward:
            return math.inf
        return 0 if node.op == "placeholder" else min(byte_count(node), cost_of_sources(node, depth - 1))

    def cost_of_sources(node: Node, depth: int) -> float:
        sources = (
            _sources(node) if depth and node.meta.get("recompute") != CheckpointPolicy.MUST_SAVE else None
        )
        if sources is None or not written.isdisjoint(sources):
            return math.inf
        return sum(cost(each, depth) for each in set(sources))

    for node in sorted(forward - exposed, reverse=True):
        fuses = node in kept and all(
            _is_elementwise(x) or x.target is aten.sum.dim_IntList for x in readers.get(node, ())
        )
        if fuses and cost_of_sources(node, _LONGEST_CHAIN) < byte_count(node):
            kept.remove(node)
            for each in _sources(node) or ():
                kept.add(each)
                readers[each].append(node)
    return sorted(kept)
