"""Reads and adds the nodes of a traced graph. No question here adds a guard on a symbolic size."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

aten: Any = torch.ops.aten

FLOATS = (torch.float64, torch.float32, torch.bfloat16, torch.float16)
RESHAPES = (aten.view.default, aten._unsafe_view.default)
# With this keyword, a functionalized custom operator writes in place to all but the listed tensors.
CLONED_BASES = "_only_clone_these_bases"
_UNKNOWN_SIZE = 1000
_PLACE_KEYS = ("partitioner_tag", "recompute", "ac_graph_id", "custom")


class Declined(Exception):
    """Leaves a node to PyTorch. The message is the reason."""


def value(node: Node) -> Any:
    """The fake tensor, or tensors, with the strides that eager PyTorch gives."""
    return node.meta["val"] if "val" in node.meta else node.meta.get("example_value")


def is_tensor(argument: object) -> bool:
    return isinstance(argument, Node) and isinstance(value(argument), torch.Tensor)


def is_view(node: Node) -> bool:
    target = node.target
    return isinstance(target, OpOverload) and (target.is_view or target is aten._unsafe_view.default)


def is_draw(target: object) -> bool:
    return isinstance(target, OpOverload) and torch.Tag.nondeterministic_seeded in target.tags


def is_alias(node: Node) -> bool:
    """A view, or one of the several that an operator such as `split` gives."""
    return is_view(node.all_input_nodes[0] if node.target is operator.getitem else node)


def viewed(node: Node) -> Node:
    """The node that this one is a view of, or else itself."""
    while is_alias(node):
        node = node.all_input_nodes[0]
    return node


def written_by(node: Node) -> list[Node]:
    if isinstance(node.target, OpOverload) and node.target._schema.is_mutable:
        return node.all_input_nodes[:1]
    return node.all_input_nodes if CLONED_BASES in node.kwargs else []


def written_in(graph: Graph) -> set[Node]:
    return {viewed(each) for node in graph.nodes for each in written_by(node)}


def has_effect(node: Node) -> bool:
    return node.is_impure() or bool(written_by(node))


def operator_name(node: Node) -> str:
    if isinstance(node.target, OpOverload):
        return str(node.target.overloadpacket)
    return str(node.meta.get("operator") or getattr(node.target, "__name__", node.target))


def same_sizes(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(map(statically_known_true, map(operator.eq, left, right)))


def estimate(size: Any) -> Any:
    """A symbolic number's value in the call that is traced, or a guess if it depends on data."""
    if isinstance(size, int):
        return size
    known = size.node.hint
    if known is None:
        known = size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, _UNKNOWN_SIZE))
    return size.node.pytype(known)


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """A dense tensor's axes from outermost to innermost."""
    keys = [(-estimate(tensor.stride(axis)), estimate(size) == 1) for axis, size in enumerate(tensor.shape)]
    return tuple(sorted(range(tensor.ndim), key=keys.__getitem__))


def moving_strides(tensor: torch.Tensor) -> list[int]:
    """Those of the axes longer than 1, in the call that is traced."""
    return [estimate(tensor.stride(axis)) for axis, size in enumerate(tensor.shape) if estimate(size) > 1]


def is_dense(tensor: torch.Tensor) -> bool:
    sizes, order = list(map(estimate, tensor.shape)), memory_order(tensor)
    wanted = dense_strides(sizes, order)
    return 0 in sizes or moving_strides(tensor) == [
        wanted[axis] for axis, size in enumerate(sizes) if size > 1
    ]


def byte_count(node: Node) -> int:
    """In the call that is traced; 0 for anything but a tensor."""
    return math.prod(map(estimate, value(node).shape)) * value(node).itemsize if is_tensor(node) else 0


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type that arithmetic on such values runs in."""
    if dtype.is_floating_point:
        return dtype if dtype == torch.float64 else torch.float32
    return torch.int64


def dense_strides(shape: Sequence[Any], order: Sequence[int]) -> list[Any]:
    strides, extent = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], extent = extent, extent * shape[axis]
    return strides


def arguments(node: Node) -> list[Any]:
    """Every argument in the order of the operator's schema, with the defaults filled in."""
    if not isinstance(node.target, OpOverload):
        return list(node.args)
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def part(node: Node, index: int) -> Node | None:
    """The node that takes one of several results, if that result is used."""
    return next((user for user in node.users if user.args[1] == index), None)


def needed_part(node: Node, index: int) -> Node:
    """Like `part`, but added to the graph if the result is unused."""
    if existing := part(node, index):
        return existing
    with node.graph.inserting_after(node):
        added = node.graph.call_function(operator.getitem, (node, index))
    added.meta["val"] = value(node)[index]
    return added


def first(node: Node) -> Node:
    """What a view or a write stems from."""
    argument: Any = node.args[0]
    return argument  # type: ignore[no-any-return]


def traced_value(target: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = map_arg((args, kwargs), value)
    with enable_python_dispatcher():
        return target(*args, **kwargs)


def insert_before(place: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    """The new node belongs to the same pass and the same checkpoint as `place`."""
    result = traced_value(target, args, kwargs)
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    node.meta = {key: each for key, each in place.meta.items() if key in _PLACE_KEYS}
    node.meta["example_value" if "example_value" in place.meta else "val"] = result
    return node
