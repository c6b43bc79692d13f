"""Normalization and attention as PyTorch operators, with their shapes and gradients.

They exist only between tracing and lowering, which always turns them into calls. So they need no kernels.
`order` is the memory order of the result that PyTorch's own operator would give.
"""

from typing import Any

import torch
from torch import Tensor

from fuseprim_torch._nodes import dense_strides

_library = torch.library.Library("fuseprim", "DEF")


def _define(name: str, arguments: str) -> Any:
    _library.define(f"{name}({arguments}) -> Tensor[]")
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
    "attention", "Tensor q, Tensor k, Tensor v, Tensor? mask, bool causal, float? scale, int[] order"
)
# Gives the gradients of q, k and v, and with `of_mask` the mask's.
attention_backward = _define(
    "attention_backward",
    "Tensor q, Tensor k, Tensor v, Tensor y, Tensor log_sum_exp, Tensor gradient, Tensor? mask, bool causal, "
    "float? scale, bool of_mask",
)


def _empty(x: Tensor, shape: Any, order: list[int]) -> Tensor:
    return x.new_empty_strided(shape, dense_strides(shape, order))


def _wide(x: Tensor, shape: Any) -> Tensor:
    return x.new_empty(shape, dtype=torch.promote_types(x.dtype, torch.float32))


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
    mask, _, _, of_mask = arguments[-4:]
    return [torch.empty_like(each) for each in arguments[:3]] + (
        [mask.new_empty(mask.shape)] if of_mask else []
    )


def _save_attention(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    q, k, v, mask, *ctx.parameters, _ = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(q, k, v, *output, mask)


def _differentiate_attention(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    *tensors, mask = ctx.saved_tensors
    of_mask = ctx.needs_input_grad[3]
    results = attention_backward(*tensors, gradients[0], mask, *ctx.parameters, of_mask)
    return *results[:3], results[3] if of_mask else None, None, None, None


torch.library.register_fake(normalization, _normalization_shapes, lib=_library)
torch.library.register_fake(normalization_backward, _normalization_backward_shapes, lib=_library)
torch.library.register_fake(attention, _attention_shapes, lib=_library)
torch.library.register_fake(attention_backward, _attention_backward_shapes, lib=_library)
torch.library.register_autograd(
    normalization, _differentiate_normalization, setup_context=_save_normalization, lib=_library
)
torch.library.register_autograd(
    attention, _differentiate_attention, setup_context=_save_attention, lib=_library
)
