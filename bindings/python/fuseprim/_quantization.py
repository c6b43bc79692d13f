"""Scales and zero points, given as numbers, nested lists or arrays. None means that there are none."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fuseprim._arguments import Arguments
from fuseprim._core import Arg, MemoryDesc, PostOps, PrimitiveDesc, Quantization, Tensor
from fuseprim._devices import HOST
from fuseprim._libraries import COMPLEX_TYPES, INTEGER_TYPES
from fuseprim._schedule import Buffer, Schedule, new_attr
from fuseprim._shapes import Shape

# The library reads these as they are.
_SCALE_TYPES = ("f32", "bf16", "f16", "f8_e4m3", "f8_e5m2", "e8m0")
_ZERO_POINT_TYPES = ("s32", "s8", "u8", "s4", "u4", "f32", "bf16", "f16")
# No axis is longer, so this stays one group at every size that kernels are made for.
_WHOLE_AXIS = 1 << 56
_EXACT_IN_F32 = 1 << 24
_S32 = range(-(1 << 31), 1 << 31)


def _flatten(call: Arguments, name: str, values: object) -> tuple[Shape, list[float]]:
    if isinstance(values, Tensor) and values.by_value:
        values = (values.array.clone() if values.zeros else values.array).tolist()
    if isinstance(values, int | float):
        return (), [values]
    if not isinstance(values, list):
        call.fail(f"{name} must be a real number, a list of them or an array", TypeError)
    rows = [_flatten(call, name, row) for row in values]
    row_shapes = {shape for shape, _ in rows} or {()}
    if len(row_shapes) > 1:
        call.fail(f"{name} has rows of different lengths")
    return (len(rows), *row_shapes.pop()), [value for _, row in rows for value in row]


def _read_scales(call: Arguments, name: str, scales: object) -> tuple[Shape, Buffer | list[float]]:
    if not isinstance(scales, Tensor) or scales.by_value:
        return _flatten(call, name, scales)
    if scales.desc.dtype in COMPLEX_TYPES:
        call.fail(f"{name} must be real, got {scales.desc.dtype}", TypeError)
    return scales.desc.shape, call.schedule.row_major(call.read(scales), "f32")


def is_vector(scales: object) -> bool:
    if isinstance(scales, Tensor):
        return len(scales.desc.shape) == 1 and scales.desc.shape[0] > 1
    return isinstance(scales, list) and len(scales) > 1 and not isinstance(scales[0], list | Tensor)


def _mask_by_broadcasting(call: Arguments, name: str, given: Shape, target: Shape) -> int:
    mask = 0
    for axis, size in enumerate(given, len(target) - len(given)):
        if size == 1:
            continue
        if axis < 0 or size != target[axis]:
            call.fail(f"{name} of shape {list(given)} does not broadcast to {list(target)}")
        mask |= 1 << axis
    return mask


def output_scales(call: Arguments, scales: object, mask: object, dst: Shape) -> None:
    if scales is None:
        if mask:
            call.fail("scale_mask is given without scales")
        return
    shape, values = _read_scales(call, "scales", scales)
    if mask is None:
        mask = _mask_by_broadcasting(call, "scales", shape, dst)
    if not isinstance(mask, int):
        call.fail(f"scale_mask must be an int, got {mask!r}", TypeError)
    if not 0 <= mask < 1 << len(dst):
        call.fail(f"output scales: mask {mask:#b} names a dimension that dst {list(dst)} does not have")
    # The library cannot count run-time scales, since it only gets their address.
    needed, count = math.prod(size for axis, size in enumerate(dst) if mask >> axis & 1), math.prod(shape)
    if count != needed:
        noun = "scale" if needed == 1 else "scales"
        call.fail(f"output scales: mask {mask:#b} over dst {list(dst)} needs {needed} {noun}, got {count}")
    if not isinstance(values, list):
        call.attr.set_runtime_output_scales(mask)
        call.parameters[Arg.OUTPUT_SCALES] = values
    elif values:
        call.attr.set_output_scales(mask, values)


def _scales(call: Arguments, name: str, given: object) -> Buffer:
    if isinstance(given, Tensor) and not given.by_value and given.desc.dtype in _SCALE_TYPES:
        return call.read(given)
    shape, values = _read_scales(call, name, given)
    return call.schedule.floats(values, shape) if isinstance(values, list) else values


def _require_s32(name: str, array: Any) -> None:
    for value in (int(array.min()), int(array.max())):
        if value not in _S32:
            raise ValueError(f"{name} holds {value}, outside the range of s32")


def _checked_s32(schedule: Schedule, values: Buffer) -> Buffer:
    """Converts s64 on a GPU with no wait. The values index an axis of 2**31, whose range is just s32's."""
    table = values._replace(desc=MemoryDesc((_S32.stop,), "s64", (0,)))
    target = schedule.temporary(MemoryDesc(values.desc.shape, "s32"))
    chain = PostOps().append_binary_scalar("mul", 0).append_binary("add", values.desc)
    descs = table.desc, values.desc, target.desc
    gather = PrimitiveDesc.gather(schedule.engine, "slices", 0, *descs, new_attr().set_post_ops(chain))
    schedule.add(gather, {Arg.SRC: table, Arg.INDICES: values, Arg.post_op(1): values, Arg.DST: target})
    return target


def _zero_points(call: Arguments, name: str, given: object) -> Buffer:
    if isinstance(given, Tensor) and given.desc.dtype in ("bool", *COMPLEX_TYPES):
        call.fail(f"{name} must hold integers or real numbers, got {given.desc.dtype}", TypeError)
    if isinstance(given, Tensor) and not given.by_value:
        buffer, dtype = call.read(given), given.desc.dtype
        if dtype in _ZERO_POINT_TYPES:
            return buffer
        if dtype == "s64" and 0 not in given.desc.shape and not given.zeros:
            if given.device != HOST:
                return _checked_s32(call.schedule, buffer)
            call.schedule.hooks.append((partial(_require_s32, f"{call.name}: {name}"), given.slot))
        return call.schedule.row_major(buffer, "s32" if dtype in INTEGER_TYPES else "f32")
    shape, values = _flatten(call, name, given)
    if not all(isinstance(value, int) for value in values):
        return call.schedule.floats(values, shape)
    if len(values) == 1:
        return call.schedule.scalar(as_s32(call, name, values[0]), "s32")
    if any(abs(value) > _EXACT_IN_F32 for value in values):
        call.fail(f"{name} has values beyond 2**24, so it must be an array on the call's device")
    return call.schedule.floats(values, shape, "s32")


def groups_of(call: Arguments, name: str, given: object, of: Shape) -> list[int]:
    """One for each axis. They are aligned at the right, and -1 is a whole axis."""
    groups: list[Any] = [] if given is None else given if isinstance(given, list) else [given]
    if not all(type(size) is int for size in groups):
        call.fail(f"{name} must be an int or a tuple of ints, got {given!r}", TypeError)
    if len(groups) > len(of) or any(size < 1 and size != -1 for size in groups):
        call.fail(f"{name} must be positive or -1, and at most one for each axis of {list(of)}, got {groups}")
    return [1] * (len(of) - len(groups)) + [
        _WHOLE_AXIS if size < 0 else min(size, _WHOLE_AXIS) for size in groups
    ]


def blocks_of(shape: Shape, groups: Sequence[int]) -> Shape:
    return tuple(-(-size // group) for size, group in zip(shape, groups, strict=True))


def _over(call: Arguments, name: str, desc: MemoryDesc, blocks: Shape, trailing: int) -> MemoryDesc:
    """With the rank of `blocks`. A vector gets so many `trailing` axes."""
    shape, strides = desc.shape, desc.strides
    if len(shape) == 1:
        shape, strides = shape + (1,) * trailing, strides + (0,) * trailing
    mask = _mask_by_broadcasting(call, name, shape, blocks)
    axes = [(mask >> axis & 1, axis - len(blocks)) for axis in range(len(blocks))]
    return MemoryDesc(
        [shape[axis] if moves else 1 for moves, axis in axes],
        desc.dtype,
        [strides[axis] if moves else 0 for moves, axis in axes],
    )


def require_none(call: Arguments, prefix: str, arg: int) -> None:
    if Arg.scales(arg) in call.parameters or Arg.zero_point(arg) in call.parameters:
        call.fail(
            f"a Quantized array has its own scales and zero points, so it takes no {prefix}scale or such"
        )


def refuse_ambiguous(call: Arguments, option: str, arg: int, of: Shape, most_axes: int) -> None:
    """For an option that does not broadcast arrays of up to so many axes, as a Quantized input does."""
    for parameter in (Arg.scales(arg), Arg.zero_point(arg)) if arg in call.ungrouped else ():
        shape = call.parameters[parameter].desc.shape if parameter in call.parameters else ()
        if math.prod(shape) > 1 and len(shape) <= min(most_axes, len(of) - 1):
            call.fail(
                f"in Quantized, a scale or zero point {list(shape)} lies along the last axes, but {option} "
                f"goes by another rule here; give it all {len(of)} axes, with 1 where it does not vary"
            )


def take_vector(call: Arguments, name: str, parameter: int, given: object, size: int) -> MemoryDesc:
    """Scales or zero points whose place in the attributes is left to the caller."""
    call.parameters[parameter] = buffer = (_scales if name.endswith("scale") else _zero_points)(
        call, name, given
    )
    return _over(call, name, buffer.desc, (size,), 0)


def give(
    call: Arguments, prefix: str, arg: int, of: Shape, given: Sequence[object], vector_axis: int = -1
) -> None:
    """`given` is a tensor's scales, zero points and groups, whose names begin with `prefix`.

    The first two broadcast to its blocks, but without groups a vector lies along the negative `vector_axis`.
    """
    scales, zero_points, groups = given
    if scales is None and zero_points is None:
        if groups:
            call.fail(f"{prefix}groups is given without a scale or a zero point")
        return
    require_none(call, prefix, arg)
    sizes = groups_of(call, f"{prefix}groups", groups, of)
    blocks, trailing = blocks_of(of, sizes), 0 if groups else -1 - vector_axis
    descs: list[MemoryDesc | None] = []
    for name, parameter, value, read in (
        (f"{prefix}scale", Arg.scales(arg), scales, _scales),
        (f"{prefix}zero_point", Arg.zero_point(arg), zero_points, _zero_points),
    ):
        if value is not None:
            call.parameters[parameter] = buffer = read(call, name, value)
        descs.append(None if value is None else _over(call, name, buffer.desc, blocks, trailing))
    call.attr.set_quantization(arg, Quantization(descs[0], descs[1], sizes))


def change_axes(
    call: Arguments, arg: int, change: Callable[[MemoryDesc], MemoryDesc], groups: Sequence[int]
) -> None:
    """For a tensor that the library gets as another view than the caller gave."""
    given = call.attr.get_quantization(arg)
    scales, zero_points = (desc and change(desc) for desc in (given.scales, given.zero_points))
    call.attr.set_quantization(arg, Quantization(scales, zero_points, groups))


def cache_scales(call: Arguments, name: str, scales: object, arg: int, of: Shape) -> None:
    """For attention's keys or values, which have the heads on axis 1 and the depth last."""
    refuse_ambiguous(call, name, arg, of, most_axes=len(of) - 1)
    if scales is None:
        return
    require_none(call, name.removesuffix("scale"), arg)
    given, values = _read_scales(call, name, scales)
    shape = given
    if math.prod(given) == 1:
        shape = (1,) * len(of)
    elif len(given) == 1:
        shape = (1, *given) + (1,) * (len(of) - 2)
    elif given[-1:] == of[-2:-1] and len(given) < len(of):
        # With any 1 in last place, [heads, 1, 1] would pass for one scale for each batch entry.
        shape += (1,)
    lines = (*of[:-1], 1)
    if len(shape) != len(lines) or any(size not in (1, own) for size, own in zip(shape, lines, strict=True)):
        call.fail(
            f"{name} must be one number, one for each head {list(of[1:2])}, one for each token "
            f"{list(of[:-1])}, or {list(lines)} with 1 along any axes; got the shape {list(given)}"
        )
    call.attr.set_input_scales(arg, _mask_by_broadcasting(call, name, shape, of))
    call.parameters[Arg.scales(arg)] = (
        call.schedule.floats(values, given) if isinstance(values, list) else values
    )


def as_s32(call: Arguments, name: str, value: object) -> int:
    if not isinstance(value, int):
        call.fail(f"{name} must be an int, got {value!r}", TypeError)
    if int(value) not in _S32:
        call.fail(f"{name} is {value}, outside the range of s32")
    return int(value)
