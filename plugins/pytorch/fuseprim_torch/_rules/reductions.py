"""Reductions, scans and softmax."""

import math
from typing import Any

import torch

from fuseprim_torch._builder import Builder, element_count, is_integer
from fuseprim_torch._nodes import Declined, aten, part, wide
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import name_of, overloads, rule

_ALGORITHMS = {"amax": "max", "amin": "min", "prod": "product", "cumsum": "sum", "cumprod": "product"}
_NORMS = {1: "l1", 2: "l2", math.inf: "abs_max"}


def _axes(x: Value, given: Any) -> list[int]:
    return [given] if isinstance(given, int) else list(given or range(x.ndim))


def _check_rank(x: Value) -> None:
    if x.ndim == 0:
        raise Declined("its input has no dimensions")


def _algorithm(b: Builder) -> str:
    return _ALGORITHMS.get(name_of(b), name_of(b))


def _converted(b: Builder, x: Value) -> Value:
    """PyTorch converts the values to the result's type first. Integers may as well wrap afterwards."""
    are_integers = is_integer(b.dtype) and not x.dtype.is_floating_point
    return x if are_integers else b.operand(x, b.dtype, is_rounded=True)


@rule(aten.sum.dim_IntList, aten.mean.dim, aten.prod.dim_int, *overloads("amax amin"), function="reduce")
def _reduce(b: Builder, x: Value, axes: Any, keeps_axes: bool, *_: object) -> Value:
    return b.reduce(_algorithm(b), _converted(b, x), _axes(x, axes), keeps_axes, wide(b.dtype))


@rule(*overloads("sum mean prod max min"), function="reduce")
def _reduce_all(b: Builder, x: Value, *_: object) -> Value:
    return _reduce(b, x, None, False)


@rule(*overloads("any all", "default", "dim", "dims"), function="reduce")
def _any_or_all(b: Builder, x: Value, axes: Any = None, keeps_axes: bool = False) -> Value:
    """A count also has a value where there is nothing to count."""
    is_any, truths = name_of(b) == "any", b.cast(x, torch.bool)
    counted = truths if is_any else b.unary("logical_not", truths)
    count = b.reduce("sum", counted, [] if axes == [] else _axes(x, axes), keeps_axes)
    return b.binary("ne" if is_any else "eq", count, 0)


@rule(*overloads("argmax argmin"), function="reduce")
def _position(b: Builder, x: Value, axis: int | None, keeps_axes: bool) -> Value:
    if axis is None or x.ndim == 0:
        x, axis = b.reshape(x, [element_count(x.shape)]), 0
    return b.reshape(b.reduce(name_of(b), x, [axis], keeps_axes, torch.int64), b.shape)


@rule(aten.max.dim, aten.min.dim, function="reduce")
def _extreme(b: Builder, x: Value, axis: int, keeps_axes: bool) -> list[Any]:
    _check_rank(x)
    kinds = ((name_of(b), x.dtype), (f"arg{name_of(b)}", torch.int64))
    return [
        part(b.node, at) and b.reduce(alg, x, [axis], keeps_axes, dtype)
        for at, (alg, dtype) in enumerate(kinds)
    ]


@rule(aten.linalg_vector_norm.default, function="reduce")
def _norm(b: Builder, x: Value, order: Any, axes: Any, keeps_axes: bool, _: object) -> Value:
    if order not in _NORMS:
        raise Declined("its order is not 1, 2 or infinite")
    return b.reduce(_NORMS[order], _converted(b, x), _axes(x, axes), keeps_axes)


@rule(*overloads("var std var_mean", "correction"), function="reduce")
def _variance(b: Builder, x: Value, axes: Any, correction: Any, keeps_axes: bool) -> Value | list[Value]:
    _check_rank(x)
    axes = _axes(x, axes)
    # The second mean takes out what rounding left of the first.
    mean = b.reduce("mean", x, axes, True)
    deviations = b.binary("sub", x, mean)
    deviations = b.binary("sub", deviations, b.reduce("mean", deviations, axes, True))
    squares = b.reduce("sum", b.unary("square", deviations), axes, keeps_axes)
    count = b.operand(element_count([x.shape[axis] for axis in axes]), squares.dtype)
    freedom = b.binary("max", b.binary("sub", count, 1 if correction is None else correction), 0)
    variance = b.binary("div", squares, freedom)
    if name_of(b) == "var_mean":
        return [variance, b.reshape(mean, variance.shape)]
    return b.unary("sqrt", variance) if name_of(b) == "std" else variance


@rule(aten.logsumexp.default, function="reduce")
def _log_sum_exp(b: Builder, x: Value, axes: Any, keeps_axes: bool) -> Value:
    x, axes = b.operand(x, b.dtype), _axes(x, axes)
    largest = b.reduce("max", x, axes, True)
    shift = b.select(b.binary("eq", b.unary("abs", largest), math.inf), 0, largest)
    total = b.reduce("sum", b.unary("exp", b.binary("sub", x, shift)), axes, keeps_axes)
    return b.binary("add", b.unary("log", total), b.reshape(shift, total.shape))


@rule(*overloads("cumsum cumprod"), function="scan")
def _scan(b: Builder, x: Value, axis: int, _: object) -> Value:
    _check_rank(x)
    x = _converted(b, x)
    return b.compute(
        b.tensor(x.shape, wide(b.dtype)), "scan", _algorithm(b), axis, Params("ScanParams", {}), x
    )


def _softmax_algorithm(b: Builder) -> str:
    return "log" if "log" in name_of(b) else "plain"


@rule(aten._softmax.default, aten._log_softmax.default, function="softmax")
def _softmax(b: Builder, x: Value, axis: int, _: object) -> Value:
    _check_rank(x)
    b.report_as(name_of(b).removeprefix("_"))
    return b.compute(b.result(), "softmax", _softmax_algorithm(b), axis, x)


@rule(
    aten._softmax_backward_data.default, aten._log_softmax_backward_data.default, function="softmax_backward"
)
def _softmax_backward(b: Builder, gradient: Value, y: Value, axis: int, _: object) -> Value:
    _check_rank(y)
    return b.compute(b.result(), "softmax_backward", _softmax_algorithm(b), axis, y, gradient)
