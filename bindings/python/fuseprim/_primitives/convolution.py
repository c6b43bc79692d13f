from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple, Unpack, overload

from fuseprim import _transposed_weights
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, ConvolutionParams, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options, WeightsOptions
from fuseprim._primitives.matmul import product_type
from fuseprim._quantization import is_vector
from fuseprim._records import Quantized
from fuseprim._shapes import Shape, memory_order
from fuseprim._window import Padding, PerAxis, checked_int, exact_output, paddings, per_axis

ConvPadding = Padding | Literal["same", "valid"]


def conv(
    x: ArrayT,
    w: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Unpack[WeightsOptions],
) -> ArrayT:
    """PyTorch's conv1d, conv2d and conv3d: `x` is [N, C, ...] or [C, ...], and `w` is [OC, C / groups, ...].

    The result is channels-last if `x` is. A vector of `src_scale` has one scale for each sample, and one of
    `weights_scale` or `weights_zero_point` one for each output channel.
    """
    result: ArrayT = _with_batch(_plan_conv, (x, w, bias, stride, padding, dilation, groups), options)
    return result


def conv_transpose(
    x: ArrayT,
    w: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    *,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Unpack[WeightsOptions],
) -> ArrayT:
    """PyTorch's conv_transpose1d to 3d: `w` is [C, OC / groups, ...]. All else is as in `conv`.

    Scales and zero points go by those axes, but a vector still has one for each output channel.
    """
    arguments = (x, w, bias, stride, padding, dilation, groups, output_padding)
    result: ArrayT = _with_batch(_plan_conv_transpose, arguments, options)
    return result


def conv_backward_data(
    diff_dst: ArrayT,
    w: Array,
    x_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Unpack[Options],
) -> ArrayT:
    """The gradient of `conv` with respect to `x`."""
    arguments = (diff_dst, w, tuple(x_shape), stride, padding, dilation, groups)
    result: ArrayT = dispatch(_plan_conv_backward_data, arguments, options)
    return result


@overload
def conv_backward_weights(
    x: ArrayT,
    diff_dst: Array,
    w_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    bias_gradient: Literal[False] = False,
    **options: Unpack[Options],
) -> ArrayT: ...
@overload
def conv_backward_weights(
    x: ArrayT,
    diff_dst: Array,
    w_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    bias_gradient: Literal[True],
    **options: Unpack[Options],
) -> tuple[ArrayT, ArrayT]: ...
def conv_backward_weights(
    x: Array,
    diff_dst: Array,
    w_shape: Sequence[int],
    stride: PerAxis = 1,
    padding: ConvPadding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    bias_gradient: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The gradient of `conv` with respect to `w`; `bias_gradient` returns that of the bias after it."""
    arguments = (x, diff_dst, tuple(w_shape), stride, padding, dilation, groups, bias_gradient)
    return dispatch(_plan_conv_backward_weights, arguments, options)


def _with_batch(planner: Callable[..., Problem], arguments: tuple[Any, ...], options: Any) -> Any:
    x, w = arguments[:2]
    if not 2 <= getattr(x, "ndim", 0) == getattr(w, "ndim", 0) - 1:
        return dispatch(planner, arguments, options)
    # What has the wrong type stays as it is, and gets the usual message.
    mask, order = options.get("scale_mask"), options.get("order")
    written = {name: options.get(name) for name in ("out", "scales_out", "zero_points_out")}
    options |= {name: array[None] for name, array in written.items() if hasattr(array, "ndim")}
    if isinstance(mask, Integral):
        options["scale_mask"] = mask << 1
    if isinstance(order, list | tuple) and all(isinstance(axis, Integral) for axis in order):
        options["order"] = [0, *(axis if axis < 0 else axis + 1 for axis in order)]
    results = dispatch(planner, (_as_batch(x), *arguments[1:]), options)
    pairs = zip(results if isinstance(results, tuple) else (results,), written.values(), strict=False)
    unbatched = tuple(result[0] if given is None else given for result, given in pairs)
    return unbatched if isinstance(results, tuple) else unbatched[0]


def _as_batch(x: Any) -> Any:
    if not isinstance(x, Quantized):
        return x[None]
    # Its other parts are aligned at the right, and may be lists, which take no index.
    axis = x.permuted_axis
    return replace(x, data=x.data[None], permuted_axis=axis if axis < 0 else axis + 1)


class _Window(NamedTuple):
    strides: list[int]
    dilations: list[int]
    padding_begin: list[int]
    padding_end: list[int]
    groups: int
    spare: list[int]  # by how much the padding exceeds the kernel's reach

    def params(self, **more: Any) -> ConvolutionParams:
        return ConvolutionParams(
            strides=self.strides,
            dilations=self.dilations,
            padding_begin=self.padding_begin,
            padding_end=self.padding_end,
            groups=self.groups,
            **more,
        )


def _window(
    call: Call, x: Shape, w: Shape, stride: object, padding: object, dilation: object, groups: object
) -> _Window:
    if not 3 <= len(x) == len(w) <= 5:
        call.fail(f"x {list(x)} and w {list(w)} must both have 2 dimensions and then 1 to 3 spatial ones")
    count = len(x) - 2
    strides, dilations = (
        per_axis(call, "stride", stride, count, 1),
        per_axis(call, "dilation", dilation, count, 1),
    )
    gaps = [max(size - 1, 0) * step for size, step in zip(w[2:], dilations, strict=True)]
    if padding == "same":
        if set(strides) != {1}:
            call.fail(f"padding 'same' needs a stride of 1, got {strides}")
        padding = [[gap // 2, gap - gap // 2] for gap in gaps]
    begin, end = paddings(call, 0 if padding == "valid" else padding, count)
    spare = [first + last - gap - 1 for first, last, gap in zip(begin, end, gaps, strict=True)]
    return _Window(strides, dilations, begin, end, checked_int(call, "groups", groups, 1), spare)


def _order_like(desc: MemoryDesc) -> list[int] | None:
    """Channels-last for a channels-last tensor, and otherwise row-major."""
    channels_last = [0, *range(2, len(desc.shape)), 1]
    order = memory_order(desc) or []
    moving = [axis for axis in order if desc.shape[axis] != 1]
    return channels_last if len(moving) > 1 and moving[-1] == 1 and max(moving) > 1 else None


def _shape(call: Call, name: str, sizes: list[object]) -> Shape:
    return tuple(checked_int(call, name, size, 0) for size in sizes)


def _forward(
    call: Call,
    params: ConvolutionParams,
    src: MemoryDesc,
    weights: MemoryDesc,
    bias: Tensor | None,
    shape: Shape,
) -> Problem:
    added = None if bias is None else call.input(Arg.BIAS, bias)
    call.quantize(Arg.SRC, "src", src.shape, vector_axis=-len(src.shape))
    if call.options.get("scale_mask") is None and is_vector(call.options.get("scales")):
        call.fail(
            "a vector of scales would lie along the last axis; for one scale for each channel, "
            "give scale_mask=2 (1 without a batch axis)"
        )
    dst = call.output(tuple(max(size, 0) for size in shape), product_type(call), _order_like(src))
    return partial(PrimitiveDesc.convolution, call.engine, params, src, weights, added, dst, call.attr)


def _plan_conv(call: Call, x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Problem:
    src, weights = call.input(Arg.SRC, x), call.input(Arg.WEIGHTS, w)
    window = _window(call, src.shape, weights.shape, *geometry)
    call.quantize(Arg.WEIGHTS, "weights", weights.shape, vector_axis=-len(weights.shape))
    axes = zip(src.shape[2:], window.spare, window.strides, strict=True)
    sizes = [(size + spare) // stride + 1 for size, spare, stride in axes]
    return _forward(call, window.params(), src, weights, bias, (src.shape[0], weights.shape[0], *sizes))


def _plan_conv_transpose(call: Call, x: Tensor, w: Tensor, bias: Tensor | None, *geometry: Any) -> Problem:
    src, stored = call.input(Arg.SRC, x), call.input(Arg.WEIGHTS, w)
    window = _window(call, src.shape, stored.shape, *geometry[:-1])
    extra = per_axis(call, "output_padding", geometry[-1], len(window.strides), 0)

    weights = _transposed_weights.view(call, stored, window.groups)

    axes = zip(src.shape[2:], window.spare, window.strides, extra, strict=True)
    sizes = [(size - 1) * stride - spare + more for size, spare, stride, more in axes]
    params = window.params(transposed=True, output_padding=extra)
    return _forward(call, params, src, weights, bias, (src.shape[0], window.groups * stored.shape[1], *sizes))


def _plan_conv_backward_data(
    call: Call, diff_dst: Tensor, w: Tensor, x_shape: list[object], *geometry: Any
) -> Problem:
    gradient, weights = call.input(Arg.DIFF_DST, diff_dst), call.input(Arg.WEIGHTS, w)
    shape = _shape(call, "x_shape", x_shape)
    params = _window(call, shape, weights.shape, *geometry).params()
    order = _order_like(gradient) if len(gradient.shape) == len(shape) else None
    values = call.type_of(Arg.DIFF_DST).dot(call.type_of(Arg.WEIGHTS))
    diff_src = exact_output(call, shape, values, order, Arg.DIFF_SRC)
    return partial(
        PrimitiveDesc.convolution_backward_data, call.engine, params, weights, gradient, diff_src, call.attr
    )


def _plan_conv_backward_weights(
    call: Call, x: Tensor, diff_dst: Tensor, w_shape: list[object], *rest: Any
) -> Problem:
    *geometry, bias_gradient = rest
    gradient, src = call.input(Arg.DIFF_DST, diff_dst), call.input(Arg.SRC, x)
    shape = _shape(call, "w_shape", w_shape)
    params = _window(call, src.shape, shape, *geometry).params()
    values = call.type_of(Arg.SRC).dot(call.type_of(Arg.DIFF_DST))
    diff_weights = exact_output(call, shape, values, _order_like(src), Arg.DIFF_WEIGHTS)
    bias_type = call.bias_gradient_type(diff_weights, values)
    diff_bias = call.side_output(Arg.DIFF_BIAS, shape[:1], bias_type) if bias_gradient else None
    return partial(
        PrimitiveDesc.convolution_backward_weights,
        call.engine,
        params,
        src,
        gradient,
        diff_weights,
        diff_bias,
        call.attr,
    )
