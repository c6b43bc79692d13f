"""The library's larger primitives as PyTorch operators, with their shapes and gradients.

They exist only between tracing and translation, so they need no kernels.
`order` is the memory order of the result that PyTorch's own operator would give.
"""

from typing import Any

import torch
from torch import Tensor

from fuseprim_torch._nodes import dense_strides, memory_order, wide

_library = torch.library.Library("fuseprim", "DEF")


def _define(name: str, arguments: str, results: str = "Tensor[]", *tags: torch.Tag) -> Any:
    _library.define(f"{name}({arguments}) -> {results}", tags=tags)
    return getattr(torch.ops.fuseprim, name).default


# `count` is that of the axes, or of the groups. Statistics are the mean, except for "rms", and the variance.
# Unless they are given, they follow the first result.
normalization = _define(
    "normalization",
    "Tensor x, Tensor? weight, Tensor? bias, Tensor[] given, str kind, int count, float eps, int[] order",
)
# Gives the gradient of x, and those of the weight and the bias.
normalization_backward = _define(
    "normalization_backward",
    "Tensor x, Tensor? weight, Tensor[] statistics, Tensor gradient, bool are_given, "
    "str kind, int count, float eps",
)
attention = _define(
    "attention",
    "Tensor q, Tensor k, Tensor v, Tensor? mask, Tensor? seed, bool causal, float scale, float dropout, "
    "int[] order",
)
# Gives the gradients of q, k and v, and with `of_mask` the mask's.
attention_backward = _define(
    "attention_backward",
    "Tensor q, Tensor k, Tensor v, Tensor y, Tensor log_sum_exp, Tensor gradient, Tensor? mask, "
    "Tensor? seed, bool causal, float scale, float dropout, bool of_mask",
)
# An s64 from PyTorch's generator for that tensor's device. `_simplification` draws all of a graph's at once.
seed = _define("seed", "Tensor like", "Tensor", torch.Tag.nondeterministic_seeded)
dropout = _define("dropout", "Tensor x, Tensor seed, float p", "Tensor", torch.Tag.pointwise)
# The loss of each row, in the wide type.
cross_entropy = _define(
    "cross_entropy", "Tensor x, Tensor labels, Tensor? weights, int ignored, float smoothing", "Tensor"
)
cross_entropy_backward = _define(
    "cross_entropy_backward",
    "Tensor x, Tensor labels, Tensor? weights, Tensor gradient, int ignored, float smoothing",
    "Tensor",
)
rotary = _define(
    "rotary",
    "Tensor x, Tensor cos, Tensor sin, bool interleaved, bool is_gradient, ScalarType dtype, int[] order",
    "Tensor",
)
resample = _define(
    "resample",
    "Tensor x, SymInt[] sizes, bool is_gradient, str alg, str coordinates, float[] factors, int[] order",
    "Tensor",
)


def _empty(x: Tensor, shape: Any, order: list[int], dtype: torch.dtype | None = None) -> Tensor:
    return x.new_empty_strided(shape, dense_strides(shape, order), dtype=dtype)


def _wide(x: Tensor, shape: Any) -> Tensor:
    return x.new_empty(shape, dtype=wide(x.dtype))


def _normalization_shapes(
    x: Tensor, weight: Any, bias: Any, given: Any, kind: str, count: int, _: float, order: list[int]
) -> Any:
    y = _empty(x, x.shape, order)
    if given:
        return [y]
    shape = x.shape[1:2] if kind == "batch" else (x.shape[0], count) if kind == "group" else x.shape[:-count]
    return [y, *(_wide(x, shape) for _ in range(1 if kind == "rms" else 2))]


def _normalization_backward_shapes(x: Tensor, weight: Tensor | None, *rest: Any) -> list[Tensor]:
    kind, count, _ = rest[-3:]
    shape = x.shape[-count:] if kind in ("layer", "rms") else x.shape[1:2]
    like = x if weight is None else weight
    return [torch.empty_like(x), like.new_empty(shape), like.new_empty(shape)]


def _save_normalization(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    x, weight, bias, given, *ctx.parameters, _ = inputs
    ctx.has_bias, ctx.given_count = bias is not None, len(given)
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(x, weight, *given, *output[1:])


def _differentiate_normalization(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    x, weight, *statistics = ctx.saved_tensors
    results = normalization_backward(
        x, weight, statistics, gradients[0], ctx.given_count > 0, *ctx.parameters
    )
    of_weight, of_bias = None if weight is None else results[1], results[2] if ctx.has_bias else None
    return results[0], of_weight, of_bias, [None] * ctx.given_count, None, None, None, None


def _attention_shapes(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> list[Tensor]:
    return [_empty(q, (*q.shape[:3], v.shape[3]), rest[-1]), _wide(q, q.shape[:3])]


def _attention_backward_shapes(*arguments: Any) -> list[Tensor]:
    mask, of_mask = arguments[6], arguments[-1]
    return [torch.empty_like(each) for each in arguments[:3]] + (
        [mask.new_empty(mask.shape)] if of_mask else []
    )


def _save_attention(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    q, k, v, mask, seed, *ctx.parameters, _ = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(q, k, v, *output, mask, seed)


def _differentiate_attention(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    *tensors, mask, seed = ctx.saved_tensors
    of_mask = ctx.needs_input_grad[3]
    results = attention_backward(*tensors, gradients[0], mask, seed, *ctx.parameters, of_mask)
    return *results[:3], results[3] if of_mask else None, *[None] * 5


def _save_dropout(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, seed, ctx.p = inputs
    ctx.save_for_backward(seed)


def _differentiate_dropout(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return dropout(gradient, *ctx.saved_tensors, ctx.p), None, None


def _save_cross_entropy(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.parameters = inputs[3:]
    ctx.save_for_backward(*inputs[:3])


def _differentiate_cross_entropy(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return cross_entropy_backward(*ctx.saved_tensors, gradient, *ctx.parameters), *[None] * 4


def _save_rotary(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, cos, sin, interleaved, is_gradient, *_ = inputs
    ctx.parameters = interleaved, not is_gradient, x.dtype, memory_order(x)
    ctx.save_for_backward(cos, sin)


def _differentiate_rotary(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return rotary(gradient, *ctx.saved_tensors, *ctx.parameters), *[None] * 6


def _save_resample(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, _, is_gradient, *rest = inputs
    ctx.parameters = x.shape[2:], not is_gradient, *rest


def _differentiate_resample(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return resample(gradient, *ctx.parameters), *[None] * 6


def _register(operator: Any, shapes: Any, save: Any = None, differentiate: Any = None) -> None:
    torch.library.register_fake(operator, shapes, lib=_library)
    if differentiate:
        torch.library.register_autograd(operator, differentiate, setup_context=save, lib=_library)


_register(normalization, _normalization_shapes, _save_normalization, _differentiate_normalization)
_register(normalization_backward, _normalization_backward_shapes)
_register(attention, _attention_shapes, _save_attention, _differentiate_attention)
_register(attention_backward, _attention_backward_shapes)
_register(seed, lambda like: like.new_empty((), dtype=torch.int64))
_register(dropout, lambda x, *_: torch.empty_like(x), _save_dropout, _differentiate_dropout)
_register(
    cross_entropy,
    lambda x, labels, *_: _wide(x, labels.shape),
    _save_cross_entropy,
    _differentiate_cross_entropy,
)
_register(cross_entropy_backward, lambda x, *_: x.new_empty(x.shape))
_register(
    rotary, lambda x, *rest: _empty(x, x.shape, rest[-1], rest[-2]), _save_rotary, _differentiate_rotary
)
_register(
    resample,
    lambda x, sizes, *rest: _empty(x, (*x.shape[:2], *sizes), rest[-1]),
    _save_resample,
    _differentiate_resample,
)
