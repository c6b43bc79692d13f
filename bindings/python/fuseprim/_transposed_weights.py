"""A transposed convolution's weights are [C, OC / G, ...], and the library's [G, OC / G, C / G, ...]."""

import math

from fuseprim import _quantization, _shapes
from fuseprim._call import Call
from fuseprim._core import Arg, MemoryDesc, Quantization

_PARAMETERS = {"weights_scale": Arg.scales(Arg.WEIGHTS), "weights_zero_point": Arg.zero_point(Arg.WEIGHTS)}


def view(call: Call, stored: MemoryDesc, groups: int) -> MemoryDesc:
    """The library's view of the weights. It takes their options, and gives their scales the same view."""
    channels, per_group, *_ = stored.shape
    if channels % groups:
        call.fail(f"{groups} groups do not divide the {channels} input channels of w {list(stored.shape)}")
    # Without groups a vector has an entry for each output channel, and those are no one axis of the weights.
    names = [] if call.options.get("weights_groups") else list(_PARAMETERS)
    vectors = {
        name: call.options.pop(name) for name in names if _quantization.is_vector(call.options.get(name))
    }
    if vectors:
        _quantization.require_none(call, "weights_", Arg.WEIGHTS)
    call.quantize(Arg.WEIGHTS, "weights", stored.shape, vector_axis=1 - len(stored.shape))
    given = call.attr.get_quantization(Arg.WEIGHTS)
    block, *blocks = given.groups or [1] * len(stored.shape)
    # The library's blocks begin anew in each group of channels.
    common = block if groups == 1 or block >= channels else math.gcd(block, channels // groups)
    descs: list[MemoryDesc | None] = []
    for (name, parameter), desc in zip(_PARAMETERS.items(), (given.scales, given.zero_points), strict=True):
        if name in vectors:
            by_channel = _quantization.take_vector(call, name, parameter, vectors[name], groups * per_group)
            [step], ones = by_channel.strides, (1,) * (len(stored.shape) - 1)
            desc = MemoryDesc((groups, per_group, *ones), by_channel.dtype, (step * per_group, step, *ones))
        elif desc is not None:
            if common != block and desc.shape[0] > 1:
                desc = _repeated(call, parameter, desc, block // common, channels // common)
            desc = _split(desc, 1 if desc.shape[0] == 1 else groups)
        descs.append(desc)
    if any(desc is not None for desc in descs):
        sizes = (1, blocks[0], common, *blocks[1:])
        call.attr.set_quantization(Arg.WEIGHTS, Quantization(descs[0], descs[1], sizes))
    return _split(stored, groups)


def _split(desc: MemoryDesc, groups: int) -> MemoryDesc:
    (channels, per_group, *kernel), (step, *steps) = desc.shape, desc.strides
    shape = (groups, per_group, channels // groups, *kernel)
    return MemoryDesc(shape, desc.dtype, (step * shape[2], steps[0], step, *steps[1:]))


def _repeated(call: Call, parameter: int, desc: MemoryDesc, times: int, count: int) -> MemoryDesc:
    """Replaces a parameter with the first `count` slices of a copy that has each so many times."""
    (size, *sizes), (step, *steps) = desc.shape, desc.strides
    spread = MemoryDesc((size, times, *sizes), desc.dtype, (step, 0, *steps))
    dense = _shapes.dense(spread.shape, desc.dtype)
    call.parameters[parameter] = call.schedule.copy(call.parameters[parameter]._replace(desc=spread), dense)
    return MemoryDesc((count, *sizes), desc.dtype, dense.strides[1:])
