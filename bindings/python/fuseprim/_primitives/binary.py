from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PostOps, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import ArrayT, BinaryOptions
from fuseprim._result_types import COMPARISONS, ResultType
from fuseprim._schedule import is_double
from fuseprim._shapes import broadcast, leading_order

_TRANSFORMING = {"scales", "post_ops"} | {
    f"{source}_{part}" for source in ("src", "src1") for part in ("scale", "zero_point", "groups")
}


def binary(alg: str, a: ArrayT | complex, b: ArrayT | complex, **options: Unpack[BinaryOptions]) -> ArrayT:
    """`alg(a, b)` for an algorithm such as "add" or "lt", with NumPy's broadcasting. One may be a number.

    A comparison gives bool. `src_scale` and `src_zero_point` belong to `a`, `src1_scale` and
    `src1_zero_point` to `b`.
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
    # These two are never integer arithmetic, and tell the signs of zero apart.
    src0, src1, first, other = operands(call, a, b, is_real=alg in ("div", "pow"))
    shape = broadcast(src0.shape, src1.shape)
    dst = call.output(shape, _result_type(alg, first, other), leading_order(shape, [src0, src1]))
    return partial(PrimitiveDesc.binary, call.engine, alg, src0, src1, dst, call.attr)


def _with_constant(call: Call, alg: str, tensor: Tensor, number: float, order: str) -> Problem:
    """As a post-op the number is a kernel argument, which saves the launch that would put it in memory."""
    src = call.input(Arg.SRC, tensor, may_be_out=True)
    values = _result_type(alg, call.type_of(Arg.SRC), number)
    dst = call.output(src.shape, values, leading_order(src.shape, [src]))
    call.attr.set_post_ops(PostOps().append_binary_scalar(alg, number, order))
    return partial(PrimitiveDesc.reorder, call.engine, src, dst, call.attr)


def _result_type(alg: str, first: ResultType, other: ResultType | complex) -> ResultType:
    return ResultType.of("bool") if alg in COMPARISONS else first.binary(alg, other)


def operands(
    call: Call, a: Tensor | complex, b: Tensor | complex, *, is_real: bool = False
) -> tuple[MemoryDesc, MemoryDesc, ResultType, ResultType | complex]:
    """SRC_0 and SRC_1 with their scales and zero points, the type of the first array, and the other's."""
    may_be_exact = not is_real and (isinstance(a, Tensor) or isinstance(b, Tensor))
    src0, src1 = (
        call.operand(arg, call.exact(value) if may_be_exact else value)
        for arg, value in ((Arg.SRC_0, a), (Arg.SRC_1, b))
    )
    call.quantize(Arg.SRC_0, "src", src0.shape)
    call.quantize(Arg.SRC_1, "src1", src1.shape)
    if isinstance(b, Tensor) and not isinstance(a, Tensor):
        return src0, src1, call.type_of(Arg.SRC_1), call.operand_type(Arg.SRC_0, a)
    # Two numbers count as arrays of the types that they are stored in.
    other = call.operand_type(Arg.SRC_1, b) if isinstance(a, Tensor) else call.type_of(Arg.SRC_1)
    return src0, src1, call.type_of(Arg.SRC_0), other
