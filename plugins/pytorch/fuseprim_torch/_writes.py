"""Turns functional updates back into writes in place, so that each costs only what it writes.

Tracing spells `x[0].index_put_(i, v)` as `select_scatter(x, index_put(select(x, 0, 0), i, v), 0, 0)`, which
copies all of x, and copies that into x at the graph's end if x is an input. A write needs neither copy if
nothing reads x's old values afterwards.
"""

import operator
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from fuseprim_torch._nodes import (
    CLONED_BASES,
    RESHAPES,
    aten,
    first,
    is_alias,
    is_tensor,
    same_sizes,
    traced_value,
    value,
    viewed,
)
from fuseprim_torch._sizes import QUERIES

# Each with the view that it replaces.
SCATTERS = {
    aten.copy.default: aten.alias.default,
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
    aten.as_strided_scatter.default: aten.as_strided.default,
}
_UPDATE_NAMES = (
    "fill index_add index_copy index_fill index_put index_reduce masked_scatter put scatter scatter_add "
    "scatter_reduce"
)
# Each with its form in place.
UPDATES = {
    getattr(getattr(aten, name), overload): getattr(getattr(aten, f"{name}_"), overload)
    for name in _UPDATE_NAMES.split()
    for overload in getattr(aten, f"{name}_").overloads()
    if overload in getattr(aten, name).overloads()
}
# The functional forms draw into a dense tensor, and so give other values or strides.
DRAWS = {
    aten.normal_functional.default: aten.normal_.default,
    aten.uniform.default: aten.uniform_.default,
    aten.bernoulli.p: aten.bernoulli_.float,
}
UPDATES |= DRAWS

_STRIDE_DEPENDENT = (*RESHAPES, aten.view.dtype, aten.as_strided.default, aten.as_strided_scatter.default)


def restore(graph: Graph) -> None:
    writer = _Writer(graph)
    with enable_python_dispatcher():
        for node in list(graph.nodes):
            if node._erased:
                continue
            if node.target in SCATTERS or node.target in UPDATES:
                writer.update(node)
            elif node.target is auto_functionalized_v2:
                writer.custom_operator(node)


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
        self._final_copies = {first(copy): copy for copy in copies}
        # What the model has written to each input, as opposed to its functional calls of the same operators.
        self._versions = {root: set(history(copy.args[1])) for root, copy in self._final_copies.items()}

    def update(self, node: Node) -> None:
        x, root = first(node), viewed(first(node))
        way = self._plan(node, node, x)
        if not way:
            return
        with self._graph.inserting_before(node):
            rest, keywords = node.args[1:], node.kwargs
            # A copy onto an input is the model's own `copy_`, so eager's check for an overlap applies.
            if not (root.op == "placeholder" and node.target is aten.copy.default):
                rest = map_arg(
                    rest, lambda each: self._add(aten.clone.default, each) if viewed(each) is root else each
                )
            if node.target is aten.copy.default:
                write = self._graph.call_function(aten.copy_.default, (x, *rest), keywords)
            elif node.target in SCATTERS:
                part = self._add(SCATTERS[node.target], x, *rest[1:], **keywords)
                write = self._graph.call_function(aten.copy_.default, (part, rest[0]))
            else:
                write = self._graph.call_function(UPDATES[node.target], (x, *rest), keywords)
        write.meta["val"] = value(first(write))
        self._commit(way, x)

    def custom_operator(self, node: Node) -> None:
        """It copies each tensor that it writes, and gives the copies as its last results."""
        bases: Any = node.kwargs["_all_bases"]
        roots = [viewed(each) for each in _inputs(node)]
        cloned = list(range(len(bases)))
        for result in list(node.users):
            index = _base_index(result)
            if index is None or roots.count(viewed(bases[index])) > 1:
                continue
            if way := self._plan(node, result, bases[index]):
                cloned.remove(index)
                node.update_kwarg(CLONED_BASES, tuple(cloned))
                self._commit(way, bases[index])

    def _plan(self, writer: Node, result: Node, x: Node) -> list[Node] | None:
        """The way from `result` to the updated whole, if `writer` may overwrite `x`."""
        root = viewed(x)
        if not (root in self._final_copies or _is_new(root)):
            return None
        way = _way_up(result, value(x), root)
        if way is None:
            return None
        final_copy = self._final_copies.get(root)
        for alias in aliases(root):
            for reader in alias.users:
                is_harmless = (
                    reader in way or reader is final_copy or is_alias(reader) or reader.target in QUERIES
                )
                if reader > writer and not is_harmless:
                    return None
        if final_copy:
            # The final copy would overwrite an earlier version that is saved for the gradient.
            is_kept = any(user.op == "output" for each in way for at in aliases(each) for user in at.users)
            is_version = not self._versions[root].isdisjoint(way)
            return way if is_version and (final_copy.args[1] in way or not is_kept) else None
        # A reshape may have to copy if the strides are only predicted. Those of an input's clone are known.
        is_known = root.target is aten.clone.default and first(root).op == "placeholder"
        if not is_known and any(each.target in _STRIDE_DEPENDENT for each in (*way, *history(x, until=root))):
            return None
        return way if not result.users or same_place(value(way[-1]), value(root)) else None

    def _add(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta["val"] = traced_value(target, args, kwargs)
        return node

    def _commit(self, way: list[Node], x: Node) -> None:
        root = viewed(x)
        final_copy = self._final_copies.get(root)
        if final_copy and final_copy.args[1] in way:
            final_copy.replace_all_uses_with(root)
            self._graph.erase_node(self._final_copies.pop(root))
        for node in way:
            if node is way[0] or node.target in SCATTERS:
                place = x if node is way[0] else first(node)
                views = [user for user in node.users if is_alias(user)]
                node.replace_all_uses_with(place)
                self._graph.erase_node(node)
                _refresh(views)


def _inputs(node: Node) -> list[Node]:
    """With repetitions."""
    found: list[Node] = []
    map_arg((node.args, node.kwargs), found.append)
    return found


def _base_index(result: Any) -> int | None:
    """Which of a custom operator's written tensors this result is."""
    if result.target is not operator.getitem or result.args[0].target is not auto_functionalized_v2:
        return None
    call, index = result.args
    index -= len(value(call)) - len(call.kwargs["_all_bases"])
    return index if index >= 0 else None


def history(node: Any, until: Node | None = None) -> Iterator[Node]:
    """A write and a view both stem from their first argument."""
    while isinstance(node, Node) and node is not until and node.args:
        yield node
        index = _base_index(node)
        bases: Any = None if index is None else first(node).kwargs["_all_bases"]
        node = node.args[0] if index is None else bases[index]


def _is_new(node: Node) -> bool:
    """Whether it has memory of its own, which no view's schema hides."""
    target = node.target
    if not (isinstance(target, OpOverload) and target.namespace in ("aten", "fuseprim") and is_tensor(node)):
        return False
    return not (target._schema.is_mutable or "unsafe" in target.name() or "zerotensor" in target.name())


def aliases(node: Node) -> Iterator[Node]:
    yield node
    for user in node.users:
        if is_alias(user) and user.args[0] is node:
            yield from aliases(user)


def same_place(left: Tensor, right: Tensor) -> bool:
    if left.dtype != right.dtype or not same_sizes(left.shape, right.shape):
        return False
    moving = [axis for axis, size in enumerate(left.shape) if not statically_known_true(size == 1)]
    return same_sizes(*([x.storage_offset(), *map(x.stride, moving)] for x in (left, right)))


def _way_up(node: Node, place: Tensor, root: Node) -> list[Node] | None:
    """The scatters and inverse views that put `node`, the new values of `place`, into a copy of `root`."""
    for user in node.users:
        if (outer := _outer_place(user, node, place, root)) is None:
            continue
        way = _way_up(user, outer, root)
        # Whatever else reads a part expects a tensor of its own.
        if way and (len(node.users) == 1 or not any(each.target in SCATTERS for each in way)):
            return [node, *way]
    return [node] if same_place(place, value(root)) else None


def _outer_place(user: Any, node: Node, place: Tensor, root: Node) -> Any:
    if user.target in SCATTERS and user.args[1] is node and viewed(user.args[0]) is root:
        bounds = ((), {}) if user.target is aten.copy.default else (user.args[2:], user.kwargs)
        replaced = traced_value(SCATTERS[user.target], (user.args[0], *bounds[0]), bounds[1])
        return value(user.args[0]) if same_place(replaced, place) else None
    if not (is_alias(user) and is_tensor(user) and user.target is not aten.as_strided.default):
        return None
    try:
        return traced_value(user.target, (place, *user.args[1:]), user.kwargs)
    except (RuntimeError, ValueError):  # The strides do not allow this view.
        return None


def _refresh(views: list[Node]) -> None:
    """They now look at the written tensor, whose strides and offset may differ from its copy's."""
    for view in views:
        try:
            view.meta["val"] = traced_value(view.target, view.args, view.kwargs)
        except (RuntimeError, ValueError):
            if view.target not in RESHAPES:
                raise
            view.target = aten.view_copy.default
        _refresh([user for user in view.users if is_alias(user)])
