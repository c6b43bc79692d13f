from functools import partial
from typing import Unpack

from fuseprim import _permuted
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, WeightsOptions
from fuseprim._result_types import ResultType
from fuseprim._shapes import Shape, broadcast


def matmul(a: ArrayT, b: Array, bias: Array | None = None, **options: Unpack[WeightsOptions]) -> ArrayT:
    """`a @ b + bias`, with NumPy's rules for vectors, batches and broadcasting.

    A vector of `src_scale` has one scale for each row of `a`, and one of `weights_scale` one for each column
    of `b`. With `weights_groups=(128, 1)`, each block of 128 x 1 of `b` has its own scale and zero point.
    """
    result: ArrayT = dispatch(_plan_matmul, (a, b, bias), options)
    return result


def product_type(call: Call) -> ResultType:
    values = call.type_of(Arg.SRC).dot(call.type_of(Arg.WEIGHTS))
    return values.binary("add", call.type_of(Arg.BIAS)) if Arg.BIAS in call.buffers else values


def product_shape(src: Shape, weights: Shape) -> Shape:
    return broadcast(src[:-2], weights[:-2]) + src[-2:-1] + (weights[-1:] if len(weights) > 1 else ())


def product_inputs(call: Call, a: Tensor, **weights: Tensor) -> list[MemoryDesc]:
    """SRC, WEIGHTS and perhaps UP_WEIGHTS, with their options. The keywords begin the names of those."""
    call.quantize(Arg.SRC, "src", call.input(Arg.SRC, a).shape, vector_axis=-2)
    args = [Arg.WEIGHTS, Arg.UP_WEIGHTS][: len(weights)]
    for arg, prefix, stored in zip(args, weights, _permuted.follow(call, *weights.values()), strict=True):
        call.quantize(arg, prefix, call.input(arg, stored).shape)
    return [call.buffers[arg].desc for arg in (Arg.SRC, *args)]


def _plan_matmul(call: Call, a: Tensor, b: Tensor, bias: Tensor | None) -> Problem:
    src, weights = product_inputs(call, a, weights=b)
    added = None if bias is None else call.input(Arg.BIAS, bias)
    dst = call.output(product_shape(src.shape, weights.shape), product_type(call))
    return partial(PrimitiveDesc.matmul, call.engine, src, weights, added, dst, call.attr)
