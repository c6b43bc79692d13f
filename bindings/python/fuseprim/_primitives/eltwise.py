from functools import partial
from typing import Literal, Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, dispatch
from fuseprim._eltwise_parameters import alpha_and_beta
from fuseprim._options import Array, ArrayT, Options, SrcOptions
from fuseprim._result_types import ResultType
from fuseprim._shapes import leading_order


def eltwise(
    alg: str, x: ArrayT, alpha: float | None = None, beta: float | None = None, **options: Unpack[SrcOptions]
) -> ArrayT:
    """`f(x)` for a function such as "relu" or "gelu_erf". alpha and beta default to their usual values."""
    result: ArrayT = dispatch(_plan_eltwise, (alg, x, alpha, beta), options)
    return result


def _plan_eltwise(call: Call, alg: str, x: Tensor, alpha: object, beta: object) -> Problem:
    src = call.input(Arg.SRC, x, may_be_out=True)
    call.quantize(Arg.SRC, "src", src.shape)
    alpha, beta = alpha_and_beta(call, alg, alpha, beta)
    values = call.type_of(Arg.SRC).eltwise(alg, alpha, beta)
    if alg == "logical_not":
        values = ResultType.of("bool")
    dst = call.output(src.shape, values, leading_order(src.shape, [src]))
    return partial(PrimitiveDesc.eltwise, call.engine, alg, alpha, beta, src, dst, call.attr)


def eltwise_backward(
    alg: str,
    x: ArrayT,
    diff_dst: Array,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    source: Literal["src", "dst"] = "src",
    **options: Unpack[Options],
) -> ArrayT:
    """`diff_dst * f'(x)`. With `source="dst"`, `x` is the forward pass's result instead of its input."""
    result: ArrayT = dispatch(_plan_eltwise_backward, (alg, x, diff_dst, alpha, beta, source), options)
    return result


def _plan_eltwise_backward(
    call: Call, alg: str, x: Tensor, diff_dst: Tensor, alpha: object, beta: object, source: str
) -> Problem:
    at = call.input(Arg.DST if source == "dst" else Arg.SRC, x, may_be_out=True)
    incoming = call.input(Arg.DIFF_DST, diff_dst, may_be_out=True)
    values = ResultType.of(at.dtype).holding(call.type_of(Arg.DIFF_DST)).real()
    outgoing = call.output(at.shape, values, leading_order(at.shape, [at, incoming]), Arg.DIFF_SRC)
    alpha, beta = alpha_and_beta(call, alg, alpha, beta)
    return partial(
        PrimitiveDesc.eltwise_backward,
        call.engine,
        alg,
        alpha,
        beta,
        source,
        at,
        incoming,
        outgoing,
        call.attr,
    )
