from collections.abc import Sequence
from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PadParams, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import ArrayT, Options
from fuseprim._schedule import is_double
from fuseprim._shapes import memory_order


def pad(
    x: ArrayT,
    widths: int | Sequence[int] | Sequence[Sequence[int]],
    mode: str = "constant",
    value: float = 0,
    **options: Unpack[Options],
) -> ArrayT:
    """NumPy's `pad`, in the modes "constant", "edge", "reflect", "symmetric" and "wrap".

    `widths` is a pair `(before, after)` for each axis, one pair for all, or one int. A negative width crops.
    """
    result: ArrayT = dispatch(_plan_pad, (x, widths, mode, value), options)
    return result


def _pairs(call: Call, widths: object, rank: int) -> list[list[int]]:
    def is_pair(given: object) -> bool:
        return isinstance(given, list) and [type(width) for width in given] == [int, int]

    if isinstance(widths, Tensor):
        call.fail("widths must be ints, not an array; use its tolist()", TypeError)
    pairs = widths[0] if isinstance(widths, list) and len(widths) == 1 else widths
    pairs = [pairs, pairs] if isinstance(pairs, int) else pairs
    pairs = [pairs] * rank if is_pair(pairs) else pairs
    if not (isinstance(pairs, list) and len(pairs) == rank and all(map(is_pair, pairs))):
        call.fail(
            f"widths must be an int, a pair of ints, or a pair for each of the {rank} axes; got {widths}"
        )
    return pairs


def _plan_pad(call: Call, x: Tensor, widths: object, mode: str, given: object) -> Problem:
    src = call.input(Arg.SRC, x)
    pairs, value = _pairs(call, widths, len(src.shape)), call.number("value", given)
    shape = tuple(size + sum(pair) for size, pair in zip(src.shape, pairs, strict=True))
    if any(size < 0 for size in shape):
        call.fail(f"the widths {pairs} crop more than the shape {list(src.shape)} has")
    if any(abs(number) >= 1 << 62 for pair in pairs for number in pair):
        call.fail(f"the widths {pairs} are too large")
    if not is_double(value):
        call.fail(f"value must be exact in f64, got {value}")
    values = call.type_of(Arg.SRC)
    # 0 fits every type, masks and f8 too.
    dst = call.output(
        shape, values.holding(value) if mode == "constant" and value != 0 else values, memory_order(src)
    )
    if dst.shape != shape:
        call.fail(f"the result has the shape {list(shape)}, but out has {list(dst.shape)}")
    params = PadParams(begin=[before for before, _ in pairs])
    return partial(PrimitiveDesc.pad, call.engine, mode, value, params, src, dst, call.attr)
