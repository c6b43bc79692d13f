"""Scales and zero points, given as numbers, nested lists or arrays. None means that there are none."""

import math

from fuseprim._arguments import Arguments
from fuseprim._core import Arg, Tensor
from fuseprim._libraries import COMPLEX_TYPES
from fuseprim._schedule import Buffer
from fuseprim._shapes import Shape


def _flatten(call: Arguments, name: str, values: object) -> tuple[Shape, list[float]]:
    if isinstance(values, Tensor) and values.by_value:
        values = (values.array.clone() if values.zeros else values.array).tolist()
    if isinstance(values, int | float):
        return (), [float(values)]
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


def input_scales(
    call: Arguments, name: str, scales: object, arg: int, of: Shape, vector_axis: int = -1
) -> None:
    """The scales broadcast to the input's shape, but a vector lies along the negative `vector_axis`."""
    if scales is None:
        return
    shape, values = _read_scales(call, name, scales)
    if len(shape) == 1:
        shape += (1,) * (-1 - vector_axis)
    _set_input_scales(call, arg, _mask_by_broadcasting(call, name, shape, of), values)


def cache_scales(call: Arguments, name: str, scales: object, arg: int, of: Shape) -> None:
    """For attention's keys or values, which have the heads on axis 1 and the depth last."""
    if scales is None:
        return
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
    _set_input_scales(call, arg, _mask_by_broadcasting(call, name, shape, of), values)


def _set_input_scales(call: Arguments, arg: int, mask: int, values: Buffer | list[float]) -> None:
    call.attr.set_input_scales(arg, mask)
    call.parameters[Arg.scales(arg)] = call.schedule.floats(values) if isinstance(values, list) else values


def zero_point(call: Arguments, name: str, value: object, arg: int) -> None:
    if value is None:
        return
    if isinstance(value, Tensor):
        if value.desc.dtype not in ("s64", "s32", "s8", "u8") or math.prod(value.desc.shape) != 1:
            call.fail(f"{name} must hold one integer, got {value.desc.dtype} {list(value.desc.shape)}")
        if value.by_value:
            value = value.array.item()
    if isinstance(value, Tensor):
        buffer = call.schedule.row_major(call.read(value), "s32")
    else:
        buffer = call.schedule.scalar(as_s32(call, name, value), "s32")
    call.attr.set_zero_points(arg)
    call.parameters[Arg.zero_point(arg)] = buffer


def as_s32(call: Arguments, name: str, value: object) -> int:
    if not isinstance(value, int):
        call.fail(f"{name} must be an int, got {value!r}", TypeError)
    if not -(1 << 31) <= value < 1 << 31:
        call.fail(f"{name} is {value}, outside the range of s32")
    return int(value)
