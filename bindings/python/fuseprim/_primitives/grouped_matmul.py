"""Products by groups of rows, as in a mixture of experts, and their gradients."""

from functools import partial
from typing import Any, Unpack

from fuseprim import _quantization, _shapes
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, GatherParams, MemoryDesc, PostOps, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options, WeightsOptions
from fuseprim._primitives.matmul import product_inputs, product_type
from fuseprim._schedule import Buffer, new_attr
from fuseprim._window import checked_int


def grouped_matmul(
    a: ArrayT,
    b: Array,
    ends: Array,
    bias: Array | None = None,
    indices: Array | None = None,
    **options: Unpack[WeightsOptions],
) -> ArrayT:
    """`a[ends[e - 1]:ends[e]] @ b[e] + bias[e]` for each group `e`, as one array. `b` is [E, K, N].

    Rows past the last end are an empty sum. With `indices`, `a[indices]` takes the place of `a`.
    """
    result: ArrayT = dispatch(_plan_grouped_matmul, (a, b, ends, bias, indices), options)
    return result


def grouped_matmul_backward_data(
    diff_dst: ArrayT,
    b: Array,
    ends: Array,
    indices: Array | None = None,
    rows: int | None = None,
    **options: Unpack[WeightsOptions],
) -> ArrayT:
    """The gradient of `grouped_matmul` with respect to `a`. With `indices`, `rows` is the number of a's."""
    arguments = (diff_dst, b, ends, indices, rows)
    result: ArrayT = dispatch(_plan_grouped_matmul_backward_data, arguments, options)
    return result


def grouped_matmul_backward_weights(
    a: Array,
    diff_dst: Array,
    ends: Array,
    indices: Array | None = None,
    *,
    bias_gradient: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The gradient of `grouped_matmul` with respect to `b`; `bias_gradient` returns the bias's after it."""
    arguments = (a, diff_dst, ends, indices, bias_gradient)
    return dispatch(_plan_grouped_matmul_backward_weights, arguments, options)


def _require_rank(call: Call, name: str, desc: MemoryDesc, *axes: str) -> MemoryDesc:
    if len(desc.shape) != len(axes):
        call.fail(f"{name} must have the shape [{', '.join(axes)}], got {list(desc.shape)}")
    return desc


def _steering(call: Call, ends: Tensor, indices: Tensor | None) -> tuple[MemoryDesc, MemoryDesc | None]:
    bounds = _require_rank(call, "ends", call.input(Arg.ENDS, ends), "E")
    if indices is None:
        return bounds, None
    return bounds, _require_rank(call, "indices", call.input(Arg.INDICES, indices), "M")


def _plan_grouped_matmul(
    call: Call, a: Tensor, b: Tensor, ends: Tensor, bias: Tensor | None, indices: Tensor | None
) -> Problem:
    src, weights = product_inputs(call, a, weights=b)
    _require_rank(call, "a", src, "M", "K")
    _require_rank(call, "b", weights, "E", "K", "N")
    bounds, taken = _steering(call, ends, indices)
    added = None if bias is None else call.input(Arg.BIAS, bias)
    dst = call.output(((taken or src).shape[0], weights.shape[2]), product_type(call).real())
    return partial(
        PrimitiveDesc.grouped_matmul, call.engine, src, weights, bounds, taken, added, dst, call.attr
    )


def _plan_grouped_matmul_backward_data(
    call: Call, diff_dst: Tensor, b: Tensor, ends: Tensor, indices: Tensor | None, rows: object
) -> Problem:
    incoming = _require_rank(call, "diff_dst", call.input(Arg.SRC, diff_dst), "M", "N")
    stored = _require_rank(call, "b", call.input(Arg.WEIGHTS, b), "E", "K", "N")
    if incoming.shape[1] != stored.shape[2]:
        call.fail(f"diff_dst {list(incoming.shape)} and b {list(stored.shape)} must have the same N")
    call.quantize(Arg.SRC, "src", incoming.shape, vector_axis=-2)
    call.quantize(Arg.WEIGHTS, "weights", stored.shape)
    if groups := call.attr.get_quantization(Arg.WEIGHTS).groups:
        _quantization.change_axes(call, Arg.WEIGHTS, _shapes.swapped, (groups[0], groups[2], groups[1]))
    bounds, taken = _steering(call, ends, indices)
    product = partial(PrimitiveDesc.grouped_matmul, call.engine, incoming, _shapes.swapped(stored), bounds)
    shape, values = (incoming.shape[0], stored.shape[1]), product_type(call).real()
    if taken is None:
        if rows not in (None, shape[0]):
            call.fail(f"without indices, a has the {shape[0]} rows of diff_dst, but rows is {rows}")
        return partial(product, None, None, call.output(shape, values), call.attr)

    if rows is None and not call.has_out:
        call.fail("with indices, give rows, the number of rows of a")
    if taken.shape != shape[:1]:
        call.fail(
            f"indices {list(taken.shape)} must have one entry for each row of diff_dst {list(incoming.shape)}"
        )
    # A row of a gets the sum of the products that took it, which stay unrounded until then.
    terms = call.schedule.temporary(MemoryDesc(shape, "f64" if values.met_double else "f32"))
    given = call.buffers.pop(Arg.INDICES)
    call.schedule.add(
        product(None, None, terms.desc, call.attr), call.buffers | call.parameters | {Arg.DST: terms}
    )
    used = _used_indices(call, given, call.buffers[Arg.ENDS])
    call.attr, call.parameters, call.buffers = new_attr(), {}, {Arg.DIFF_DST: terms, Arg.INDICES: used}
    count = 0 if rows is None else checked_int(call, "rows", rows, 0)
    outgoing = call.output((count, shape[1]), values, arg=Arg.DIFF_SRC)
    if rows is not None and outgoing.shape[:1] != (count,):
        call.fail(f"rows is {count}, but out has the shape {list(outgoing.shape)}")
    descs = (used.desc, terms.desc, outgoing)
    return partial(PrimitiveDesc.gather_backward, call.engine, "slices", 0, GatherParams(), *descs, call.attr)


def _used_indices(call: Call, indices: Buffer, ends: Buffer) -> Buffer:
    """Those past the last end may hold anything. They become 0, where their products of 0 do no harm."""
    (count,), (stride,) = ends.desc.shape, ends.desc.strides
    if count == 0:
        return call.schedule.zeros(MemoryDesc(indices.desc.shape, indices.desc.dtype))
    one = MemoryDesc((), ends.desc.dtype)
    last = ends._replace(desc=one, offset=ends.offset + (count - 1) * stride * one.nbytes)
    used = call.schedule.temporary(MemoryDesc(indices.desc.shape, indices.desc.dtype))
    attr = new_attr().set_post_ops(PostOps().append_binary("lt", one).append_binary("mul", indices.desc))
    call.schedule.add(
        PrimitiveDesc.iota(call.engine, 0, 0, 1, used.desc, attr),
        {Arg.post_op(0): last, Arg.post_op(1): indices, Arg.DST: used},
    )
    return used


def _plan_grouped_matmul_backward_weights(
    call: Call, a: Tensor, diff_dst: Tensor, ends: Tensor, indices: Tensor | None, bias_gradient: bool
) -> Problem:
    src = _require_rank(call, "a", call.input(Arg.SRC, a), "M", "K")
    incoming = _require_rank(call, "diff_dst", call.input(Arg.DIFF_DST, diff_dst), "M", "N")
    bounds, taken = _steering(call, ends, indices)
    (count,), columns = bounds.shape, incoming.shape[1]
    values = call.type_of(Arg.SRC).dot(call.type_of(Arg.DIFF_DST))
    of_weights = call.output((count, src.shape[1], columns), values, arg=Arg.DIFF_WEIGHTS)
    of_bias = None
    if bias_gradient:
        of_bias = call.side_output(
            Arg.DIFF_BIAS, (count, columns), call.bias_gradient_type(of_weights, values)
        )
    descs = (src, incoming, bounds, taken, of_weights, of_bias)
    return partial(PrimitiveDesc.grouped_matmul_backward_weights, call.engine, *descs, call.attr)
