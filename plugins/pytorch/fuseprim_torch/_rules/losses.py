"""Losses, and their gradients."""

from typing import Any

import torch

from fuseprim_torch import _operators
from fuseprim_torch._builder import Builder, element_count
from fuseprim_torch._nodes import Declined, aten
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import rule

_NONE, _MEAN = 0, 1  # PyTorch's numbers for reductions


def _params(ignored: int, smoothing: float) -> Params:
    fields = {"label_smoothing": smoothing, "ignore_index": ignored, "has_ignore_index": True}
    return Params("CrossEntropyParams", fields)


@rule(_operators.cross_entropy, function="cross_entropy")
def _cross_entropy(b: Builder, x: Value, labels: Value, weights: Any, *options: Any) -> Value:
    return b.compute(b.result(), "cross_entropy", min(1, x.ndim - 1), _params(*options), x, labels, weights)


@rule(_operators.cross_entropy_backward, function="cross_entropy_backward")
def _cross_entropy_backward(
    b: Builder, x: Value, labels: Value, weights: Any, gradient: Value, *rest: Any
) -> Value:
    result, axis = b.result(), min(1, x.ndim - 1)
    b.emit("cross_entropy_backward", axis, _params(*rest), x, labels, weights, gradient, result, None)
    return result


def _reduced(b: Builder, losses: Value, reduction: int) -> Value:
    if reduction == _NONE:
        return losses
    b.report_as("reduce")
    return b.reduce("mean" if reduction == _MEAN else "sum", losses, range(losses.ndim), False)


@rule(aten.mse_loss.default)
def _squared_error(b: Builder, x: Value, target: Value, reduction: int) -> Value:
    return _reduced(b, b.unary("square", b.binary("sub", x, target)), reduction)


@rule(aten.mse_loss_backward.default)
def _squared_error_backward(b: Builder, gradient: Value, x: Value, target: Value, reduction: int) -> Value:
    gradient = b.binary("mul", gradient, 2)
    if reduction == _MEAN:
        gradient = b.binary("div", gradient, element_count(x.shape))
    return b.binary("mul", b.binary("sub", x, target), gradient)


@rule(aten.binary_cross_entropy_with_logits.default)
def _logistic_loss(b: Builder, x: Value, target: Value, weights: Any, of_ones: Any, reduction: int) -> Value:
    target = b.operand(target, b.dtype)
    losses = b.unary("soft_relu", b.unary("neg", x))
    if of_ones:
        losses = b.binary(
            "mul", losses, b.binary("add", b.binary("mul", b.binary("sub", of_ones, 1), target), 1)
        )
    losses = b.binary("add", b.binary("mul", b.binary("sub", 1, target), x), losses)
    return _reduced(b, b.binary("mul", losses, weights) if weights else losses, reduction)


def _labelled(b: Builder, x: Value, labels: Value, weights: Any, ignored: Any) -> tuple[Value, Value, Value]:
    """Which rows count, their labels as indices of elements, and their weights."""
    if x.ndim != 2 or labels.dtype != torch.int64:
        raise Declined("it has no batch, or its labels are bytes")
    counts = b.binary("ne", labels, ignored)
    indices = b.select(counts, b.select(b.binary("lt", labels, 0), x.shape[1], labels), 0)
    if not weights:
        return counts, b.unsqueeze(indices, 1), b.cast(counts, x.dtype)
    chosen = b.compute(b.tensor(labels.shape, x.dtype), "gather", "slices", 0, weights, indices)
    return counts, b.unsqueeze(indices, 1), b.select(counts, chosen, 0)


@rule(aten.nll_loss_forward.default, function="gather_along")
def _likelihood(
    b: Builder, x: Value, labels: Value, weights: Any, reduction: int, ignored: Any
) -> list[Value]:
    counts, indices, weights = _labelled(b, x, labels, weights, ignored)
    chosen = b.squeeze(b.compute(b.tensor(indices.shape, x.dtype), "gather", "elements", 1, x, indices), 1)
    losses = b.select(counts, b.unary("neg", b.binary("mul", chosen, weights)), 0)
    if reduction == _NONE:
        return [losses, b.full((), 0, x.dtype)]
    total, weight = (b.reduce("sum", each, [0], False) for each in (losses, weights))
    return [b.binary("div", total, weight) if reduction == _MEAN else total, weight]


@rule(aten.nll_loss_backward.default)
def _likelihood_backward(b: Builder, gradient: Value, x: Value, labels: Value, *rest: Any) -> Value:
    weights, reduction, ignored, total_weight = rest
    counts, indices, weights = _labelled(b, x, labels, weights, ignored)
    if reduction == _MEAN:
        gradient = b.binary("div", gradient, total_weight)
    of_rows = b.select(counts, b.unary("neg", b.binary("mul", gradient, weights)), 0)
    return b.select(b.binary("eq", indices, b.iota(x.shape[1])), b.unsqueeze(of_rows, 1), 0)
