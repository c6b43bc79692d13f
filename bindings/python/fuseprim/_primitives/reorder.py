from functools import partial
from typing import Any, Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Groups, SrcOptions


def reorder(x: ArrayT, **options: Unpack[SrcOptions]) -> ArrayT:
    """A row-major copy of `x`, or one in the layout of `out`. `dtype` converts, and scales quantize."""
    result: ArrayT = dispatch(_plan_reorder, (x,), options)
    return result


def quantize(x: Array, dtype: Any, groups: Groups = None, **options: Unpack[SrcOptions]) -> Any:  # type: ignore[misc]
    """`(q, scales)`, with a scale for each block of `groups` elements, or by default one for all.

    Each block's largest magnitude goes to the type's largest value. `symmetric=False` spreads its range over
    the type's instead, and returns `(q, scales, zero_points)`. `scale_dtype` is f32 by default.
    """
    return dispatch(_plan_quantize, (x, groups), {**options, "dtype": dtype})


def _plan_quantize(call: Call, x: Tensor, groups: object) -> Problem:
    if "quantize" in call.options:
        call.fail("unexpected keyword argument 'quantize'", TypeError)
    src = call.input(Arg.SRC, x, may_be_out=True)
    call.options["quantize"] = [-1] * len(src.shape) if groups is None else groups
    return _copy(call, src)


def _plan_reorder(call: Call, x: Tensor) -> Problem:
    return _copy(call, call.input(Arg.SRC, x, may_be_out=True))


def _copy(call: Call, src: MemoryDesc) -> Problem:
    call.quantize(Arg.SRC, "src", src.shape)
    dst = call.output(src.shape, call.type_of(Arg.SRC))
    return partial(PrimitiveDesc.reorder, call.engine, src, dst, call.attr)
