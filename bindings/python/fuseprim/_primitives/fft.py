import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, Unpack

from fuseprim import _shapes
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, Attr, FftParams, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options
from fuseprim._result_types import ResultType
from fuseprim._schedule import Buffer, new_attr
from fuseprim._shapes import Shape

Ints: TypeAlias = int | Sequence[int] | None
Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


_MOST_AXES = 3  # of one primitive
_STEP_NUMBER = re.compile(r"(post-op|names step|chain holds) (\d+)")
_SINGLE_PRECISION = ("c64", "f32", "bf16", "f16", "f8_e4m3", "f8_e5m2")


def fft(
    x: ArrayT,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = "backward",
    *,
    window: Array | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """NumPy's `fftn` of `x * window`. The window is real, and applies after `s` has cut or padded `x`."""
    return _transform("forward", x, s, axes, norm, window, options)


def ifft(
    x: ArrayT,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = "backward",
    *,
    window: Array | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """NumPy's `ifftn` of `x * window`."""
    return _transform("inverse", x, s, axes, norm, window, options)


def rfft(
    x: ArrayT,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = "backward",
    *,
    window: Array | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """NumPy's `rfftn` of `x * window`. With the post-op "abs" or "abs2" the result is real."""
    return _transform("real_to_complex", x, s, axes, norm, window, options)


def irfft(
    x: ArrayT,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = "backward",
    *,
    window: Array | None = None,
    **options: Unpack[Options],
) -> ArrayT:
    """NumPy's `irfftn` of `x * window`. `s` gives the lengths of the result."""
    return _transform("complex_to_real", x, s, axes, norm, window, options)


def _is_normalized(alg: str, norm: object) -> bool:
    return norm == "ortho" or (norm == "forward") != (alg in ("inverse", "complex_to_real"))


def _transform(
    alg: str, x: ArrayT, s: Ints, axes: Ints, norm: Norm, window: Array | None, options: Options
) -> ArrayT:
    try:
        result: ArrayT = dispatch(_plan_fft, (alg, x, s, axes, norm, window), options)
    except Exception as error:
        # The library counts the normalization as the first post-op, and the caller does not.
        if (
            error.args
            and isinstance(error.args[0], str)
            and isinstance(norm, str | None)
            and _is_normalized(alg, norm)
        ):
            error.args = (
                _STEP_NUMBER.sub(lambda found: f"{found[1]} {int(found[2]) - 1}", error.args[0]),
                *error.args[1:],
            )
        raise
    return result


def _axes_and_lengths(call: Call, alg: str, shape: Shape, s: object, given_axes: object) -> dict[int, int]:
    sizes: list[Any] | None = s if isinstance(s, list) or s is None else [s]
    if given_axes is None and sizes is not None:
        if len(sizes) > len(shape):
            call.fail(f"s has {len(sizes)} lengths, but the shape is {list(shape)}")
        given_axes = list(range(-len(sizes), 0))
    axes = call.axes(given_axes, shape)
    if not axes:
        call.fail(f"there is no axis to transform; the shape is {list(shape)}")
    if sizes is None:
        sizes = [shape[axis] for axis in axes]
        if alg == "complex_to_real":
            sizes[-1] = 2 * (sizes[-1] - 1)
    elif len(sizes) != len(axes):
        call.fail(f"s has {len(sizes)} lengths, but there are {len(axes)} axes")
    lengths = {}
    for axis, size in zip(axes, sizes, strict=True):
        if not isinstance(size, int):
            call.fail(f"a length in s must be an int, got {type(size).__name__}", TypeError)
        lengths[axis] = shape[axis] if size == -1 else size
        if lengths[axis] < 1:
            call.fail(f"the length along axis {axis} must be at least 1, got {lengths[axis]}")
        if lengths[axis] >= 1 << 63:
            call.fail(f"the length along axis {axis} must be below 2^63, got {lengths[axis]}")
    return lengths


def _resized(call: Call, source: Buffer, shape: Shape) -> Buffer:
    """Cutting is a view, and padding a copy."""
    desc = source.desc
    kept = tuple(map(min, desc.shape, shape))
    cut = source._replace(desc=MemoryDesc(kept, desc.dtype, desc.strides))
    if kept == shape:
        return cut
    schedule = call.schedule
    padded = schedule.zeros(MemoryDesc(shape, desc.dtype))
    corner = padded._replace(desc=MemoryDesc(kept, desc.dtype, padded.desc.strides))
    copy = PrimitiveDesc.reorder(call.engine, cut.desc, corner.desc, new_attr())
    schedule.add(copy, {Arg.SRC: cut, Arg.DST: corner})
    return padded


def _one_step_later(entry: object) -> object:
    match entry:
        case [str("restore"), int(step)] if step >= 0:
            return ["restore", step + 1]
    return entry


def _normalize(call: Call, alg: str, norm: object, points: int) -> None:
    """Through a post-op, since output scales are only f32."""
    if norm not in (None, "backward", "ortho", "forward"):
        call.fail(f'norm must be "backward", "ortho" or "forward", got {norm!r}')
    if _is_normalized(alg, norm):
        factor = 1 / (math.sqrt(points) if norm == "ortho" else points)
        post_ops = call.options.get("post_ops", [])
        if isinstance(post_ops, list):
            call.options["post_ops"] = [["mul", factor], *map(_one_step_later, post_ops)]


def _describe(call: Call, alg: str, axes: list[int], buffers: dict[int, Buffer], attr: Attr) -> Problem:
    window = buffers[Arg.WINDOW].desc if Arg.WINDOW in buffers else None
    src, dst = buffers[Arg.SRC].desc, buffers[Arg.DST].desc
    return partial(PrimitiveDesc.fft, call.engine, alg, FftParams(axes=axes), src, window, dst, attr)


def _plan_fft(
    call: Call, alg: str, x: Tensor, s: object, given_axes: object, norm: object, window: Tensor | None
) -> Problem:
    is_real = alg in ("real_to_complex", "complex_to_real")
    source = call.read(x, may_be_out=not is_real and s is None)
    lengths = _axes_and_lengths(call, alg, source.desc.shape, s, given_axes)
    axes = list(lengths)
    full = tuple(lengths.get(axis, size) for axis, size in enumerate(source.desc.shape))
    spectrum = tuple(
        size // 2 + 1 if is_real and axis == axes[-1] else size for axis, size in enumerate(full)
    )
    call.buffers[Arg.SRC] = _resized(call, source, spectrum if alg == "complex_to_real" else full)
    types = [source.desc.dtype] + ([] if window is None else [call.input(Arg.WINDOW, window).dtype])
    is_single = types[0] in _SINGLE_PRECISION and "f64" not in types
    complex_type, real_type = ("c64", "f32") if is_single else ("c128", "f64")

    _normalize(call, alg, norm, math.prod(lengths.values()))
    values = ResultType.of(real_type)._replace(is_complex=alg != "complex_to_real")
    shape = full if alg == "complex_to_real" else spectrum
    dst = call.output(shape, values, _shapes.memory_order(source.desc))
    if dst.shape != shape:
        call.fail(f"the result has the shape {list(shape)}, but out has {list(dst.shape)}")

    # Further axes go first, through temporaries. A halved axis is transformed at the real end.
    while len(axes) > _MOST_AXES:
        first = axes[-_MOST_AXES:] if alg == "real_to_complex" else axes[:_MOST_AXES]
        buffers = {arg: call.buffers.pop(arg) for arg in (Arg.SRC, Arg.WINDOW) if arg in call.buffers}
        wide_type = "c128" if dst.dtype in ("f64", "c128") else complex_type
        buffers[Arg.DST] = call.buffers[Arg.SRC] = call.schedule.temporary(MemoryDesc(spectrum, wide_type))
        first_alg = "inverse" if alg == "complex_to_real" else alg
        call.schedule.add(_describe(call, first_alg, first, buffers, new_attr())(), buffers)
        axes = [axis for axis in axes if axis not in first]
        alg = "forward" if alg == "real_to_complex" else alg
    return _describe(call, alg, axes, call.buffers, call.attr)
