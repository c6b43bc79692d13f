"""Pooling and resampling. PyTorch traces pooling in one dimension as two."""

from typing import Any

from fuseprim_torch import _operators
from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import Declined
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.products import per_axis
from fuseprim_torch._rules.registry import name_of, overloads, rule

_ADAPTIVE = Params("PoolingParams", {"adaptive": True})


def _both(name: str) -> list[object]:
    return overloads(f"{name.format('2d')} {name.format('3d')}")


def _spatial_rank(b: Builder, x: Value) -> int:
    rank = 2 if "2d" in name_of(b) else 3
    if x.ndim != rank + 2:
        raise Declined("its input has no batch dimension")
    if not x.dtype.is_floating_point:
        raise Declined(f"it pools {x.dtype}")
    return rank


def _window(
    b: Builder, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Params:
    lists = {"kernel": kernel, "strides": stride or kernel, "dilations": dilation}
    lists |= {"padding_begin": padding, "padding_end": padding}
    fields = {name: per_axis(given, _spatial_rank(b, x)) for name, given in lists.items()}
    return Params("PoolingParams", {**fields, "ceil_mode": ceil_mode})


def _average(b: Builder, x: Value, *geometry: Any) -> tuple[str, Params]:
    *lists, ceil_mode, counts_padding, divisor = geometry
    if divisor is not None:
        raise Declined("it overrides the divisor")
    kernel, stride, padding = lists
    alg = "avg_include_padding" if counts_padding else "avg_exclude_padding"
    return alg, _window(b, x, kernel, stride, padding, [1], ceil_mode)


def _maximum(b: Builder, x: Value, params: Params) -> list[Value | None]:
    results = [b.result(0), b.result_if_used(1)]
    b.emit("pooling", "max", params, x, *results)
    return results


def _mean(b: Builder, x: Value, alg: str, params: Params) -> Value:
    result = b.result()
    b.emit("pooling", alg, params, x, result, None)
    return result


@rule(*_both("max_pool{}_with_indices"), function="pool")
def _max_pool(b: Builder, x: Value, *geometry: Any) -> list[Value | None]:
    return _maximum(b, x, _window(b, x, *geometry))


@rule(*_both("max_pool{}_with_indices_backward"), function="pool_backward")
def _max_pool_backward(b: Builder, gradient: Value, x: Value, *rest: Any) -> Value:
    return b.compute(b.result(), "pooling_backward", "max", _window(b, x, *rest[:-1]), rest[-1], gradient)


@rule(*_both("avg_pool{}"), function="pool")
def _average_pool(b: Builder, x: Value, *geometry: Any) -> Value:
    return _mean(b, x, *_average(b, x, *geometry))


@rule(*_both("avg_pool{}_backward"), function="pool_backward")
def _average_pool_backward(b: Builder, gradient: Value, x: Value, *geometry: Any) -> Value:
    return b.compute(b.result(), "pooling_backward", *_average(b, x, *geometry), None, gradient)


@rule(*_both("adaptive_max_pool{}"), *_both("_adaptive_avg_pool{}"), function="adaptive_pool")
def _adaptive_pool(b: Builder, x: Value, _: object) -> Value | list[Value | None]:
    _spatial_rank(b, x)
    return _maximum(b, x, _ADAPTIVE) if "max" in name_of(b) else _mean(b, x, "avg_exclude_padding", _ADAPTIVE)


@rule(
    *_both("adaptive_max_pool{}_backward"), *_both("_adaptive_avg_pool{}_backward"), function="pool_backward"
)
def _adaptive_pool_backward(b: Builder, gradient: Value, x: Value, indices: Value | None = None) -> Value:
    _spatial_rank(b, x)
    alg = "max" if indices else "avg_exclude_padding"
    return b.compute(b.result(), "pooling_backward", alg, _ADAPTIVE, indices, gradient)


@rule(_operators.resample, function="resample")
def _resample(
    b: Builder, x: Value, _: object, is_gradient: bool, alg: str, coordinates: str, *rest: Any
) -> Value:
    params = Params("ResamplingParams", {"coordinates": coordinates, "factors": rest[0]})
    if is_gradient:
        b.report_as("resample_backward")
    return b.compute(b.result(), "resampling_backward" if is_gradient else "resampling", alg, params, x)
