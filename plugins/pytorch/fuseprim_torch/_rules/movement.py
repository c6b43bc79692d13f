"""Copies, and the operators that only move values."""

from typing import Any

import torch

from fuseprim_torch._builder import Builder, element_count
from fuseprim_torch._nodes import Declined, arguments, aten, first, traced_value
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import name_of, overloads, rule, write
from fuseprim_torch._rules.views import restrided, selected, sliced
from fuseprim_torch._sizes import Dim


@rule(aten.clone.default, aten.lift_fresh_copy.default, aten.view_copy.default)
def _clone(b: Builder, x: Value, *_: object) -> Value:
    return b.reshape(x, b.shape)


@rule(aten._to_copy.default, torch.ops.prims.convert_element_type.default)
def _cast(b: Builder, x: Value, *_: object) -> Value:
    source = first(b.node)
    if b.dtype.is_floating_point and source.target is aten.clamp.default:
        bounds = arguments(source)[1:]
        if all(isinstance(each, int | float) and abs(each) <= torch.finfo(b.dtype).max for each in bounds):
            return b.cast(x, b.dtype)  # Nothing can saturate, even in f8.
    return b.convert(x, b.dtype)


@write(aten.copy_.default)
def _copy(b: Builder, target: Value, x: Value, _: bool) -> None:
    b.assign(target, x)


@rule(aten.cat.default, function="concat")
def _concatenate(b: Builder, parts: list[Value], axis: int) -> Value:
    # An empty vector joins tensors of any rank.
    converted = [b.convert(each, b.dtype) for each in parts if each.ndim == b.fake().ndim]
    return b.compute(b.result(), "concat", axis, converted)


@rule(aten.stack.default, function="concat")
def _stack(b: Builder, parts: list[Value], axis: int) -> Value:
    return _concatenate(b, [b.unsqueeze(each, axis) for each in parts], axis)


@rule(aten.roll.default, function="pad")
def _roll(b: Builder, x: Value, shifts: list[Dim], axes: list[int]) -> Value:
    """Padding that wraps around, with as much cropped at the other end."""
    if 0 in x.shape:
        return x
    if not (axes and x.ndim):
        x, axes = b.reshape(x, [element_count(x.shape)]), [0]
    begin: list[Any] = [0] * x.ndim
    for shift, axis in zip(shifts, axes, strict=True):
        begin[axis] += shift
    if not all(isinstance(each, int) for each in begin):
        raise Declined("its shift changes between calls")
    begin = [
        each % size if isinstance(size, int) else each for each, size in zip(begin, x.shape, strict=True)
    ]
    rolled = b.compute(
        b.tensor(x.shape, x.dtype), "pad", "wrap", 0.0, Params("PadParams", {"begin": begin}), x
    )
    return b.reshape(rolled, b.shape)


@rule(aten.flip.default)
def _flip(b: Builder, x: Value, axes: list[int]) -> Value:
    for axis in axes if x.ndim else ():
        x = b.slice(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@rule(aten.repeat.default)
def _repeat(b: Builder, x: Value, counts: list[Dim]) -> Value:
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = [(count, size) for count, size in zip(counts, sizes, strict=True)]
    spaced = b.reshape(x, [each for count, size in pairs for each in ((size,) if count == 1 else (1, size))])
    spread = [each for count, size in pairs for each in ((size,) if count == 1 else (count, size))]
    return b.reshape(b.copy(b.broadcast(spaced, spread)), b.shape)


def _pad(b: Builder, x: Value, alg: str, number: Any, begin: list[Any]) -> Value:
    if not (all(isinstance(each, int) for each in begin) and isinstance(number, int | float)):
        raise Declined("its padding changes between calls")
    if b.shape == x.shape and not any(begin):
        return x
    return b.compute(b.result(), "pad", alg, float(number), Params("PadParams", {"begin": begin}), x)


def _padding_in_front(x: Value, widths: list[Any]) -> list[Any]:
    return [0] * (x.ndim - len(widths) // 2) + list(widths[::2])[::-1]


@rule(aten.constant_pad_nd.default, function="pad")
def _pad_constant(b: Builder, x: Value, widths: list[Any], number: Any) -> Value:
    if not x.dtype.is_floating_point and isinstance(number, int | float):
        if not abs(number) <= 2**53 or (x.dtype == torch.uint8 and number < 0):
            raise Declined(f"the constant {number} is too large")
        number = bool(number) if x.dtype == torch.bool else int(number)
    return _pad(b, x, "constant", number, _padding_in_front(x, widths))


_EDGE_PADS = [f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)]


@rule(*overloads(" ".join(_EDGE_PADS)), function="pad")
def _pad_from_edges(b: Builder, x: Value, widths: list[Any]) -> Value:
    return _pad(b, x, "reflect" if "reflection" in name_of(b) else "edge", 0, _padding_in_front(x, widths))


@rule(aten.slice_scatter.default)
def _slice_scatter(b: Builder, x: Value, new: Value, axis: int, start: Any, _: object, step: Any) -> Value:
    result = b.copy(x)
    b.assign(sliced(b, result, axis, start, step, new.shape[axis]), new)
    return result


@rule(aten.select_scatter.default)
def _select_scatter(b: Builder, x: Value, new: Value, axis: int, index: Dim) -> Value:
    result = b.copy(x)
    b.assign(selected(b, result, axis, index), new)
    return result


@rule(aten.as_strided_scatter.default)
def _strided_scatter(b: Builder, _: object, new: Value, *__: object) -> Value:
    whole, _, *window = arguments(b.node)
    return restrided(b, new, traced_value(aten.as_strided.default, (whole, *window), {}), b.fake())


@rule(aten.slice_backward.default, function="pad")
def _slice_backward(
    b: Builder, gradient: Value, _: object, axis: int, start: Any, end: Any, step: Any
) -> Value:
    if step == 1 and isinstance(start, int) and 0 <= start < 2**31 and gradient.shape[axis] != 0:
        begin = [start * (at == axis % gradient.ndim) for at in range(gradient.ndim)]
        return _pad(b, gradient, "constant", 0, begin)
    return _slice_scatter(b, b.full(b.shape, 0, b.dtype), gradient, axis, start, end, step)


@rule(aten.select_backward.default, function="pad")
def _select_backward(b: Builder, gradient: Value, _: object, axis: int, index: Dim) -> Value:
    return _select_scatter(b, b.full(b.shape, 0, b.dtype), gradient, axis, index)
