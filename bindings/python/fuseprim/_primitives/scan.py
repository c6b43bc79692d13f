from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, ScanParams, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options
from fuseprim._shapes import leading_order


def scan(
    alg: str,
    x: ArrayT,
    axis: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    **options: Unpack[Options],
) -> ArrayT:
    """The running "sum", "product", "min" or "max" along an axis.

    `exclusive` leaves out the value at each result's own index, and `reverse` starts from the end.
    """
    result: ArrayT = dispatch(_plan_scan, (alg, x, axis, exclusive, reverse), options)
    return result


def scan_backward(
    alg: str,
    x: Array | None,
    diff_dst: ArrayT,
    axis: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    **options: Unpack[Options],
) -> ArrayT:
    """The gradient of the input `x` of `scan`. That of a sum does not read `x`, which may then be None."""
    arguments = (alg, diff_dst, None if alg == "sum" else x, axis, exclusive, reverse)
    result: ArrayT = dispatch(_plan_scan_backward, arguments, options)
    return result


def _plan_scan(call: Call, alg: str, x: Tensor, axis: object, exclusive: object, reverse: object) -> Problem:
    src = call.input(Arg.SRC, x, may_be_out=True)
    [along] = call.axes([axis], src.shape)
    values = call.type_of(Arg.SRC)
    if alg not in ("min", "max"):
        values = values.accumulated()
    dst = call.output(src.shape, values, leading_order(src.shape, [src]))
    params = ScanParams(exclusive=bool(exclusive), reverse=bool(reverse))
    return partial(PrimitiveDesc.scan, call.engine, alg, along, params, src, dst, call.attr)


def _plan_scan_backward(
    call: Call, alg: str, diff_dst: Tensor, x: Tensor | None, axis: object, exclusive: object, reverse: object
) -> Problem:
    incoming = call.input(Arg.DIFF_DST, diff_dst, may_be_out=True)
    src = None if x is None else call.input(Arg.SRC, x, may_be_out=True)
    [along] = call.axes([axis], incoming.shape)
    values = call.type_of(Arg.DIFF_DST)
    if src is not None:
        values = call.type_of(Arg.SRC).holding(values)
    order = leading_order(incoming.shape, [src or incoming, incoming])
    outgoing = call.output(incoming.shape, values.real(), order, Arg.DIFF_SRC)
    params = ScanParams(exclusive=bool(exclusive), reverse=bool(reverse))
    return partial(
        PrimitiveDesc.scan_backward, call.engine, alg, along, params, src, incoming, outgoing, call.attr
    )
