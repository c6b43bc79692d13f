"""The seed and the offset of random numbers, each given as an int or in an array."""

import math
from functools import partial

from fuseprim._arguments import Arguments
from fuseprim._core import Arg, RuntimeInt, Tensor

_WORD = 1 << 64


def _as_s64(name: str, value: int) -> int:
    if not -_WORD // 2 <= value < _WORD:
        raise ValueError(f"{name} is {value}, which does not fit in 64 bits")
    return value - _WORD if value >= _WORD // 2 else value


def _given(call: Arguments, name: str, arg: int, value: object) -> int:
    """What is known now. An array on the device, or a RuntimeInt, becomes an argument instead."""
    as_s64 = partial(_as_s64, f"{call.name}: {name}")
    if isinstance(value, RuntimeInt):
        call.parameters[arg] = call.schedule.runtime_int(value, as_s64)
        return 0
    if isinstance(value, Tensor):
        if value.desc.dtype not in ("s64", "s32") or math.prod(value.desc.shape) != 1:
            call.fail(f"{name} must hold one s64 or s32, got {value.desc.dtype} {list(value.desc.shape)}")
        if not value.by_value:
            call.parameters[arg] = call.schedule.row_major(call.read(value), "s64")
            return 0
        value = value.array.item()
    if not isinstance(value, int):
        call.fail(f"{name} must be an int or an array, got {type(value).__name__}", TypeError)
    return as_s64(value)


def seeding(call: Arguments, arg: int, seed: object, offset: object) -> tuple[int, int, str]:
    """The seed, the offset, and which of them come at run time."""
    known = _given(call, "the seed", Arg.seed(arg), seed), _given(call, "the offset", Arg.offset(arg), offset)
    which = (Arg.seed(arg) in call.parameters) + 2 * (Arg.offset(arg) in call.parameters)
    return *known, ("none", "seed", "offset", "both")[which]
