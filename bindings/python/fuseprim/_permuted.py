"""Quantized arrays that are stored in another order along one axis, as GPTQ's are once they are sorted."""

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


def restore(call: Arguments, arg: int, given: Quantized) -> MemoryDesc:
    """Replaces an input, which was declared as it is stored, with its values in their own order."""
    indices, axis = _permutation(call, given)
    stored, attr = call.buffers[arg], new_attr().set_quantization(Arg.SRC, call.attr.get_quantization(arg))
    # Zeros, so that indices that repeat expose no old memory.
    values = call.schedule.zeros(_shapes.dense(stored.desc.shape, "f32"))
    buffers = {Arg.SRC: stored, Arg.INDICES: indices, Arg.DST: values}
    for parameter in (Arg.scales, Arg.zero_point):
        if parameter(arg) in call.parameters:
            buffers[parameter(Arg.SRC)] = call.parameters.pop(parameter(arg))
    along = axis + len(stored.desc.shape)
    descs = (stored.desc, indices.desc, values.desc)
    call.schedule.add(PrimitiveDesc.scatter(call.engine, "assign", "slices", along, *descs, attr), buffers)
    call.attr.set_quantization(arg, Quantization())
    call.buffers[arg] = values
    return values.desc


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
    permuted = call.schedule.temporary(_shapes.dense(shape, src.desc.dtype))
    descs = (src.desc, indices.desc, permuted.desc)
    call.schedule.add(
        PrimitiveDesc.gather(call.engine, "slices", len(shape) - 1, *descs, new_attr()),
        {Arg.SRC: src, Arg.INDICES: indices, Arg.DST: permuted},
    )
    call.buffers[Arg.SRC] = permuted
    return tuple(each._replace(permutation=None) for each in weights)
