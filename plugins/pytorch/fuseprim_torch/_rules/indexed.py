"""Gathers, scatters, top-k and sorting."""

from typing import Any

import torch

from fuseprim_torch._builder import Builder, element_count
from fuseprim_torch._nodes import Declined, aten
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import RULES, name_of, rule, write
from fuseprim_torch._sizes import Dim, Size

# A histogram compares each value with each bin.
_MAX_BINS = 1024


def _check_rank(x: Value) -> None:
    if x.ndim == 0:
        raise Declined("its input has no dimensions")


def _unsigned(b: Builder, indices: Value, table: Value, axis: int) -> Value:
    """Most of PyTorch's operators refuse a negative index, so it must be out of the library's range too."""
    _check_rank(table)
    return b.select(b.binary("lt", indices, 0), b.binary("sub", indices, table.shape[axis]), indices)


@rule(aten.embedding.default, function="gather")
def _embedding(b: Builder, table: Value, indices: Value, *_: object) -> Value:
    return b.compute(b.result(), "gather", "slices", 0, table, _unsigned(b, indices, table, 0))


@rule(aten.embedding_dense_backward.default, function="gather_backward")
def _embedding_backward(
    b: Builder, gradient: Value, indices: Value, _: object, padding: Dim, scales: bool
) -> Value:
    if scales or isinstance(padding, Size):
        raise Declined("it scales by frequency, or its padding index is symbolic")
    params = Params("GatherParams", {"padding_index": max(padding, 0), "has_padding_index": padding >= 0})
    return b.compute(b.result(), "gather_backward", "slices", 0, params, indices, gradient)


@rule(aten.index_select.default, function="gather")
def _index_select(b: Builder, x: Value, axis: int, indices: Value) -> Value:
    indices = _unsigned(b, b.reshape(indices, indices.shape or (1,)), x, axis)
    return b.compute(b.result(), "gather", "slices", axis, x, indices)


def _cropped(b: Builder, x: Value, indices: Value, skipped: int | None = None) -> Value:
    """PyTorch's indices of elements may be shorter than the tensor, and never broadcast."""
    if x.ndim != indices.ndim or x.ndim == 0:
        raise Declined("a tensor has no dimensions")
    for axis, size in enumerate(indices.shape):
        if skipped is None or axis != skipped % x.ndim:
            x = b.slice(x, axis, 0, size)
    return x


@rule(aten.gather.default, function="gather_along")
def _gather(b: Builder, x: Value, axis: int, indices: Value, _: bool) -> Value:
    table = _cropped(b, x, indices, axis)
    return b.compute(b.result(), "gather", "elements", axis, table, _unsigned(b, indices, x, axis))


def _as_one_axis(b: Builder, x: Value, given: list[Value | None]) -> tuple[Value, int, Value]:
    """NumPy's advanced indexing as a selection of slices: the table, its axis and the indices."""
    indices = {axis: each for axis, each in enumerate(given) if each}
    if any(each.dtype in (torch.bool, torch.uint8) for each in indices.values()):
        raise Declined("a mask selects its elements")
    axes = list(indices)
    if len(axes) == 1:
        return x, axes[0], indices[axes[0]]
    sizes = [x.shape[axis] for axis in axes]
    flat, is_valid = b.full((), 0, torch.int64), b.full((), 1, torch.bool)
    for index, size in zip(indices.values(), sizes, strict=True):
        index = b.select(b.binary("lt", index, 0), b.binary("add", index, size), index)
        is_inside = b.binary("logical_and", b.binary("ge", index, 0), b.binary("lt", index, size))
        is_valid = b.binary("logical_and", is_valid, is_inside)
        flat = b.binary("add", b.binary("mul", flat, size), index)
    place = axes[0]
    if axes != list(range(place, place + len(axes))):
        x, place = b.permute(x, [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]), 0
    table = b.reshape(x, (*x.shape[:place], element_count(sizes), *x.shape[place + len(axes) :]))
    return table, place, b.select(is_valid, flat, element_count(sizes))


@rule(aten.index.Tensor, aten._unsafe_index.Tensor, function="gather")
def _index(b: Builder, x: Value, given: list[Value | None]) -> Value:
    table, axis, indices = _as_one_axis(b, x, given)
    return b.compute(b.result(), "gather", "slices", axis, table, indices)


def _scatter(b: Builder, adds: bool, indexing: str, axis: int, new: Value, indices: Value, x: Value) -> None:
    if adds and not (x.dtype.is_floating_point or x.dtype == torch.int64):
        raise Declined(f"its sums of {x.dtype} may wrap")
    b.emit("scatter", "add" if adds else "assign", indexing, axis, new, indices, x)


@write(aten.index_put_.default, function="scatter")
def _index_put(b: Builder, x: Value, given: list[Value | None], new: Any, adds: bool) -> None:
    mask, new = given[-1], b.operand(new, x.dtype, is_rounded=True)
    if mask and mask.dtype == torch.bool and not (any(given[:-1]) or adds or new.ndim):
        mask = b.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim - len(given) + 1))
        b.assign(x, b.select(mask, new, x))
        return
    table, axis, indices = _as_one_axis(b, x, given)
    _scatter(b, adds, "slices", axis, new, indices, table)


RULES[aten._unsafe_index_put.default] = RULES[aten.index_put.default]


@write(aten.index_copy_.default, aten.index_add_.default, function="scatter")
def _index_copy(b: Builder, x: Value, axis: int, indices: Value, new: Value, alpha: Any = 1) -> None:
    if alpha != 1:
        new = b.binary("mul", new, b.operand(alpha, x.dtype))
    indices = _unsigned(b, b.reshape(indices, indices.shape or (1,)), x, axis)
    _scatter(b, "add" in name_of(b), "slices", axis, new, indices, x)


@write(aten.index_fill_.int_Scalar, aten.index_fill_.int_Tensor, function="scatter")
def _index_fill(b: Builder, x: Value, axis: int, indices: Value, number: Any) -> None:
    _check_rank(x)
    _scatter(b, False, "slices", axis, b.operand(number, x.dtype, is_rounded=True), indices, x)


@write(aten.scatter_.src, aten.scatter_.value, aten.scatter_add_.default, function="scatter_along")
def _scatter_elements(b: Builder, x: Value, axis: int, indices: Value, new: Any) -> None:
    new = _cropped(b, new, indices) if isinstance(new, Value) else b.operand(new, x.dtype, is_rounded=True)
    table = _cropped(b, x, indices, axis)
    _scatter(b, "add" in name_of(b), "elements", axis, new, _unsigned(b, indices, x, axis), table)


@rule(aten.topk.default, function="top_k")
def _top_k(b: Builder, x: Value, _: object, axis: int, largest: bool, is_sorted: bool = True) -> list[Any]:
    _check_rank(x)
    results = [b.result(0), b.result_if_used(1)]
    b.emit("top_k", axis, Params("TopKParams", {"smallest": not largest}), x, *results)
    return results


@rule(aten.sort.default, aten.sort.stable, function="top_k")
def _sort(b: Builder, x: Value, *options: Any) -> list[Any]:
    axis, descending = options[-2:]
    return _top_k(b, x, None, axis, descending)


@rule(aten.histc.default, function="reduce")
def _histogram(b: Builder, x: Value, bins: int, low: Any, high: Any) -> Value:
    if not (
        isinstance(low, int | float) and isinstance(high, int | float) and low < high and bins <= _MAX_BINS
    ):
        raise Declined(f"its range depends on its values, or it has more than {_MAX_BINS} bins")
    if x.dtype.is_floating_point and x.dtype.itemsize == 2:
        raise Declined("PyTorch's kernels differ in how they round its 16-bit steps")
    x = b.reshape(x, [element_count(x.shape)])
    low, high = (b.operand(each, x.dtype) for each in (low, high))
    scaled, width = b.binary("mul", b.binary("sub", x, low), bins), b.binary("sub", high, low)
    if x.dtype.is_floating_point:
        place = b.unary("floor", b.binary("div", scaled, width))
    else:
        place = b.binary("floor_div", scaled, width)
    is_inside = b.binary("logical_and", b.binary("ge", x, low), b.binary("le", x, high))
    place = b.cast(b.select(is_inside, b.binary("min", place, bins - 1), -1), torch.int64)
    return b.reduce("sum", b.binary("eq", place, b.unsqueeze(b.iota(bins), 1)), [1], False)
