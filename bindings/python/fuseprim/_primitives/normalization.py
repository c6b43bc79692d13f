"""The normalizations and their gradients.

With `return_statistics=True` a function returns `(y, mean, variance)`, and `rms_norm` `(y, mean_square)`.
A gradient returns `(diff_x, diff_weight, diff_bias)`, or `diff_x` alone with `parameter_gradients=False`.
"""

from functools import partial, reduce
from typing import Any, NamedTuple, Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, MemoryDesc, NormalizationParams, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, PreOpsOptions
from fuseprim._result_types import ResultType
from fuseprim._shapes import Shape, leading_order


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    axis_count: int | None = None,
    mean: Array | None = None,
    variance: Array | None = None,
    return_statistics: bool = False,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """Normalizes over the last `axis_count` axes: by default as many as the weight or bias has, or one."""
    arguments = (x, weight, bias, eps, axis_count, mean, variance, return_statistics)
    return dispatch(_plan_layer_norm, arguments, options)


def rms_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    axis_count: int | None = None,
    mean_square: Array | None = None,
    return_statistics: bool = False,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """`x / sqrt(mean(x**2) + eps) * weight + bias`, over the same axes as `layer_norm`."""
    arguments = (x, weight, bias, eps, axis_count, None, mean_square, return_statistics)
    return dispatch(_plan_rms_norm, arguments, options)


def group_norm(
    x: Array,
    groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    mean: Array | None = None,
    variance: Array | None = None,
    return_statistics: bool = False,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """Normalizes each group of channels of each sample of `x`, which is [N, C, ...] in any layout."""
    arguments = (x, weight, bias, eps, groups, mean, variance, return_statistics)
    return dispatch(_plan_group_norm, arguments, options)


def batch_norm(
    x: Array,
    *,  # PyTorch has the statistics here, with the same shapes
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    mean: Array | None = None,
    variance: Array | None = None,
    return_statistics: bool = False,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """Normalizes each channel of [N, C, ...]: by `mean` and `variance` if given, else by the batch's own."""
    arguments = (x, weight, bias, eps, None, mean, variance, return_statistics)
    return dispatch(_plan_batch_norm, arguments, options)


def layer_norm_backward(
    x: Array,
    diff_dst: Array,
    mean: Array,
    variance: Array,
    weight: Array | None = None,
    eps: float = 1e-5,
    *,
    given_statistics: bool = False,
    parameter_gradients: bool = True,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """The gradients of `layer_norm`. The shape of the statistics tells the axes."""
    arguments = (x, diff_dst, mean, variance, weight, eps, None, given_statistics, parameter_gradients)
    return dispatch(_plan_layer_norm_backward, arguments, options)


def rms_norm_backward(
    x: Array,
    diff_dst: Array,
    mean_square: Array,
    weight: Array | None = None,
    eps: float = 1e-5,
    *,
    given_statistics: bool = False,
    parameter_gradients: bool = True,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """The gradients of `rms_norm`. The shape of `mean_square` tells the axes."""
    arguments = (x, diff_dst, None, mean_square, weight, eps, None, given_statistics, parameter_gradients)
    return dispatch(_plan_rms_norm_backward, arguments, options)


def group_norm_backward(
    x: Array,
    diff_dst: Array,
    groups: int,
    mean: Array,
    variance: Array,
    weight: Array | None = None,
    eps: float = 1e-5,
    *,
    given_statistics: bool = False,
    parameter_gradients: bool = True,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """The gradients of `group_norm`."""
    arguments = (x, diff_dst, mean, variance, weight, eps, groups, given_statistics, parameter_gradients)
    return dispatch(_plan_group_norm_backward, arguments, options)


def batch_norm_backward(
    x: Array,
    diff_dst: Array,
    mean: Array,
    variance: Array,
    weight: Array | None = None,
    eps: float = 1e-5,
    *,
    given_statistics: bool = False,
    parameter_gradients: bool = True,
    **options: Unpack[PreOpsOptions],
) -> Any:
    """The gradients of `batch_norm`. `given_statistics` says that the forward pass was given them too."""
    arguments = (x, diff_dst, mean, variance, weight, eps, None, given_statistics, parameter_gradients)
    return dispatch(_plan_batch_norm_backward, arguments, options)


class _Sets(NamedTuple):
    params: NormalizationParams
    statistics: Shape
    parameters: Shape


def _sets(call: Call, alg: str, shape: Shape, count: object, *, given: bool) -> _Sets:
    """`count` is that of the last axes, or of the groups."""
    statistics = "given" if given else "computed"
    if alg == "batch":
        return _Sets(NormalizationParams(statistics=statistics), shape[1:2], shape[1:2])
    name = "groups" if alg == "group" else "axis_count"
    if not isinstance(count, int):
        call.fail(f"{name} must be an int, got {type(count).__name__}", TypeError)
    if not 1 <= count < 1 << 31:
        call.fail(f"{name} must be at least 1 and below 2**31, got {count}")
    if alg == "group":
        return _Sets(
            NormalizationParams(groups=count, statistics=statistics), (*shape[:1], count), shape[1:2]
        )
    return _Sets(NormalizationParams(axis_count=count, statistics=statistics), shape[:-count], shape[-count:])


def _optional(call: Call, arg: int, tensor: object) -> MemoryDesc | None:
    return None if tensor is None else call.input(arg, tensor)


def _result_type(call: Call) -> ResultType:
    """Call it once the inputs are given. It takes the pre-ops."""
    values = reduce(ResultType.holding, map(call.type_of, call.buffers), call.type_of(Arg.SRC))
    return call.pre_ops(call.buffers[Arg.SRC].desc.shape, values).real()


def _forward(
    call: Call,
    alg: str,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: object,
    count: object,
    given_mean: Tensor | None,
    given_variance: Tensor | None,
    returns_statistics: bool,
) -> Problem:
    src = call.input(Arg.SRC, x, may_be_out=True)
    weights, offsets = _optional(call, Arg.WEIGHTS, weight), _optional(call, Arg.BIAS, bias)
    mean, variance = _optional(call, Arg.MEAN, given_mean), _optional(call, Arg.VARIANCE, given_variance)
    given = mean is not None or variance is not None
    if count is None and alg != "group":
        count = next((len(desc.shape) for desc in (weights, offsets) if desc is not None), 1)
    sets = _sets(call, alg, src.shape, count, given=given)
    dst = call.output(src.shape, _result_type(call), leading_order(src.shape, [src]))
    if returns_statistics:
        if given:
            call.fail("the statistics are given, so there are none to return")
        dtype = "f64" if src.dtype == "f64" else "f32"
        mean = None if alg == "rms" else call.side_output(Arg.MEAN, sets.statistics, dtype)
        variance = call.side_output(Arg.VARIANCE, sets.statistics, dtype)
    return partial(
        PrimitiveDesc.normalization,
        call.engine,
        alg,
        call.number("eps", eps),
        sets.params,
        src,
        weights,
        offsets,
        dst,
        mean,
        variance,
        call.attr,
    )


def _backward(
    call: Call,
    alg: str,
    x: Tensor,
    diff_dst: Tensor,
    saved_mean: Tensor | None,
    saved_variance: Tensor,
    weight: Tensor | None,
    eps: object,
    count: object,
    given: bool,
    parameter_gradients: bool,
) -> Problem:
    src = call.input(Arg.SRC, x, may_be_out=True)
    incoming = call.input(Arg.DIFF_DST, diff_dst, may_be_out=True)
    mean, variance = _optional(call, Arg.MEAN, saved_mean), call.input(Arg.VARIANCE, saved_variance)
    weights = _optional(call, Arg.WEIGHTS, weight)
    if alg != "group":
        count = max(len(src.shape) - len(variance.shape), 1)
    sets = _sets(call, alg, src.shape, count, given=given)
    order = leading_order(src.shape, [src, incoming])
    outgoing = call.output(src.shape, _result_type(call), order, Arg.DIFF_SRC)
    diff_weights = diff_bias = None
    if parameter_gradients:
        dtype = call.gradient_type((src if weights is None else weights).dtype)
        diff_weights = call.side_output(Arg.DIFF_WEIGHTS, sets.parameters, dtype)
        diff_bias = call.side_output(Arg.DIFF_BIAS, sets.parameters, dtype)
    tensors = (src, weights, mean, variance, incoming, outgoing, diff_weights, diff_bias)
    return partial(
        PrimitiveDesc.normalization_backward,
        call.engine,
        alg,
        call.number("eps", eps),
        sets.params,
        *tensors,
        call.attr,
    )


# A planner's name begins the messages of its errors.
def _plan_layer_norm(call: Call, *arguments: Any) -> Problem:
    return _forward(call, "layer", *arguments)


def _plan_rms_norm(call: Call, *arguments: Any) -> Problem:
    return _forward(call, "rms", *arguments)


def _plan_group_norm(call: Call, *arguments: Any) -> Problem:
    return _forward(call, "group", *arguments)


def _plan_batch_norm(call: Call, *arguments: Any) -> Problem:
    return _forward(call, "batch", *arguments)


def _plan_layer_norm_backward(call: Call, *arguments: Any) -> Problem:
    return _backward(call, "layer", *arguments)


def _plan_rms_norm_backward(call: Call, *arguments: Any) -> Problem:
    return _backward(call, "rms", *arguments)


def _plan_group_norm_backward(call: Call, *arguments: Any) -> Problem:
    return _backward(call, "group", *arguments)


def _plan_batch_norm_backward(call: Call, *arguments: Any) -> Problem:
    return _backward(call, "batch", *arguments)
