import math
from collections.abc import Sequence
from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import ArrayT, PreOpsOptions
from fuseprim._result_types import ResultType


def reduce(
    alg: str,
    x: ArrayT,
    axes: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **options: Unpack[PreOpsOptions],
) -> ArrayT:
    """Reduces `x` over the axes, or all of them: "sum", "mean", "product", "min", "max", "l1" or "l2".

    "abs_max" is the largest magnitude.
    "argmin" and "argmax" give s64 indices along one axis, or with `axes=None` into the flattened array.
    """
    result: ArrayT = dispatch(_plan_reduce, (alg, x, axes, keepdims), options)
    return result


def _result_type(alg: str, values: ResultType) -> ResultType:
    if alg in ("min", "max"):
        return values
    if alg == "abs_max":
        return values.magnitude()
    return values.real() if alg in ("mean", "l2") else values.accumulated()


def _plan_reduce(call: Call, alg: str, x: Tensor, axes: object, keepdims: bool) -> Problem:
    src = call.input(Arg.SRC, x)
    reduced = call.axes(axes, src.shape)
    kept = [1 if axis in reduced else size for axis, size in enumerate(src.shape)]
    shape = tuple(size for axis, size in enumerate(kept) if keepdims or axis not in reduced)
    gives_indices = alg in ("argmin", "argmax")
    if gives_indices and axes is None and len(src.shape) != 1 and "pre_ops" in call.options:
        call.fail(f"with pre_ops, {alg} needs an axis")
    values = call.pre_ops(src.shape, ResultType.of(src.dtype))
    dst = call.output(shape, ResultType.of("s64") if gives_indices else _result_type(alg, values))
    if dst.shape != shape:
        call.fail(f"the result has the shape {list(shape)}, but out has {list(dst.shape)}")
    if gives_indices and axes is None:
        flat = MemoryDesc((math.prod(src.shape),), src.dtype)
        call.buffers[Arg.SRC] = call.schedule.row_major(call.buffers[Arg.SRC], src.dtype)
        return partial(
            PrimitiveDesc.reduction, call.engine, alg, 1, flat, MemoryDesc((), dst.dtype), call.attr
        )
    return partial(
        PrimitiveDesc.reduction, call.engine, alg, sum(1 << axis for axis in reduced), src, dst, call.attr
    )
