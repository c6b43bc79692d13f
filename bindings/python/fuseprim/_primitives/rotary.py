from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options
from fuseprim._shapes import leading_order


def rotary(
    x: ArrayT, cos: Array, sin: Array, interleaved: bool = False, **options: Unpack[Options]
) -> ArrayT:
    """Rotates pairs along the last axis: across its halves, or neighbours. The tables have half its size."""
    result: ArrayT = dispatch(_plan_rotary, (x, cos, sin, interleaved), options)
    return result


def rotary_backward(
    diff_dst: ArrayT, cos: Array, sin: Array, interleaved: bool = False, **options: Unpack[Options]
) -> ArrayT:
    """The gradient of `rotary`'s input."""
    result: ArrayT = dispatch(_plan_rotary_backward, (diff_dst, cos, sin, interleaved), options)
    return result


def _plan_rotary(
    call: Call, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, *, is_backward: bool = False
) -> Problem:
    source, result = (Arg.DIFF_DST, Arg.DIFF_SRC) if is_backward else (Arg.SRC, Arg.DST)
    src = call.input(source, x, may_be_out=True)
    tables = call.input(Arg.COS, cos), call.input(Arg.SIN, sin)
    dst = call.output(src.shape, call.type_of(source).real(), leading_order(src.shape, [src]), result)
    create = PrimitiveDesc.rotary_backward if is_backward else PrimitiveDesc.rotary
    return partial(
        create, call.engine, "interleaved" if interleaved else "halves", src, *tables, dst, call.attr
    )


def _plan_rotary_backward(
    call: Call, diff_dst: Tensor, cos: Tensor, sin: Tensor, interleaved: bool
) -> Problem:
    return _plan_rotary(call, diff_dst, cos, sin, interleaved, is_backward=True)
