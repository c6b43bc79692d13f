from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, WeightsOptions
from fuseprim._shapes import broadcast


def matmul(a: ArrayT, b: Array, bias: Array | None = None, **options: Unpack[WeightsOptions]) -> ArrayT:
    """`a @ b + bias`, with NumPy's rules for vectors, batches and broadcasting.

    The result has the type of `a`, or is s32 when both factors are 8-bit integers. A vector of `src_scale`
    has one scale for each row of `a`, and one of `weights_scale` one for each column of `b`.
    """
    result: ArrayT = dispatch(_plan_matmul, (a, b, bias), options)
    return result


def _plan_matmul(call: Call, a: Tensor, b: Tensor, bias: Tensor | None) -> Problem:
    src = call.input(Arg.SRC, a)
    weights = call.input(Arg.WEIGHTS, b)
    added = None if bias is None else call.input(Arg.BIAS, bias)
    call.quantize(Arg.SRC, "src", src.shape, vector_axis=-2)
    call.quantize(Arg.WEIGHTS, "weights", weights.shape)
    columns = weights.shape[-1:] if len(weights.shape) > 1 else ()
    shape = broadcast(src.shape[:-2], weights.shape[:-2]) + src.shape[-2:-1] + columns
    dst = call.output(shape, "s32" if {src.dtype, weights.dtype} <= {"s8", "u8"} else src.dtype)
    return partial(PrimitiveDesc.matmul, call.engine, src, weights, added, dst, call.attr)
