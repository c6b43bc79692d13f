"""Quantized arrays that are stored in another order along one axis, as GPTQ's are once they are sorted."""

from dataclasses import replace
from functools import partial
from typing import Any

from fuseprim import _shapes
from fuseprim._arguments import Arguments
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Quantization, Tensor
from fuseprim._records import PackedWeights, Quantized
from fuseprim._schedule import Buffer, new_attr


def _permutation(call: Arguments, of: Quantized) -> tuple[Buffer, int]:
    """With its axis, counted from the end."""
    if not isinstance(of.data, Tensor | PackedWeights):
        call.fail(f"expected an array for the data of Quantized, got {type(of.data).__name__}", TypeError)
    shape = of.data.desc.shape if isinstance(of.data, Tensor) else of.data.shape
    indices, axis = call.read(of.permutation), of.permuted_axis
    if not (isinstance(axis, int) and -len(shape) <= axis < len(shape)):
        call.fail(f"permuted_axis {axis!r} is outside the shape {list(shape)}")
    if indices.desc.shape != (shape[axis],):
        call.fail(f"the permutation must have the shape [{shape[axis]}], got {list(indices.desc.shape)}")
    return indices, axis % len(shape) - len(shape)


def _dequantize(
    call: Arguments, arg: int, primitive: Any, axis: int, indices: Buffer, values: Buffer
) -> MemoryDesc:
    """Replaces an input with `values`, which a gather or a scatter writes from it."""
    stored, attr = call.buffers[arg], new_attr().set_quantization(Arg.SRC, call.attr.get_quantization(arg))
    buffers = {Arg.SRC: stored, Arg.INDICES: indices, Arg.DST: values}
    for parameter in (Arg.scales, Arg.zero_point):
        if parameter(arg) in call.parameters:
            buffers[parameter(Arg.SRC)] = call.parameters.pop(parameter(arg))
    call.schedule.add(primitive("slices", axis, stored.desc, indices.desc, values.desc, attr), buffers)
    call.attr.set_quantization(arg, Quantization())
    call.buffers[arg] = values
    return values.desc


def _put_in_order(call: Arguments, arg: int, permutation: Buffer, axis: int) -> MemoryDesc:
    # Zeros, so that indices that repeat expose no old memory.
    values = call.schedule.zeros(_shapes.dense(call.buffers[arg].desc.shape, "f32"))
    scatter = partial(PrimitiveDesc.scatter, call.engine, "assign")
    return _dequantize(call, arg, scatter, axis, permutation, values)


def restore(call: Arguments, arg: int, given: Quantized) -> MemoryDesc:
    """Replaces an input, which was declared as it is stored, with its values in their own order."""
    permutation, axis = _permutation(call, given)
    return _put_in_order(call, arg, permutation, axis + len(call.buffers[arg].desc.shape))


def gather(call: Arguments, given: Quantized, indices: Buffer, along: int) -> MemoryDesc:
    """Replaces src, which was declared as it is stored, with those slices of its values in order."""
    permutation, axis = _permutation(call, given)
    shape = call.buffers[Arg.SRC].desc.shape
    axis += len(shape)
    if axis == along:
        indices = _stored_places(call, permutation, indices)
    taken = call.schedule.temporary(
        MemoryDesc((*shape[:along], *indices.desc.shape, *shape[along + 1 :]), "f32")
    )
    _dequantize(call, Arg.SRC, partial(PrimitiveDesc.gather, call.engine), along, indices, taken)
    if axis == along:
        return taken.desc
    return _put_in_order(
        call, Arg.SRC, permutation, axis if axis < along else axis + len(indices.desc.shape) - 1
    )


def _stored_places(call: Arguments, permutation: Buffer, indices: Buffer) -> Buffer:
    schedule, line = call.schedule, MemoryDesc(permutation.desc.shape, "s64")
    places, inverse = schedule.temporary(line), schedule.zeros(line)
    schedule.add(PrimitiveDesc.iota(call.engine, 0, 0, 1, line, new_attr()), {Arg.DST: places})
    schedule.add(
        PrimitiveDesc.scatter(call.engine, "assign", "slices", 0, line, permutation.desc, line, new_attr()),
        {Arg.SRC: places, Arg.INDICES: permutation, Arg.DST: inverse},
    )
    return _take(call, inverse, indices)


def _take(call: Arguments, source: Buffer, indices: Buffer) -> Buffer:
    """Along the last axis."""
    *before, _ = source.desc.shape
    taken = call.schedule.temporary(_shapes.dense((*before, *indices.desc.shape), source.desc.dtype))
    descs = (source.desc, indices.desc, taken.desc)
    call.schedule.add(
        PrimitiveDesc.gather(call.engine, "slices", len(before), *descs, new_attr()),
        {Arg.SRC: source, Arg.INDICES: indices, Arg.DST: taken},
    )
    return taken


def follow(call: Arguments, *weights: Any) -> tuple[Any, ...]:
    """Permutes a product's src along K as its weights are, and returns those as they are stored.

    Call it once src has its scales. All the weights have the permutation of the first.
    """
    if not (isinstance(weights[0], Quantized) and weights[0].permutation is not None):
        return weights
    indices, axis = _permutation(call, weights[0])
    src, given = call.buffers[Arg.SRC], call.attr.get_quantization(Arg.SRC)
    shape = src.desc.shape
    varies = any(desc is not None and desc.shape[-1:] != (1,) for desc in (given.scales, given.zero_points))
    if axis != -2 or varies or shape[-1:] != indices.desc.shape:
        return weights
    call.buffers[Arg.SRC] = _take(call, src, indices)
    return tuple(replace(each, permutation=None) for each in weights)
