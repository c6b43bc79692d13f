"""The operators of `_operators` in PyTorch's arithmetic, for arguments that the library refuses."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fuseprim_torch import _operators


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _gradients(function: Callable[..., Any], inputs: Sequence[Tensor], gradient: Tensor) -> Sequence[Tensor]:
    leaves = [x.detach().requires_grad_() for x in inputs]
    with torch.enable_grad():
        return torch.autograd.grad(function(*leaves)[0], leaves, gradient)


def _normalization(
    x: Tensor, weight: Any, bias: Any, given: Sequence[Tensor], kind: str, count: int, eps: float, *_: object
) -> list[Tensor]:
    sets = _wide(x).reshape(len(x), count, -1) if kind == "group" else _wide(x)
    axes = {"batch": (0, *range(2, x.ndim)), "group": (2,)}.get(kind, tuple(range(-count, 0)))
    shape = (-1, *[1] * (x.ndim - 2)) if kind in ("batch", "group") else x.shape[-count:]
    if given:
        mean, variance = (_wide(each).reshape(shape) for each in given)
    else:
        mean = sets.new_zeros(()) if kind == "rms" else sets.mean(axes, keepdim=True)
        variance = (sets - mean).square().mean(axes, keepdim=True)
    y = ((sets - mean) * (variance + eps).rsqrt()).reshape(x.shape)
    y = y if weight is None else y * weight.reshape(shape)
    y = y if bias is None else y + bias.reshape(shape)
    statistics = [] if given else [variance] if kind == "rms" else [mean, variance]
    return [y.to(x.dtype), *(each.squeeze(axes) for each in statistics)]


def _normalization_backward(
    x: Tensor, weight: Any, statistics: Sequence[Tensor], gradient: Tensor, are_given: bool, *rest: Any
) -> Sequence[Tensor]:
    kind, count, _ = rest
    if weight is None:
        weight = x.new_ones(x.shape[-count:] if kind in ("layer", "rms") else x.shape[1])
    given = statistics if are_given else ()
    inputs = x, weight, torch.zeros_like(weight)
    return _gradients(lambda x, w, b: _normalization(x, w, b, given, *rest), inputs, gradient)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: Any, *_: object
) -> list[Tensor]:
    k, v = (_wide(each).repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = _wide(q) @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    if causal:
        scores = scores.where(scores.new_ones(scores.shape[2:], dtype=torch.bool).tril(), -math.inf)
    return [(torch._safe_softmax(scores, 3) @ v).to(q.dtype), scores.logsumexp(3)]


def _attention_backward(*arguments: Any) -> Sequence[Tensor]:
    q, k, v, _, _, gradient, mask, causal, scale, of_mask = arguments
    inputs = (q, k, v, mask) if of_mask else (q, k, v)
    return _gradients(lambda q, k, v, mask=mask: _attention(q, k, v, mask, causal, scale), inputs, gradient)


REFERENCES: dict[object, Callable[..., Any]] = {
    _operators.normalization: _normalization,
    _operators.normalization_backward: _normalization_backward,
    _operators.attention: _attention,
    _operators.attention_backward: _attention_backward,
}
