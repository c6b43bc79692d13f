"""Elementwise operators."""

import functools
import math
from typing import Any

import torch

from fuseprim_torch._builder import Builder, Number, is_integer
from fuseprim_torch._nodes import Declined, aten, value, wide
from fuseprim_torch._recipe import Value
from fuseprim_torch._rules.registry import name_of, overloads, rule
from fuseprim_torch._sizes import Size

_SAME_NAME = """relu tanh exp expm1 log log1p sqrt rsqrt abs neg reciprocal erf sin cos tan atan
    floor ceil round mish hardswish hardsigmoid"""
_UNARY = {name: name for name in _SAME_NAME.split()} | {"sigmoid": "logistic", "silu": "swish"}
# PyTorch computes these powers as the named functions, which differ from pow at -0 and -inf.
_POWERS = {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_GELU = {"none": "gelu_erf", "tanh": "gelu_tanh"}
_BINARY = {
    "mul": "mul",
    "div": "div",
    "maximum": "max",
    "minimum": "min",
    "__lshift__": "shift_left",
    "__rshift__": "shift_right",
    "bitwise_left_shift": "shift_left",
    "bitwise_right_shift": "shift_right",
}
_ANY_OPERANDS = ("default", "Tensor", "Scalar", "Tensor_Scalar", "Scalar_Tensor")


def _operands(b: Builder, *given: Any) -> list[Value]:
    return [b.operand(each, b.dtype) for each in given]


def _rounded(b: Builder, *given: Any) -> list[Value]:
    return [b.operand(each, b.dtype, is_rounded=True) for each in given]


@rule(*overloads(" ".join(_UNARY)))
def _unary(b: Builder, x: Value) -> Value:
    return b.unary(_UNARY[name_of(b)], *_operands(b, x))


@rule(*overloads("log2 log10"))
def _other_logarithm(b: Builder, x: Value) -> Value:
    # In f64, a power of the base gives a whole number once it is rounded.
    if b.dtype == torch.float64:
        raise Declined("a power of its base must give a whole number")
    logarithm = b.unary("log", b.cast(x, torch.float64))
    return b.binary("div", logarithm, math.log(2 if name_of(b) == "log2" else 10))


@rule(aten.trunc.default)
def _truncate(b: Builder, x: Value) -> Value:
    return b.truncate(x)


@rule(*overloads("sign sgn"))
def _sign(b: Builder, x: Value) -> Value:
    return b.binary("sub", b.binary("gt", x, 0), b.binary("lt", x, 0))  # 0 for a NaN


@rule(aten.isnan.default)
def _is_nan(b: Builder, x: Value) -> Value:
    return b.binary("ne", x, x)


@rule(aten.isinf.default)
def _is_infinite(b: Builder, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return b.full(x.shape, 0, torch.bool)
    return b.binary("eq", b.unary("abs", x), math.inf)


@rule(aten.gelu.default)
def _gelu(b: Builder, x: Value, approximate: str) -> Value:
    return b.unary(_GELU[approximate], x)


@rule(aten.leaky_relu.default)
def _leaky_relu(b: Builder, x: Value, slope: Any) -> Value:
    return b.unary("relu", x, slope)


@rule(aten.elu.default)
def _elu(b: Builder, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Value:
    if input_scale != 1:
        raise Declined("it scales its input")
    return _times(b, b.unary("elu", x, alpha), scale)


@rule(aten.softplus.default)
def _softplus(b: Builder, x: Value, beta: Any, threshold: Any) -> Value:
    return b.select(b.binary("gt", _times(b, x, beta), threshold), x, b.unary("soft_relu", x, beta))


@rule(aten.clamp.default, aten.clamp.Tensor, aten.hardtanh.default)
def _clamp(b: Builder, x: Value, low: Any, high: Any) -> Value:
    [x] = _operands(b, x)
    are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
    if are_numbers and low <= high and b.dtype.is_floating_point:
        return b.unary("clip", x, low, high)
    for alg, bound in (("max", low), ("min", high)):
        if bound is not None:
            x = b.binary(alg, x, *_operands(b, bound))
    return x


@rule(aten.clamp_min.default, aten.clamp_min.Tensor)
def _clamp_min(b: Builder, x: Value, low: Any) -> Value:
    return _clamp(b, x, low, None)


@rule(aten.clamp_max.default, aten.clamp_max.Tensor)
def _clamp_max(b: Builder, x: Value, high: Any) -> Value:
    return _clamp(b, x, None, high)


@rule(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _power(b: Builder, x: Any, exponent: Any) -> Value:
    [x] = _operands(b, x)
    if not b.dtype.is_floating_point:
        if exponent != 2:
            raise Declined("it is a power of integers")
        return b.binary("mul", x, x)
    if exponent in _POWERS:
        return b.unary(_POWERS[exponent], x)
    return b.binary("pow", x, *_operands(b, exponent))


@rule(*overloads(" ".join(_BINARY), *_ANY_OPERANDS))
def _binary(b: Builder, x: Any, y: Any) -> Value:
    return b.binary(_BINARY[name_of(b)], *_operands(b, x, y))


def _check_divisor(b: Builder, divisor: Any) -> None:
    is_known = isinstance(divisor, int) and divisor != 0
    if not (b.dtype.is_floating_point or is_known or b.device.type != "cpu"):
        raise Declined("PyTorch checks that an integer divisor is not 0")


@rule(*overloads("floor_divide remainder", *_ANY_OPERANDS))
def _floor_division(b: Builder, x: Any, y: Any) -> Value:
    _check_divisor(b, y)
    if b.dtype.is_floating_point and b.dtype.itemsize == 2:
        raise Declined("PyTorch's kernels differ in how they round its 16-bit steps")
    return b.binary("remainder" if name_of(b) == "remainder" else "floor_div", *_operands(b, x, y))


@rule(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _rounded_division(b: Builder, x: Any, y: Any, mode: str | None) -> Value:
    if mode == "floor":
        return _floor_division(b, x, y)
    if mode is None:
        return b.binary("div", *_operands(b, x, y))
    if b.dtype.is_floating_point:
        return b.truncate(b.cast(b.binary("div", *_operands(b, x, y)), b.dtype))
    _check_divisor(b, y)
    x, y = _operands(b, x, y)
    quotient = b.binary("floor_div", x, y)
    is_inexact = b.binary("ne", b.binary("mul", quotient, y), x)
    return b.binary("add", quotient, b.binary("logical_and", b.binary("lt", quotient, 0), is_inexact))


def _times(b: Builder, x: Value, factor: Any) -> Value:
    return x if factor == 1 else b.binary("mul", x, *_operands(b, factor))


@rule(*overloads("add sub rsub", "Tensor", "Scalar"))
def _sum(b: Builder, x: Any, y: Any, alpha: Any) -> Value:
    x, y = _operands(b, *((y, x) if name_of(b) == "rsub" else (x, y)))
    return b.binary("add" if name_of(b) == "add" else "sub", x, _times(b, y, alpha))


@rule(*overloads("addcmul addcdiv"))
def _add_product(b: Builder, x: Value, y: Value, z: Value, factor: Any) -> Value:
    x, y, z = _operands(b, x, y, z)
    return b.binary("add", x, b.binary(name_of(b).removeprefix("addc"), _times(b, y, factor), z))


def _common_type(*given: Any) -> torch.dtype:
    """A tensor of rank 0, and then a number, only counts if it is of a higher kind."""

    def rank_and_type(x: Any) -> tuple[int, torch.dtype]:
        if isinstance(x, Value):
            return int(x.ndim == 0), x.dtype
        kind = int if isinstance(x, Size) else value(x.node).node.pytype if isinstance(x, Number) else type(x)
        return 2, {bool: torch.bool, int: torch.int64}.get(kind, torch.get_default_dtype())

    def kind(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(is_integer(dtype))

    (rank, dtype), (other_rank, other) = sorted(map(rank_and_type, given), key=lambda each: each[0])
    return torch.promote_types(dtype, other) if rank == other_rank or kind(other) > kind(dtype) else dtype


@rule(*overloads("eq ne lt le gt ge", "Tensor", "Scalar"))
def _compare(b: Builder, *given: Any) -> Value:
    convert = functools.partial(b.operand, dtype=_common_type(*given), is_rounded=True)
    return b.binary(name_of(b), *map(convert, given))


@rule(*overloads("logical_and logical_or logical_xor"))
def _logical(b: Builder, x: Value, y: Value) -> Value:
    return b.binary(name_of(b), *_operands(b, x, y))


@rule(*overloads("bitwise_and bitwise_or bitwise_xor", *_ANY_OPERANDS))
def _bitwise(b: Builder, x: Any, y: Any) -> Value:
    alg = name_of(b).replace("bitwise", "logical") if b.dtype == torch.bool else name_of(b)
    return b.binary(alg, *_operands(b, x, y))


@rule(*overloads("logical_not bitwise_not"))
def _not(b: Builder, x: Value) -> Value:
    return b.unary("logical_not" if b.dtype == torch.bool else "bitwise_not", x)


@rule(aten.where.self)
def _where(b: Builder, condition: Value, chosen: Value, other: Value) -> Value:
    return b.select(condition, *_rounded(b, chosen, other))


@rule(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(b: Builder, x: Value, mask: Value, fill: Any) -> Value:
    return b.select(mask, *_rounded(b, fill, x))


@rule(*overloads("tril triu"))
def _triangle(b: Builder, x: Value, diagonal: Any) -> Value:
    rows = b.binary("add", b.unsqueeze(b.iota(x.shape[-2]), 1), diagonal)
    is_kept = b.binary("le" if name_of(b) == "tril" else "ge", b.iota(x.shape[-1]), rows)
    return b.select(is_kept, x, b.full((), 0, x.dtype))


# Gradients


def _where_inside(b: Builder, gradient: Value, x: Value, low: Any, high: Any = None) -> Value:
    """A product with the derivative would turn an infinite gradient into NaN, where PyTorch gives 0."""
    is_outside = b.binary("le", x, b.operand(low, wide(x.dtype)))
    if high is not None:
        is_outside = b.binary("logical_or", is_outside, b.binary("ge", x, b.operand(high, wide(x.dtype))))
    return b.select(is_outside, 0, gradient)


rule(aten.threshold_backward.default, aten.hardtanh_backward.default)(_where_inside)


@rule(aten.hardsigmoid_backward.default)
def _hardsigmoid_backward(b: Builder, gradient: Value, x: Value) -> Value:
    return _where_inside(b, _times(b, gradient, 1 / 6), x, -3, 3)


@rule(aten.hardswish_backward.default)
def _hardswish_backward(b: Builder, gradient: Value, x: Value) -> Value:
    return _where_inside(b, b.gradient("hardswish", "src", x, gradient), x, -3)


@rule(aten.leaky_relu_backward.default)
def _leaky_relu_backward(b: Builder, gradient: Value, x: Value, slope: Any, _: bool) -> Value:
    return b.gradient("relu", "src", x, gradient, slope)


@rule(aten.elu_backward.default)
def _elu_backward(b: Builder, gradient: Value, alpha: Any, scale: Any, input_scale: Any, *rest: Any) -> Value:
    is_result, x = rest
    if input_scale != 1 or (is_result and scale != 1):
        raise Declined("it scales its input")
    return _times(b, b.gradient("elu", "dst" if is_result else "src", x, gradient, alpha), scale)


@rule(aten.softplus_backward.default)
def _softplus_backward(b: Builder, gradient: Value, x: Value, beta: Any, threshold: Any) -> Value:
    is_linear = b.binary("gt", _times(b, x, beta), threshold)
    return b.select(is_linear, gradient, b.gradient("soft_relu", "src", x, gradient, beta))


@rule(aten.gelu_backward.default)
def _gelu_backward(b: Builder, gradient: Value, x: Value, approximate: str) -> Value:
    return b.gradient(_GELU[approximate], "src", x, gradient)


@rule(*overloads("silu_backward mish_backward tanh_backward sigmoid_backward"))
def _activation_backward(b: Builder, gradient: Value, x: Value) -> Value:
    name = name_of(b).removesuffix("_backward")
    return b.gradient(_UNARY[name], "dst" if name in ("tanh", "sigmoid") else "src", x, gradient)


@rule(aten.native_dropout_backward.default)
def _masked_gradient(b: Builder, gradient: Value, mask: Value, scale: Any) -> Value:
    return _times(b, b.binary("mul", gradient, mask), scale)
