"""The views that a graph can express. PyTorch makes the others."""

from typing import Any

import torch

from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import (
    RESHAPES,
    Declined,
    aten,
    dense_strides,
    first,
    memory_order,
    same_sizes,
    value,
    viewed,
)
from fuseprim_torch._recipe import Value
from fuseprim_torch._rules.registry import overloads, view
from fuseprim_torch._sizes import Dim, Size, derive


@view(*RESHAPES, *overloads("alias detach unsqueeze squeeze", "default", "dim", "dims"))
def _reshape(b: Builder, x: Value, *_: object) -> Value:
    return b.reshape(x, b.shape)


@view(aten.permute.default)
def _permute(b: Builder, x: Value, axes: list[int]) -> Value:
    return b.permute(x, axes)


@view(aten.t.default, aten.transpose.int)
def _transpose(b: Builder, x: Value, *axes: int) -> Value:
    return b.transpose(x, *axes) if x.ndim > 1 else x


@view(aten.expand.default)
def _expand(b: Builder, x: Value, *_: object) -> Value:
    return b.broadcast(x, b.shape)


def _is_surely_dense(x: torch.Tensor) -> bool:
    moving = [axis for axis, size in enumerate(x.shape) if not same_sizes([size], [1])]
    wanted = dense_strides(x.shape, memory_order(x))
    return same_sizes([x.stride(axis) for axis in moving], [wanted[axis] for axis in moving])


def restrided(b: Builder, x: Value, old: torch.Tensor, new: torch.Tensor) -> Value:
    """The same memory as another dense tensor. Pooling to one value marks its result as channels-last so."""
    places = ([each.numel(), each.storage_offset()] for each in (old, new))
    if not (_is_surely_dense(old) and _is_surely_dense(new) and same_sizes(*places)):
        raise Declined("it addresses memory by strides")
    order, shape = memory_order(new), b.shape_of(new)
    stored = b.reshape(b.permute(x, memory_order(old)), [shape[axis] for axis in order])
    return b.permute(stored, tuple(map(order.index, range(new.ndim))))


@view(aten.as_strided.default)
def _as_strided(b: Builder, x: Value, _: object, __: object, offset: Any) -> Value:
    if offset is not None and viewed(b.node).op == "placeholder":
        raise Declined("nothing guards an input's offset")
    return restrided(b, x, value(first(b.node)), b.fake())


def _bound(index: Any, size: Dim) -> Dim:
    """A slice's bound, which counts from the end if it is negative, as a position from 0 to the size."""
    if isinstance(index, Size):
        is_negative = derive("max", derive("min", index, 0), -1)  # -1 or 0
        return derive("min", derive("max", index - is_negative * size, 0), size)
    return derive("max", size + index, 0) if index < 0 else derive("min", index, size)


def sliced(b: Builder, x: Value, axis: int, start: Any, step: Any, size: Dim) -> Value:
    """The traced size already accounts for the slice's end."""
    if not isinstance(step, int):
        raise Declined("its step is symbolic")
    is_plain = start is None or (isinstance(start, int) and start >= 0)
    return b.slice(x, axis, (start or 0) if is_plain else _bound(start, x.shape[axis]), size, step)


@view(aten.slice.Tensor)
def _slice(b: Builder, x: Value, axis: int, start: Any, _: object, step: Any) -> Value:
    return sliced(b, x, axis, start, step, b.shape[axis])


@view(aten.select.int)
def selected(b: Builder, x: Value, axis: int, index: Dim) -> Value:
    if isinstance(index, Size):
        index = index - derive("max", derive("min", index, 0), -1) * x.shape[axis]
    elif index < 0:
        index = x.shape[axis] + index
    return b.squeeze(b.slice(x, axis, index, 1), axis)


@view(aten.split.Tensor, aten.split_with_sizes.default)
def _split(b: Builder, x: Value, _: object, axis: int) -> list[Value]:
    parts: list[Value] = []
    begin: Dim = 0
    for fake in b.fake():
        parts.append(b.slice(x, axis, begin, b.size(fake.shape[axis])))
        begin = begin + parts[-1].shape[axis]
    return parts


@view(aten.unbind.int)
def _unbind(b: Builder, x: Value, axis: int) -> list[Value]:
    return [selected(b, x, axis, index) for index in range(len(b.fake()))]
