"""Rotary embeddings. A half of x is known by where it lies in memory, however the model takes it."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from fuseprim_torch._formulas.spelling import (
    CASTS,
    RESHAPES,
    VIEWS,
    composite,
    is_last_axis,
    name_of,
    named,
    operands,
    replace,
    span,
)
from fuseprim_torch._nodes import (
    FLOATS,
    aten,
    first,
    insert_before,
    is_tensor,
    memory_order,
    same_sizes,
    value,
)
from fuseprim_torch._references import in_order, rotated

JOINS = {"cat": False, "concat": False, "stack": True}  # whether the pairs are interleaved


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, dtype: torch.dtype, order: Any) -> Tensor:
    return in_order(rotated(x, cos, sin, interleaved), dtype, tuple(order))


ROTATION = composite(
    "rotation", "Tensor x, Tensor cos, Tensor sin, bool interleaved, ScalarType dtype, int[] order", _rotate
)


def _viewed_tensors(node: Any) -> Iterator[Node]:
    while name_of(node) in VIEWS and isinstance(node.args[0], Node):
        node = first(node)
        if is_tensor(node):
            yield node


def _lies_at(part: Tensor, x: Tensor, size: Any, step: int, start: Any) -> bool:
    """Whether it is `x[..., start::step]`, of that size."""
    if part.untyped_storage()._cdata != x.untyped_storage()._cdata or part.dtype != x.dtype or not x.ndim:
        return False
    if not same_sizes(part.shape, (*x.shape[:-1], size)):
        return False
    moving = [axis for axis, each in enumerate(part.shape) if not same_sizes([each], [1])]
    wanted = [x.stride(axis) * (step if axis == x.ndim - 1 else 1) for axis in moving]
    offset = x.storage_offset() + start * x.stride(-1)
    return same_sizes([part.storage_offset(), *map(part.stride, moving)], [offset, *wanted])


def _are_halves(low: Any, high: Any, x: Node, interleaved: bool) -> bool:
    size = value(x).shape[-1] if value(x).ndim else 1
    if not (isinstance(size, int) and size % 2 == 0 and is_tensor(low) and is_tensor(high)):
        return False
    parts = zip((low, high), (0, 1 if interleaved else size // 2), strict=True)
    return all(
        x in _viewed_tensors(part) and _lies_at(value(part), value(x), size // 2, 1 + interleaved, start)
        for part, start in parts
    )


def _joined(node: Any) -> tuple[Any, Any] | None:
    """The two tensors that it joins along the last axis."""
    if name_of(node) not in JOINS:
        return None
    given = named(node, "tensors", "dim")
    is_pair = (
        given.keys() == {"tensors", "dim"}
        and isinstance(given["tensors"], list | tuple)
        and len(given["tensors"]) == 2
    )
    return tuple(given["tensors"]) if is_pair and is_last_axis(given["dim"], node) else None


def _factors(node: Any) -> list[tuple[Node, Node]]:
    """Those of a product of two tensors, in both orders."""
    given = operands(node, "mul") or ()
    return list(itertools.permutations(given, 2)) if len(given) == 2 and all(map(is_tensor, given)) else []


def _is_table(node: Node) -> bool:
    return value(node).dtype in FLOATS and value(node).ndim > 0 and not value(node).requires_grad


def _keeps_the_last_axis(node: Node) -> bool:
    """Whether its last axis is that of its first argument, element by element."""
    if not (node.args and is_tensor(node.args[0]) and value(first(node)).ndim):
        return False
    name, made, given = name_of(node), value(node), value(first(node))
    if not same_sizes(made.shape[-1:], given.shape[-1:]):
        return False
    if name in ("mul", "truediv", "div"):
        return not any(map(is_tensor, node.args[1:])) and not node.kwargs
    if name in VIEWS:
        is_view = made.untyped_storage()._cdata == given.untyped_storage()._cdata
        is_whole = same_sizes([made.storage_offset()], [given.storage_offset()])
        return (
            is_view
            and is_whole
            and same_sizes([made.stride(-1)], [given.stride(-1)])
            and name not in ("transpose", "permute")
        )
    return name in CASTS | {"cos", "sin", "contiguous"}


def _has_equal_pairs(table: Node, interleaved: bool) -> bool:
    """Whether both elements of each pair are equal, because the model has doubled a shorter table."""
    while is_tensor(table) and not value(table).is_inference() and value(table)._version == 0:
        if interleaved and name_of(table) == "repeat_interleave":
            given = named(table, "input", "repeats", "dim")
            return given.get("repeats") == 2 and is_last_axis(given.get("dim"), table)
        if not interleaved and name_of(table) != "stack" and (parts := _joined(table)):
            return parts[0] is parts[1]
        if not _keeps_the_last_axis(table):
            break
        table = first(table)
    return False


def _turned(node: Node, x: Node) -> bool | None:
    """If it is x with each pair (a, b) as (-b, a): whether the pairs are interleaved."""
    if not same_sizes(value(node).shape, value(x).shape):
        return None
    join = first(node) if name_of(node) in RESHAPES else node
    parts = _joined(join)
    negated = parts and operands(parts[0], "neg")
    if parts and negated and _are_halves(parts[1], negated[0], x, JOINS[name_of(join)]):
        return JOINS[name_of(join)]
    return None


def match_sum(root: Node) -> None:
    """`x * cos + turned(x) * sin`, with tables as wide as x."""
    terms = operands(root, "add") or ()
    for plain, other in itertools.permutations(terms, 2) if len(terms) == 2 else ():
        for (x, cos), (turned, sin) in itertools.product(_factors(plain), _factors(other)):
            interleaved = _turned(turned, x)
            if interleaved is None or not same_sizes(value(root).shape, value(x).shape):
                continue
            tables, size = (cos, sin), value(x).shape[-1]
            are_tables = all(
                _is_table(each) and same_sizes(value(each).shape[-1:], [size]) for each in tables
            )
            if are_tables and all(_has_equal_pairs(each, interleaved) for each in tables):
                if nodes := span(root, (x, *tables)):
                    bounds = (0, size, 2) if interleaved else (0, size // 2)
                    halves = [insert_before(root, aten.slice.Tensor, each, -1, *bounds) for each in tables]
                    replace(
                        nodes, ROTATION, x, *halves, interleaved, value(root).dtype, memory_order(value(root))
                    )
                return


def _is_same(one: Node, other: Node) -> bool:
    """The same node, or the same view of one."""
    if one is other:
        return True
    x = value(other)
    have_a_base = not {one, *_viewed_tensors(one)}.isdisjoint((other, *_viewed_tensors(other)))
    return have_a_base and x.ndim > 0 and _lies_at(value(one), x, x.shape[-1], 1, 0)


def match_join(root: Node) -> None:
    """`a * cos - b * sin` joined with `b * cos + a * sin`, where a and b are the halves of x."""
    parts, interleaved = _joined(root), JOINS[name_of(root)]
    difference, total = (operands(parts[0], "sub"), operands(parts[1], "add")) if parts else (None, None)
    if not (parts and difference and total and len(difference) == len(total) == 2):
        return
    sums = [
        each for pair in itertools.permutations(total) for each in itertools.product(*map(_factors, pair))
    ]
    for (a, cos), (b, sin) in itertools.product(*map(_factors, difference)):
        if not any(all(map(_is_same, (*one, *other), (b, cos, a, sin))) for one, other in sums):
            continue
        x = next((each for each in _viewed_tensors(a) if _are_halves(a, b, each, interleaved)), None)
        if not (
            x and _is_table(cos) and _is_table(sin) and same_sizes(value(parts[0]).shape, value(a).shape)
        ):
            continue
        bases = [each for table in (cos, sin) for each in (table, *_viewed_tensors(table))]
        if value(root).is_contiguous() and (nodes := span(root, (x, *bases))):
            given = x, cos, sin, interleaved, value(root).dtype, tuple(range(value(x).ndim))
            if interleaved:
                replace(nodes, torch.unflatten, insert_before(root, ROTATION, *given), -1, (-1, 2))
            else:
                replace(nodes, ROTATION, *given)
        return
