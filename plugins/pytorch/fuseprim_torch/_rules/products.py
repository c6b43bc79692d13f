"""Matrix products and convolutions."""

from typing import Any

import torch

from fuseprim_torch import _references
from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import Declined, aten, part, wide
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import overloads, rule


def _math(b: Builder, x: Value, switch: str) -> str | None:
    if not x.dtype.is_floating_point:
        raise Declined(f"it multiplies {x.dtype}")
    return switch if b.device.type == "cuda" and x.dtype == torch.float32 else None


@rule(*overloads("mm bmm mv dot"), _references.product, function="matmul")
def _product(b: Builder, x: Value, w: Value, bias: Value | None = None) -> Value:
    return b.compute(b.result(), "matmul", x, w, bias, math=_math(b, x, "product"))


@rule(*overloads("addmm baddbmm addmv"), function="matmul")
def _added_product(b: Builder, bias: Value, x: Value, w: Value, beta: Any, alpha: Any) -> Value:
    if alpha == 1 and beta == 1:
        return _product(b, x, w, bias)
    if not isinstance(alpha, int | float) or not isinstance(beta, int | float) or alpha == 0:
        raise Declined("alpha is 0, or a factor changes between calls")
    y = b.compute(b.tensor(b.shape, wide(b.dtype)), "matmul", x, w, None, math=_math(b, x, "product"))
    if alpha != 1:
        y = b.binary("mul", y, alpha)
    return y if beta == 0 else b.binary("add", y, bias if beta == 1 else b.binary("mul", bias, beta))


@rule(aten._grouped_mm.default, function="grouped_matmul")
def _grouped_product(b: Builder, x: Value, w: Value, ends: Value | None, bias: Any, _: object) -> Value:
    math = _math(b, x, "product")
    if bias or (x.ndim, w.ndim) == (3, 2):
        raise Declined("it has a bias, or its groups are columns")
    if ends is None:
        return _product(b, x, w)
    if w.ndim == 3:
        return b.compute(b.result(), "grouped_matmul", x, w, ends, None, None, math=math)
    b.report_as("grouped_matmul_backward_weights")
    result = b.result()
    b.emit("grouped_matmul_backward_weights", b.transpose(x), w, ends, None, result, None, math=math)
    return result


def per_axis(given: list[Any], count: int) -> list[int]:
    if not all(isinstance(each, int) for each in given):
        raise Declined("its window changes between calls")
    return list(given) * (count if len(given) == 1 else 1)


def _window(x: Value, w: Value, stride: Any, padding: Any, dilation: Any, groups: Any) -> dict[str, Any]:
    if x.ndim != w.ndim:
        raise Declined("its input has no batch dimension")
    if 0 in x.shape[1:]:
        raise Declined("its input is empty")
    lists = {"strides": stride, "dilations": dilation, "padding_begin": padding, "padding_end": padding}
    fields: dict[str, Any] = {name: per_axis(given, x.ndim - 2) for name, given in lists.items()}
    if min(fields["padding_begin"]) < 0:
        raise Declined("its padding is negative")
    return fields | {"groups": per_axis([groups], 1)[0]}


@rule(aten.convolution.default, function="conv")
def _convolution(b: Builder, x: Value, w: Value, bias: Value | None, *geometry: Any) -> Value:
    stride, padding, dilation, is_transposed, output_padding, groups = geometry
    fields = _window(x, w, stride, padding, dilation, groups)
    if is_transposed:
        b.report_as("conv_transpose")
        fields |= {"transposed": True, "output_padding": per_axis(output_padding, x.ndim - 2)}
        w = b.transpose(b.reshape(w, (groups, w.shape[0] // groups, *w.shape[1:])), 1, 2)
    params = Params("ConvolutionParams", fields)
    return b.compute(b.result(), "convolution", params, x, w, bias, math=_math(b, x, "convolution"))


@rule(aten.convolution_backward.default, function="conv_backward")
def _convolution_backward(
    b: Builder, gradient: Value, x: Value, w: Value, _: object, *rest: Any
) -> list[Any]:
    stride, padding, dilation, is_transposed, output_padding, groups, _ = rest
    fields = _window(x, w, stride, padding, dilation, groups)
    if is_transposed and any(
        extra >= step for extra, step in zip(output_padding, fields["strides"], strict=False)
    ):
        raise Declined("its output padding is as large as its stride")
    params, math = Params("ConvolutionParams", fields), _math(b, x, "convolution")
    of_x, of_w, of_bias = b.result_if_used(0), b.result_if_used(1), None
    # A transposed convolution is a convolution's data gradient, so x and the gradient trade places.
    if of_x and is_transposed:
        b.report_as("conv")
        b.emit("convolution", params, gradient, w, None, of_x, math=math)
    elif of_x:
        b.report_as("conv_backward_data")
        b.emit("convolution_backward_data", params, w, gradient, of_x, math=math)
    if of_w:
        b.report_as("conv_backward_weights")
        pair = (gradient, x) if is_transposed else (x, gradient)
        b.emit("convolution_backward_weights", params, *pair, of_w, None, math=math)
    if part(b.node, 2):
        b.report_as("reduce")
        of_bias = b.reduce("sum", gradient, [0, *range(2, x.ndim)], False)
    return [of_x, of_w, of_bias]
