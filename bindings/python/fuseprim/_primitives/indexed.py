"""Gather, its gradient, and scatter. Indices are s32 or s64, and negative ones count from the end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Unpack

from fuseprim import _permuted, _shapes
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, GatherParams, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Groups, Options, OptionsWithoutOut, Scales, SrcOptions, ZeroPoint
from fuseprim._records import Quantized
from fuseprim._result_types import ResultType


class ScatterOptions(OptionsWithoutOut, total=False):
    src_scale: Scales
    src_zero_point: ZeroPoint
    src_groups: Groups


def gather(x: ArrayT, indices: Array, axis: int = 0, **options: Unpack[SrcOptions]) -> ArrayT:
    """NumPy's `take`: the slices of `x` that `indices` name along an axis, which their shape replaces."""
    result: ArrayT = dispatch(_plan_gather, (x, indices, axis), options)
    return result


def gather_along(x: ArrayT, indices: Array, axis: int = 0, **options: Unpack[SrcOptions]) -> ArrayT:
    """NumPy's `take_along_axis`: one element for each of `indices`, whose other axes broadcast with x's."""
    result: ArrayT = dispatch(_plan_gather_along, (x, indices, axis), options)
    return result


def gather_backward(
    diff_dst: ArrayT,
    indices: Array,
    x_shape: Sequence[int],
    axis: int = 0,
    *,
    padding_index: int | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """The gradient of `gather`'s `x`. It is 0 where nothing was taken, and at `padding_index`."""
    arguments = (diff_dst, indices, tuple(x_shape), axis, padding_index)
    result: ArrayT = dispatch(_plan_gather_backward, arguments, options)
    return result


def gather_along_backward(
    diff_dst: ArrayT,
    indices: Array,
    x_shape: Sequence[int],
    axis: int = 0,
    *,
    padding_index: int | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """The same for `gather_along`."""
    arguments = (diff_dst, indices, tuple(x_shape), axis, padding_index)
    result: ArrayT = dispatch(_plan_gather_along_backward, arguments, options)
    return result


def scatter(
    out: ArrayT,
    indices: Array,
    updates: Array | complex,
    axis: int = 0,
    alg: Literal["assign", "add"] = "assign",
    **options: Unpack[ScatterOptions],
) -> ArrayT:
    """Assigns or adds `updates` to the slices of `out` that `gather` would take, in place, and returns `out`.

    The updates broadcast. Among equal indices the last wins, and sums have a fixed order.
    """
    result: ArrayT = dispatch(_plan_scatter, (indices, updates, axis, alg), {**options, "out": out})
    return result


def scatter_along(
    out: ArrayT,
    indices: Array,
    updates: Array | complex,
    axis: int = 0,
    alg: Literal["assign", "add"] = "assign",
    **options: Unpack[ScatterOptions],
) -> ArrayT:
    """The same for the elements that `gather_along` would take."""
    result: ArrayT = dispatch(_plan_scatter_along, (indices, updates, axis, alg), {**options, "out": out})
    return result


def _plan_gather(
    call: Call, x: Tensor | Quantized, indices: Tensor, axis: object, indexing: str = "slices"
) -> Problem:
    if isinstance(x, Quantized) and x.permutation is not None and indexing == "slices":
        return _plan_permuted_gather(call, x, indices, axis)
    src, index = call.input(Arg.SRC, x), call.input(Arg.INDICES, indices)
    [along] = call.axes([axis], src.shape)
    call.quantize(Arg.SRC, "src", src.shape)
    before, after = src.shape[:along], src.shape[along + 1 :]
    if indexing == "slices":
        shape = (*before, *index.shape, *after)
    else:
        shape = _shapes.broadcast((*before, 1, *after), index.shape)
    dst = call.output(shape, call.type_of(Arg.SRC))
    return partial(PrimitiveDesc.gather, call.engine, indexing, along, src, index, dst, call.attr)


def _plan_permuted_gather(call: Call, x: Quantized, indices: Tensor, axis: object) -> Problem:
    """Only the slices that are taken get dequantized and put in order."""
    [along] = call.axes([axis], call.input(Arg.SRC, replace(x, permutation=None)).shape)
    call.quantize(Arg.SRC, "src", call.buffers[Arg.SRC].desc.shape)
    taken = _permuted.gather(call, x, call.read(indices), along)
    dst = call.output(taken.shape, call.type_of(Arg.SRC))
    return partial(PrimitiveDesc.reorder, call.engine, taken, dst, call.attr)


def _plan_gather_along(call: Call, x: Tensor, indices: Tensor, axis: object) -> Problem:
    return _plan_gather(call, x, indices, axis, "elements")


def _plan_gather_backward(
    call: Call,
    diff_dst: Tensor,
    indices: Tensor,
    x_shape: list[int],
    axis: object,
    padding_index: object,
    indexing: str = "slices",
) -> Problem:
    incoming, index = call.input(Arg.DIFF_DST, diff_dst), call.input(Arg.INDICES, indices)
    if not all(isinstance(size, int) for size in x_shape):
        call.fail(f"x_shape must hold ints, got {x_shape!r}", TypeError)
    if not isinstance(padding_index, int | None):
        call.fail(f"padding_index must be an int, got {type(padding_index).__name__}", TypeError)
    shape = tuple(x_shape)
    [along] = call.axes([axis], shape)
    outgoing = call.output(shape, call.type_of(Arg.DIFF_DST).accumulated(), arg=Arg.DIFF_SRC)
    if outgoing.shape != shape:
        call.fail(f"x_shape is {x_shape}, but out has the shape {list(outgoing.shape)}")
    params = GatherParams(padding_index=padding_index or 0, has_padding_index=padding_index is not None)
    return partial(
        PrimitiveDesc.gather_backward,
        call.engine,
        indexing,
        along,
        params,
        index,
        incoming,
        outgoing,
        call.attr,
    )


def _plan_gather_along_backward(
    call: Call, diff_dst: Tensor, indices: Tensor, x_shape: list[int], axis: object, padding_index: object
) -> Problem:
    return _plan_gather_backward(call, diff_dst, indices, x_shape, axis, padding_index, "elements")


def _plan_scatter(
    call: Call, indices: Tensor, updates: object, axis: object, alg: str, indexing: str = "slices"
) -> Problem:
    if not call.has_out:
        call.fail("out must be an array, got None", TypeError)
    index = call.input(Arg.INDICES, indices)
    src = (
        call.input(Arg.SRC, updates)
        if isinstance(updates, Tensor)
        else call.operand(Arg.SRC, call.exact(updates))
    )
    call.quantize(Arg.SRC, "src", src.shape)
    dst = call.output((), ResultType.of(src.dtype))
    [along] = call.axes([axis], dst.shape)
    return partial(PrimitiveDesc.scatter, call.engine, alg, indexing, along, src, index, dst, call.attr)


def _plan_scatter_along(call: Call, indices: Tensor, updates: object, axis: object, alg: str) -> Problem:
    return _plan_scatter(call, indices, updates, axis, alg, "elements")
