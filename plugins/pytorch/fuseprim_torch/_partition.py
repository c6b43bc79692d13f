"""Splits a joint graph into its forward and backward graphs, with each random draw where eager makes it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch._functorch import partitioners
from torch._functorch.partitioners import _has_tag_is_forward, default_partition
from torch.fx import Graph, GraphModule, Node

from fuseprim_torch._nodes import (
    arguments,
    aten,
    byte_count,
    first,
    has_effect,
    is_draw,
    needed_part,
    value,
    viewed,
)
from fuseprim_torch._recomputation import worth_saving
from fuseprim_torch._simplification import simplify

_LARGE_WEIGHTS = 64 << 20  # bytes


def partition(joint: GraphModule, *args: Any, **keywords: Any) -> tuple[GraphModule, GraphModule]:
    simplify(joint.graph)
    for node in list(joint.graph.nodes):
        # The partitioner knows an operator with several results, such as dropout, only by their uses.
        if is_draw(node.target) and not node.users and isinstance(value(node), tuple):
            needed_part(node, 0)
    with _saving_less(keywords.get("static_lifetime_input_indices") or ()):
        forward, backward = default_partition(joint, *args, **keywords)
    _shorten_lives(backward.graph)
    _free_weights_early(backward.graph)
    _drop_stray_draws(forward, is_forward=True)
    _drop_stray_draws(backward, is_forward=False)
    return forward, backward


@contextmanager
def _saving_less(parameters: Any) -> Iterator[None]:
    """The backward graph recomputes whatever is not among the saved values that the partitioner hands on."""
    extract = partitioners._extract_fwd_bwd_modules

    def extract_less(joint: GraphModule, saved_values: Any, *args: Any, **keywords: Any) -> Any:
        kept = worth_saving(joint.graph, saved_values, parameters, keywords["num_fwd_outputs"])
        return extract(joint, kept, *args, **keywords)

    partitioners._extract_fwd_bwd_modules = extract_less  # type: ignore[assignment]
    try:
        yield
    finally:
        partitioners._extract_fwd_bwd_modules = extract


def _shorten_lives(backward: Graph) -> None:
    """A value is recomputed just before it is read, and a bias's gradient is summed as soon as it can be."""
    for node in reversed(list(backward.nodes)):
        if node.op == "call_function" and _has_tag_is_forward(node) and node.users and not has_effect(node):
            min(node.users).prepend(node)
    for node in backward.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        if (latest := max(node.all_input_nodes)).op != "placeholder" and latest.next is not node:
            latest.append(node)


def _free_weights_early(backward: Graph) -> None:
    """A large layer's data gradient comes first, which frees its weights before their gradient is made."""
    products = sorted(backward.find_nodes(op="call_function", target=aten.mm.default))
    for of_weights, of_data in itertools.pairwise(products):
        gradient, weights = arguments(of_data)
        is_pair = viewed(gradient) is viewed(first(of_weights)) and viewed(weights).op == "placeholder"
        if is_pair and byte_count(of_weights) > max(byte_count(of_data), _LARGE_WEIGHTS):
            _move_before(of_weights, of_data)


def _move_before(place: Node, node: Node) -> None:
    if node > place:
        for each in node.all_input_nodes:
            _move_before(place, each)
        place.prepend(node)


def _drop_stray_draws(module: GraphModule, is_forward: bool) -> None:
    """The partitioner puts a draw into each graph that has its inputs."""
    module.graph.eliminate_dead_code(lambda node: node.is_impure(_has_tag_is_forward(node) == is_forward))
    module.recompile()
