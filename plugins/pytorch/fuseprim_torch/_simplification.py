"""Undoes what PyTorch spells out for its own kernels: copies of heads, widened inputs and flat batches.

These passes take functional graphs, in which only the last nodes write, to inputs.
"""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from fuseprim_torch import _operators, _references, _written_inputs
from fuseprim_torch._nodes import (
    FLOATS,
    RESHAPES,
    arguments,
    aten,
    first,
    has_effect,
    insert_before,
    is_tensor,
    operator_name,
    part,
    same_sizes,
    value,
    viewed,
)
from fuseprim_torch._rules.registry import VIEWS

_COPIES = (aten.clone.default, aten.alias.default, aten.detach.default)
# They widen their first input as they read it, and the type of their results does not follow it.
_NORMS = (_operators.normalization, _operators.normalization_backward)
_LOSSES = (_operators.cross_entropy, _operators.cross_entropy_backward)


def simplify(graph: Graph) -> None:
    """An inference graph, or a joint one, so that less is saved for its gradient."""
    share_parts(graph)
    _draw_seeds_at_once(graph)
    _share_casts(graph)
    written = _written_inputs.of_functional(graph)
    # A gradient must not come to read what the caller may overwrite. Logits are too large to spare them that.
    is_joint = any(node.meta.get("partitioner_tag") == "is_backward" for node in graph.nodes)
    exposed = {*graph.find_nodes(op="placeholder"), *map(viewed, graph.output_node().all_input_nodes)}
    changing = {_NORMS: written | exposed if is_joint else written, _LOSSES: written}
    for node in list(graph.nodes):
        if node.target in (_operators.attention, _operators.attention_backward):
            _group_heads(node)
        for readers, avoided in changing.items():
            if node.target in readers and (narrow := _before_widening(first(node), node, avoided)):
                node.update_arg(0, narrow)
    graph.eliminate_dead_code(has_effect)


def share_parts(graph: Graph) -> None:
    """Leaves one node for each of an operator's several results."""
    known: dict[tuple[Any, ...], Node] = {}
    for node in graph.find_nodes(op="call_function", target=operator.getitem):
        if isinstance(node.args[1], int) and known.setdefault(node.args, node) is not node:
            _replace(node, known[node.args])


def _replace(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


def _draw_seeds_at_once(graph: Graph) -> None:
    """One launch then serves each pass. Its result is saved, so a checkpoint recomputes the same masks."""
    groups = defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=_operators.seed):
        groups[node.meta.get("partitioner_tag") == "is_backward", value(node).device].append(node)
    for (_, device), nodes in groups.items():
        with value(nodes[0]).fake_mode:
            seeds = insert_before(nodes[0], aten.randint.default, 2**63 - 1, [len(nodes)], device=device)
        if "recompute" in seeds.meta:
            seeds.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        for index, node in enumerate(nodes):
            _replace(node, insert_before(node, aten.select.int, seeds, 0, index))


def _share_casts(graph: Graph) -> None:
    """Autocast converts a tensor once for each product that reads it, and each copy would be saved."""
    results = {viewed(each) for each in graph.output_node().all_input_nodes}
    known: dict[tuple[Any, ...], Node] = {}
    for node in graph.find_nodes(op="call_function", target=aten._to_copy.default):
        if node not in results and node.kwargs.keys() == {"dtype"}:
            place = (node.meta.get(key) for key in ("partitioner_tag", "recompute", "ac_graph_id"))
            if (same := known.setdefault((first(node), node.kwargs["dtype"], *place), node)) is not node:
                _replace(node, same)


def _is_cast(node: Node) -> bool:
    return node.target is aten._to_copy.default and value(node).device == value(first(node)).device


def _before_widening(node: Node, reader: Node, avoided: set[Node]) -> Node | None:
    """The same view of the 16-bit tensor that `node` holds as f32."""
    if _is_cast(node):
        is_widened = value(node).dtype == torch.float32 and value(first(node)).dtype in FLOATS[2:]
        return first(node) if is_widened and viewed(first(node)) not in avoided else None
    if not (
        node.target in VIEWS
        and is_tensor(node)
        and (narrow := _before_widening(first(node), reader, avoided))
    ):
        return None
    if node.target in RESHAPES and not value(narrow).is_contiguous():
        return None
    return insert_before(reader, node.target, narrow, *node.args[1:], **node.kwargs)


def _before_repeating(x: Node) -> tuple[Node, list[torch.dtype]] | None:
    """The [B, heads, repeats, S, D] that `x` is a flat copy of, and the casts that follow that."""
    casts = []
    while _is_cast(x) or x.target in _COPIES:
        casts += [value(x).dtype] if _is_cast(x) else []
        x = first(x)
    if x.target not in RESHAPES:
        return None
    spread = first(first(x)) if first(x).target is aten.clone.default else first(x)
    if not (spread.target is aten.expand.default and value(spread).ndim == 5):
        return None
    batch, _, _, *rest = value(spread).shape
    is_repeated = isinstance(stride := value(spread).stride(2), int) and stride == 0
    are_heads_merged = same_sizes((batch, *rest), (value(x).shape[0], *value(x).shape[2:]))
    return (spread, casts[::-1]) if is_repeated and are_heads_merged else None


def _sum_over_repeats(gradient: Node, spread: Node) -> Node | None:
    """The node that adds up each head's gradients, if nothing else reads them."""
    while len(gradient.users) == 1:
        [gradient] = gradient.users
        if gradient.target is aten.sum.dim_IntList:
            is_spread = same_sizes(value(first(gradient)).shape, value(spread).shape)
            return gradient if is_spread and arguments(gradient)[1:3] == [[2], True] else None
        if not (_is_cast(gradient) or gradient.target in (*RESHAPES, aten.clone.default)):
            break
    return None


def _group_heads(node: Node) -> None:
    """Attention reads a key's head for several of the query's, and sums their gradients itself."""
    keys, values = (_before_repeating(each) for each in arguments(node)[1:3])
    if not (keys and values and same_sizes(value(keys[0]).shape[:3], value(values[0]).shape[:3])):
        return
    gradients = [part(node, 1), part(node, 2)] if node.target is _operators.attention_backward else []
    sums: dict[Node, Any] = {
        each: _sum_over_repeats(each, spread)
        for each, (spread, _) in zip(gradients, (keys, values), strict=False)
        if each
    }
    if not all(sums.values()):
        return
    for position, (spread, casts) in enumerate((keys, values), 1):
        node.update_arg(position, _single_heads(spread, casts, node))
    if not gradients:
        return
    node.meta["val"] = [
        value(node)[0],
        *(torch.empty_like(value(each)) for each in arguments(node)[1:3]),
        *value(node)[3:],
    ]
    for gradient, total in sums.items():
        gradient.meta["val"] = value(node)[gradient.args[1]]
        options = {"dtype": value(total).dtype, "memory_format": torch.contiguous_format}
        total.target, total.kwargs = aten._to_copy.default, options
        total.args = (insert_before(total, aten.unsqueeze.default, gradient, 2),)


def _single_heads(spread: Node, casts: list[torch.dtype], reader: Node) -> Node:
    """Both passes get the same node."""
    key = f"single heads {casts}"
    if key not in spread.meta:
        x = insert_before(reader, aten.select.int, spread, 2, 0)
        for dtype in casts:
            x = insert_before(reader, aten._to_copy.default, x, dtype=dtype)
        spread.meta[key] = x
    heads: Node = spread.meta[key]
    return heads


def unflatten_products(graph: Graph) -> None:
    """PyTorch flattens the batch axes around a product, by a copy if need be. fuseprim need not."""
    for node in list(graph.nodes):
        if node.target in RESHAPES:
            _unflatten_product(node)


def _before_flattening(factor: Node, batch: Any, kept: int) -> Node | None:
    """The tensor with these leading sizes that `factor` is a flat view of."""
    wanted = (*batch, *value(factor).shape[-kept:])
    while factor.target in RESHAPES:
        factor = first(factor)
        if same_sizes(value(factor).shape, wanted):
            return first(factor) if kept == 2 and factor.target is aten.clone.default else factor
    return None


def _unflatten_product(view: Node) -> None:
    product = first(view)
    if (
        product.target not in (aten.mm.default, aten.addmm.default, aten.bmm.default)
        or len(product.users) > 1
    ):
        return
    factors, bias = arguments(product), None
    if product.target is aten.addmm.default:
        bias, *factors, beta, alpha = factors
        if alpha != 1 or beta != 1 or value(bias).ndim > 1:
            return
    kept = value(product).ndim - 1
    shape = value(view).shape
    if value(view).dtype not in FLOATS or not same_sizes(shape[-kept:], value(product).shape[1:]):
        return
    a = _before_flattening(factors[0], shape[:-kept], kept)
    b = _before_flattening(factors[1], shape[:-kept], kept) if kept == 2 else factors[1]
    if a and b:
        view.target, view.args = _references.product, (a, b, bias)
        view.meta["operator"] = operator_name(product)
        product.prepend(view)
