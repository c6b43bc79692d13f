"""The functions that set all of `out`, and return it."""

from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, OptionsWithoutOut
from fuseprim._schedule import is_double
from fuseprim._seeds import seeding


def fill(out: ArrayT, value: Array | complex, **options: Unpack[OptionsWithoutOut]) -> ArrayT:
    """Sets all of `out` to a number, or to the one element of an array, and returns it."""
    result: ArrayT = dispatch(_plan_fill, (value,), {**options, "out": out})
    return result


def iota(
    out: ArrayT, axis: int = -1, start: float = 0, step: float = 1, **options: Unpack[OptionsWithoutOut]
) -> ArrayT:
    """Sets `out` to `start + step * i`, where `i` counts along the axis."""
    result: ArrayT = dispatch(_plan_iota, (axis, start, step), {**options, "out": out})
    return result


def uniform(
    out: ArrayT,
    seed: int | Array,
    offset: int | Array = 0,
    *,
    low: float = 0,
    high: float = 1,
    **options: Unpack[OptionsWithoutOut],
) -> ArrayT:
    """Sets `out` to random numbers from `low` up to `high`. Each offset gives other ones."""
    result: ArrayT = dispatch(_plan_uniform, (low, high, seed, offset), {**options, "out": out})
    return result


def normal(
    out: ArrayT,
    seed: int | Array,
    offset: int | Array = 0,
    *,
    mean: float = 0,
    std: float = 1,
    **options: Unpack[OptionsWithoutOut],
) -> ArrayT:
    """Sets `out` to normally distributed random numbers. Each offset gives other ones."""
    result: ArrayT = dispatch(_plan_normal, (mean, std, seed, offset), {**options, "out": out})
    return result


def _plan_fill(call: Call, value: Tensor | complex) -> Problem:
    if isinstance(value, int | float) and is_double(value):
        return partial(PrimitiveDesc.fill, call.engine, value, call.filled(), call.attr)
    src = call.input(Arg.SRC, value) if isinstance(value, Tensor) else call.operand(Arg.SRC, value)
    return partial(PrimitiveDesc.fill_from_memory, call.engine, src, call.filled(), call.attr)


def _plan_iota(call: Call, axis: object, start: object, step: object) -> Problem:
    dst = call.filled()
    numbers = call.number("start", start), call.number("step", step)
    if not all(map(is_double, numbers)):
        call.fail(f"start and step must be exact in f64, got {start} and {step}")
    return partial(PrimitiveDesc.iota, call.engine, call.axes([axis], dst.shape)[0], *numbers, dst, call.attr)


def _random(call: Call, a: float, b: float, seed: object, offset: object) -> Problem:
    drawn = seeding(call, Arg.DST, seed, offset)
    return partial(PrimitiveDesc.random, call.engine, call.name, a, b, *drawn, call.filled(), call.attr)


def _plan_uniform(call: Call, low: object, high: object, seed: object, offset: object) -> Problem:
    return _random(call, call.number("low", low), call.number("high", high), seed, offset)


def _plan_normal(call: Call, mean: object, std: object, seed: object, offset: object) -> Problem:
    return _random(call, call.number("mean", mean), call.number("std", std), seed, offset)
