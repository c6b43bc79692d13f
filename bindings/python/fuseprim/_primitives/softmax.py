from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, PreOpsOptions
from fuseprim._shapes import leading_order


def softmax(x: ArrayT, axis: int = -1, **options: Unpack[PreOpsOptions]) -> ArrayT:
    """`exp(x) / sum(exp(x))` along an axis."""
    result: ArrayT = dispatch(_plan_softmax, (x, axis), options)
    return result


def log_softmax(x: ArrayT, axis: int = -1, **options: Unpack[PreOpsOptions]) -> ArrayT:
    """`x - log(sum(exp(x)))` along an axis."""
    result: ArrayT = dispatch(_plan_log_softmax, (x, axis), options)
    return result


def softmax_backward(
    y: ArrayT, diff_dst: Array, axis: int = -1, *, log: bool = False, **options: Unpack[PreOpsOptions]
) -> ArrayT:
    """The gradient of the input, from the result `y` of `softmax`, or with `log=True` of `log_softmax`."""
    result: ArrayT = dispatch(_plan_softmax_backward, (y, diff_dst, axis, log), options)
    return result


def _one_axis(call: Call, axis: object, src: MemoryDesc) -> int:
    return call.axes([axis], src.shape)[0]


def _plan_softmax(call: Call, x: Tensor, axis: object, alg: str = "plain") -> Problem:
    src = call.input(Arg.SRC, x, may_be_out=True)
    dst = call.output(
        src.shape, call.pre_ops(src.shape, call.type_of(Arg.SRC)).real(), leading_order(src.shape, [src])
    )
    return partial(PrimitiveDesc.softmax, call.engine, alg, _one_axis(call, axis, src), src, dst, call.attr)


def _plan_log_softmax(call: Call, x: Tensor, axis: object) -> Problem:
    return _plan_softmax(call, x, axis, "log")


def _plan_softmax_backward(call: Call, y: Tensor, diff_dst: Tensor, axis: object, log: bool) -> Problem:
    dst = call.input(Arg.DST, y, may_be_out=True)
    incoming = call.input(Arg.DIFF_DST, diff_dst, may_be_out=True)
    values = call.type_of(Arg.DST).holding(call.pre_ops(dst.shape, call.type_of(Arg.DIFF_DST))).real()
    outgoing = call.output(dst.shape, values, leading_order(dst.shape, [dst, incoming]), Arg.DIFF_SRC)
    return partial(
        PrimitiveDesc.softmax_backward,
        call.engine,
        "log" if log else "plain",
        _one_axis(call, axis, dst),
        dst,
        incoming,
        outgoing,
        call.attr,
    )
