from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PostOps, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import ArrayT, BinaryOptions
from fuseprim._schedule import is_double
from fuseprim._shapes import broadcast, leading_order

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TRANSFORMING = {"scales", "post_ops", "src_scale", "src_zero_point", "src1_scale", "src1_zero_point"}


def binary(alg: str, a: ArrayT | complex, b: ArrayT | complex, **options: Unpack[BinaryOptions]) -> ArrayT:
    """`alg(a, b)` for an algorithm such as "add" or "lt", with NumPy's broadcasting. One may be a number.

    The result has the first array's type, or is bool for a comparison. `src_scale` and `src_zero_point`
    belong to `a`, `src1_scale` and `src1_zero_point` to `b`.
    """
    result: ArrayT = dispatch(_plan_binary, (alg, a, b), options)
    return result


def _plan_binary(call: Call, alg: str, a: Tensor | complex, b: Tensor | complex) -> Problem:
    if not _TRANSFORMING & call.options.keys():
        for tensor, number, order in ((a, b, "second"), (b, a, "first")):
            if not (isinstance(tensor, Tensor) and isinstance(number, int | float) and is_double(number)):
                continue
            # A wrong `out` takes the general path, whose message names binary.
            if call.options.get("out", tensor).desc.shape == tensor.desc.shape:
                return _with_constant(call, alg, tensor, number, order)
    src0, src1, dtype = operands(call, a, b)
    shape = broadcast(src0.shape, src1.shape)
    dst = call.output(shape, _result_type(alg, dtype), leading_order(shape, [src0, src1]))
    return partial(PrimitiveDesc.binary, call.engine, alg, src0, src1, dst, call.attr)


def _with_constant(call: Call, alg: str, tensor: Tensor, number: float, order: str) -> Problem:
    """As a post-op the number is a kernel argument, which saves the launch that would put it in memory."""
    src = call.input(Arg.SRC, tensor, may_be_out=True)
    dst = call.output(src.shape, _result_type(alg, src.dtype), leading_order(src.shape, [src]))
    call.attr.set_post_ops(PostOps().append_binary_scalar(alg, number, order))
    return partial(PrimitiveDesc.reorder, call.engine, src, dst, call.attr)


def _result_type(alg: str, dtype: str) -> str:
    return "bool" if alg in _COMPARISONS else dtype


def operands(call: Call, a: Tensor | complex, b: Tensor | complex) -> tuple[MemoryDesc, MemoryDesc, str]:
    """SRC_0 and SRC_1 with their scales and zero points, and the type of the first that is an array."""
    src0, src1 = call.operand(Arg.SRC_0, a), call.operand(Arg.SRC_1, b)
    call.quantize(Arg.SRC_0, "src", src0.shape)
    call.quantize(Arg.SRC_1, "src1", src1.shape)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return src0, src1, (src0 if isinstance(a, Tensor) else src1).dtype
    return src0, src1, max(src0.dtype, src1.dtype, key=("bool", "s64", "f32", "f64", "c64", "c128").index)
