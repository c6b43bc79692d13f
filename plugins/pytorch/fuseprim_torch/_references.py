"""The operators of `_operators` in PyTorch's arithmetic, for what the library refuses, and for tangents.

Results may be of a wider type and in any layout.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import fuseprim as fp
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import _disable_current_modes

from fuseprim_torch import _operators


def in_order(x: Tensor, dtype: torch.dtype, order: tuple[int, ...]) -> Tensor:
    """Dense, with its axes in that order in memory."""
    if x.dtype == dtype and x.permute(order).is_contiguous():
        return x
    return x.to(dtype).permute(order).contiguous().permute(tuple(map(order.index, range(x.ndim))))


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
    return [y, *(each.squeeze(axes) for each in statistics)]


def _normalization_backward(
    x: Tensor, weight: Any, statistics: Sequence[Tensor], gradient: Tensor, are_given: bool, *rest: Any
) -> Sequence[Tensor]:
    kind, count, _ = rest
    if weight is None:
        weight = _wide(x).new_ones(x.shape[-count:] if kind in ("layer", "rms") else x.shape[1])
    given = statistics if are_given else ()
    inputs = _wide(x), weight, torch.zeros_like(weight)
    return _gradients(lambda x, w, b: _normalization(x, w, b, given, *rest), inputs, _wide(gradient))


def _kept(shape: Sequence[int], seed: Tensor, p: float, *, of_attention: bool = False) -> Tensor:
    """0 for what dropout drops. Only the library knows that."""
    with _disable_current_modes(), fp.preparing(False):
        if not of_attention:
            return fp.fill(torch.empty(shape, device=seed.device), 1, post_ops=[("dropout", p, seed)])
        zeros = torch.zeros((*shape[:-1], 1), device=seed.device)
        # With equal scores and one unit vector for each key, the result is the weights.
        values = torch.eye(shape[3], device=seed.device).expand(*shape[:2], -1, -1)
        return fp.attention(zeros, values[..., :1], values, dropout=(p, seed))


def _dropout(x: Tensor, seed: Tensor, p: float) -> Tensor:
    return torch.where(_kept(x.shape, seed, p) != 0, _wide(x) / (1 - p), 0)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Any, seed: Any, causal: bool, *rest: Any
) -> list[Tensor]:
    scale, p, _ = rest
    k, v = (_wide(each).repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = _wide(q) @ k.mT * scale
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    if causal:
        scores = scores.where(scores.new_ones(scores.shape[2:], dtype=torch.bool).tril(), -math.inf)
    weights = torch._safe_softmax(scores, 3)
    if p:
        weights = torch.where(_kept(scores.shape, seed, p, of_attention=True) != 0, weights / (1 - p), 0)
    return [weights @ v, scores.logsumexp(3)]


def _attention_backward(*arguments: Any) -> Sequence[Tensor]:
    q, k, v, _, _, gradient, mask, *rest = arguments
    inputs = (q, k, v, mask) if rest[-1] else (q, k, v)
    return _gradients(lambda q, k, v, mask=mask: _attention(q, k, v, mask, *rest), inputs, _wide(gradient))


def _cross_entropy(x: Tensor, labels: Tensor, weights: Any, ignored: int, smoothing: float) -> Tensor:
    options: dict[str, Any] = {"ignore_index": ignored, "label_smoothing": smoothing, "reduction": "none"}
    return functional.cross_entropy(_wide(x), labels, None if weights is None else _wide(weights), **options)


def _cross_entropy_backward(x: Tensor, labels: Tensor, weights: Any, gradient: Tensor, *rest: Any) -> Tensor:
    return _gradients(lambda x: [_cross_entropy(x, labels, weights, *rest)], [_wide(x)], gradient)[0]


def rotated(
    x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, is_gradient: bool = False, *_: object
) -> Tensor:
    axis = -1 if interleaved else -2
    first, second = _wide(x).unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(axis)
    sin = -sin if is_gradient else sin
    return torch.stack((first * cos - second * sin, second * cos + first * sin), axis).flatten(-2)


def _resample(x: Tensor, sizes: Any, is_gradient: bool, alg: str, coordinates: str, *rest: Any) -> Tensor:
    if is_gradient:
        given = _wide(x).new_zeros((*x.shape[:2], *sizes))
        return _gradients(
            lambda y: [_resample(y, x.shape[2:], False, alg, coordinates, *rest)], [given], _wide(x)
        )[0]
    options: dict[str, Any] = {"scale_factor": rest[0]} if rest[0] else {"size": sizes}
    if alg == "nearest":
        return functional.interpolate(
            x, mode="nearest" if coordinates == "asymmetric" else "nearest-exact", **options
        )
    mode = ("linear", "bilinear", "trilinear")[x.ndim - 3]
    return functional.interpolate(x, mode=mode, align_corners=coordinates == "align_corners", **options)


def product(x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    """Stands for a product whose batch axes PyTorch had flattened."""
    return x @ w if bias is None else functional.linear(x, w.T, bias)


REFERENCES: dict[object, Callable[..., Any]] = {
    _operators.normalization: _normalization,
    _operators.normalization_backward: _normalization_backward,
    _operators.attention: _attention,
    _operators.attention_backward: _attention_backward,
    _operators.dropout: _dropout,
    _operators.cross_entropy: _cross_entropy,
    _operators.cross_entropy_backward: _cross_entropy_backward,
    _operators.rotary: rotated,
    _operators.resample: _resample,
    product: product,
}
