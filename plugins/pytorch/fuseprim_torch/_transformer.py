"""The fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoderLayer`, in plain operators."""

import math
from typing import Any

from torch import Tensor
from torch.nn import functional

_KEY_PADDING = 1  # the `mask_type` of a mask [batch, keys]


def self_attention(
    q: Tensor, k: Tensor, v: Tensor, width: int, heads: int, *rest: Any
) -> tuple[Tensor, Tensor | None]:
    """The arguments are those of `torch._native_multi_head_attention`."""
    weights, biases, out_weight, out_bias, *options = rest
    mask, needs_weights, averages, mask_type = options + [None, True, True, None][len(options) :]
    if q is k and k is v:
        parts = functional.linear(q, weights, biases).chunk(3, -1)
    else:
        parts = tuple(map(functional.linear, (q, k, v), weights.chunk(3), biases.chunk(3)))
    q, k, v = (each.unflatten(-1, (heads, width // heads)).transpose(1, 2) for each in parts)
    # Anything but 0 hides a key.
    hidden = None if mask is None else (mask[:, None, None] if mask_type == _KEY_PADDING else mask).bool()
    probabilities = None
    if needs_weights:
        scores = q @ k.mT * (width // heads) ** -0.5
        probabilities = (scores if hidden is None else scores.masked_fill(hidden, -math.inf)).softmax(-1)
        y = probabilities @ v
        probabilities = probabilities.mean(1) if averages else probabilities
    else:
        y = functional.scaled_dot_product_attention(q, k, v, None if hidden is None else ~hidden)
    return functional.linear(y.transpose(1, 2).flatten(2), out_weight, out_bias), probabilities


def encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    """The arguments are those of `torch._transformer_encoder_layer_fwd`."""
    projections, (is_gelu, normalizes_first, eps) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[at : at + 2] for at in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(y: Tensor) -> Tensor:
        return self_attention(y, y, y, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(y: Tensor) -> Tensor:
        y = functional.linear(y, *up)
        return functional.linear(functional.gelu(y) if is_gelu else y.relu(), *down)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if normalizes_first:
            x = block(functional.layer_norm(x, (width,), weight, bias, eps)) + x
        else:
            x = functional.layer_norm(block(x) + x, (width,), weight, bias, eps)
    return x
