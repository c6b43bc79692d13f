"""Tensors that come from numbers alone."""

from typing import Any

import torch

from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import Declined, aten, wide
from fuseprim_torch._recipe import Value
from fuseprim_torch._rules.registry import name_of, overloads, rule, write

EMPTY = overloads("empty empty_like empty_strided new_empty new_empty_strided", "default", "memory_format")


def _filled(b: Builder, number: Any) -> Value:
    if b.dtype.itemsize == 1 and b.dtype.is_floating_point and number not in (0, 1):
        raise Declined(f"it converts to {b.dtype}, and the library would saturate")
    if isinstance(number, int | float):
        return b.full(b.shape, number, b.dtype)
    return b.operand(number, b.dtype, is_rounded=True)


# A graph reads nothing that it has not written, so an empty tensor holds zeros.
@rule(*EMPTY, *overloads("zeros zeros_like new_zeros zero ones ones_like new_ones"))
def _zeros_or_ones(b: Builder, *_: object) -> Value:
    return _filled(b, int("ones" in name_of(b)))


@rule(aten.scalar_tensor.default)
def _scalar(b: Builder, number: Any, *_: object) -> Value:
    return _filled(b, number)


@rule(aten.full.default, aten.full_like.default)
def _full(b: Builder, _: object, number: Any, *__: object) -> Value:
    return _filled(b, number)


@rule(aten.new_full.default)
def _new_full(b: Builder, _: object, __: object, number: Any, *___: object) -> Value:
    return _filled(b, number)


@write(aten.fill_.Scalar, aten.fill_.Tensor)
def _fill(b: Builder, x: Value, number: Any) -> None:
    b.assign(x, _filled(b, number))


@rule(aten.arange.default)
def _arange_to(b: Builder, end: Any, *_: object) -> Value:
    return _arange(b, 0, end, 1)


@rule(aten.arange.start)
def _arange_from(b: Builder, start: Any, end: Any, *_: object) -> Value:
    return _arange(b, start, end, 1)


@rule(aten.arange.start_step)
def _arange(b: Builder, start: Any, _: object, step: Any, *__: object) -> Value:
    [size] = b.shape
    if isinstance(start, int) and isinstance(step, int) and max(abs(start), abs(step)) < 2**31:
        return b.iota(size, start, step)
    dtype = torch.float64 if b.dtype.is_floating_point else wide(b.dtype)
    steps = b.binary("mul", b.cast(b.iota(size), dtype), b.operand(step, dtype))
    return b.binary("add", steps, b.operand(start, dtype))
