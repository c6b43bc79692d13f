"""Attention's formula in f64, and PyTorch's three ways to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any

import fuseprim as fp
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from bench.contenders.contender import Declined
from bench.operations.attention_options import AttentionOptions
from bench.problem import SEED

Tensors = dict[str, torch.Tensor]
Run = Callable[[], torch.Tensor]
_ROWS_AT_ONCE = 2048  # all the scores would not fit in memory


class _Rules:
    """Over indices that broadcast together, in the form that FlexAttention takes."""

    def __init__(self, op: AttentionOptions, given: Tensors) -> None:
        device = given["query"].device
        self.op, self.slopes = op, given.get("slopes")
        self.lengths = torch.tensor(op.key_lengths, device=device) if op.key_lengths else None
        self.rows, self.columns = (torch.arange(size, device=device) for size in (op.queries, op.keys))
        self.sequence = torch.bucketize(self.rows, self.rows.new_tensor(op.ends()), right=True)
        self.hides = bool(op.causal or op.key_lengths or op.packed)

    def _distance(self, b: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
        return i + ((self.op.keys if self.lengths is None else self.lengths[b]) - self.op.queries) - j

    def sees(self, b: Any, _: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
        op, distance = self.op, self._distance(b, i, j)
        seen = distance >= 0 if op.causal else j >= 0 if self.lengths is None else j < self.lengths[b]
        if op.window:
            seen = seen & (distance < op.window)
        return seen & (self.sequence[i] == self.sequence[j]) if op.packed else seen

    def modified(self, score: torch.Tensor, b: Any, h: Any, i: torch.Tensor, j: torch.Tensor) -> torch.Tensor:
        if self.op.softcap:
            score = self.op.softcap * torch.tanh(score / self.op.softcap)
        return score if self.slopes is None else score - self.slopes[h] * self._distance(b, i, j).abs()

    def mask(self) -> torch.Tensor:
        shape = self.op.mask_shape
        entries = torch.arange(shape[0], device=self.rows.device).view(-1, 1, 1, 1)
        return self.sees(entries, 0, self.rows[: shape[2], None], self.columns).expand(shape)


def _with_batch(tensor: torch.Tensor, op: AttentionOptions) -> torch.Tensor:
    return tensor.transpose(0, 1)[None] if op.has_ends else tensor


def _as_given(tensor: torch.Tensor, op: AttentionOptions) -> torch.Tensor:
    return tensor[0].transpose(0, 1) if op.has_ends else tensor


def _cache(op: AttentionOptions, given: Tensors, name: str) -> torch.Tensor:
    """[batch, heads, keys, depth]"""
    cache = given[name]
    if op.cache:
        scales = given[f"{name}_scales"]
        cache = cache * (scales.view(*cache.shape[:3], 1) if op.cache == "s8" else scales)
    if not op.page_size:
        return _with_batch(cache, op)
    return cache[given["page_table"].long()].transpose(1, 2).flatten(2, 3)[:, :, : op.keys]


def _kept(op: AttentionOptions, given: Tensors) -> torch.Tensor:
    """Our dropout's choice, which shows in the result if the values are the identity."""
    assert not op.packed
    zero = given["query"].new_zeros((), dtype=torch.float32)
    q, k = zero.expand(op.batch, op.heads, op.queries, 1), zero.expand(op.batch, 1, op.keys, 1)
    v = torch.eye(op.keys, device=zero.device).expand(op.batch, 1, -1, -1)
    return fp.attention(q, k, v, dropout=(op.dropout, SEED)) != 0


def _sequences(op: AttentionOptions, given: Tensors) -> Iterator[tuple[AttentionOptions, Tensors]]:
    """Packed queries over a paged cache, one sequence at a time."""
    for entry, (start, end) in enumerate(pairwise([0, *op.ends()])):
        own = replace(op, queries=end - start, packed=(), key_lengths=(op.key_lengths[entry],))
        query = _with_batch(given["query"][start:end], op)
        yield own, given | {"query": query, "page_table": given["page_table"][entry, None]}


def reference(op: AttentionOptions, given: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    """The main output and the log-sum-exp."""
    if op.packed and op.page_size:
        results, sums = zip(*(reference(*each) for each in _sequences(op, given)), strict=True)
        return _as_given(torch.cat(results, 2), op), _as_given(torch.cat(sums, 2), op)
    rules, group = _Rules(op, given), op.heads // op.key_heads
    q, k, v = _with_batch(given["query"], op), _cache(op, given, "key"), _cache(op, given, "value")
    kept = _kept(op, given) if op.dropout else None
    result, log_sum_exp = torch.empty_like(q), q.new_empty(q.shape[:3])
    heads = torch.arange(op.heads, device=q.device).view(-1, 1, 1)
    for b, key_head, row in product(
        range(op.batch), range(op.key_heads), range(0, op.queries, _ROWS_AT_ONCE)
    ):
        part = b, slice(key_head * group, (key_head + 1) * group), slice(row, row + _ROWS_AT_ONCE)
        at = b, heads[part[1]], rules.rows[part[2], None], rules.columns
        queries = q[part].detach().requires_grad_(op.has_gradient)
        scores = rules.modified(queries @ k[b, key_head].mT * op.depth**-0.5, *at)
        if op.bias:
            scores = scores + given["mask"].expand(op.batch, op.heads, -1, -1)[part]
        if rules.hides:
            scores = scores.masked_fill(~rules.sees(*at), -math.inf)
        total = scores.logsumexp(-1, keepdim=True)
        if op.sinks:
            total = total.logaddexp(given["sinks"][at[1]])
        weights = (scores - total).exp()
        t = (weights if kept is None else weights * kept[part] / (1 - op.dropout)) @ v[b, key_head]
        if op.has_gradient:
            diff_dst, dst = (_with_batch(given[name], op)[part] for name in ("diff_dst", "dst"))
            # The formula takes delta from dst as it is given, which is rounded.
            delta_error = ((t.detach() - dst) * diff_dst).sum(-1, keepdim=True)
            (t,) = torch.autograd.grad((t, total), queries, (diff_dst, delta_error))
        result[part], log_sum_exp[part] = t, total.detach()[..., 0]
    return _as_given(result, op), _as_given(log_sum_exp, op)


def prepare(op: AttentionOptions, given: Tensors) -> None:
    # Sharper weights keep the mean of many values as large as that of a few.
    given["query"].mul_(3)
    listed: dict[str, Sequence[float]] = {
        "query_ends": op.ends(),
        "key_ends": op.ends(),
        "key_lengths": op.key_lengths,
    }
    listed["slopes"] = [2 ** (-8 * (head + 1) / op.heads) for head in range(op.heads)]
    for name, tensor in given.items():
        if name in listed:
            tensor.copy_(torch.tensor(listed[name]))
        elif name == "page_table":
            tensor.copy_(torch.randperm(tensor.numel()).view(tensor.shape))
        elif name.endswith("_scales"):
            tensor.uniform_(0.75, 1.25).div_(74 if op.cache == "s8" else 1)
    if op.as_mask:
        mask, seen = given["mask"], _Rules(op, given).mask()
        # Hugging Face's float masks hold the lowest number.
        mask.copy_(seen) if op.as_mask == "bool" else mask.zero_().masked_fill_(
            ~seen, torch.finfo(mask.dtype).min
        )
    if op.has_gradient:
        widened = {name: tensor.double() for name, tensor in given.items()}
        for name, values in zip(
            ("dst", "log_sum_exp"), reference(replace(op, passes="forward"), widened), strict=True
        ):
            given[name].copy_(values)


def _passes(
    op: AttentionOptions, given: Tensors, forward: Callable[..., torch.Tensor], *more: torch.Tensor
) -> Run:
    """`forward` takes q, k, v, and any further tensor that has a gradient."""
    if op.page_size or op.cache:
        raise Declined("it has no such cache")
    inputs = [*(_with_batch(given[name], op) for name in ("query", "key", "value")), *more]
    if not op.has_gradient:
        return lambda: _as_given(forward(*inputs), op)
    leaves, diff_dst = [each.detach().requires_grad_() for each in inputs], _with_batch(given["diff_dst"], op)
    if op.passes == "both":
        return lambda: _as_given(torch.autograd.grad(forward(*leaves), leaves, diff_dst)[0], op)
    y = forward(*leaves)
    return lambda: _as_given(torch.autograd.grad(y, leaves, diff_dst, retain_graph=True)[0], op)


def _fused(op: AttentionOptions, given: Tensors) -> Callable[..., torch.Tensor]:
    """What PyTorch's function has no option for goes into a mask, which is made beforehand."""
    if op.softcap or op.sinks:
        raise Declined("it has no soft cap or sinks")
    mask = given.get("mask")
    is_square = op.queries == op.keys and not (op.window or op.key_lengths or op.packed or op.alibi)
    is_causal = op.causal and is_square and mask is None
    if mask is None and not is_causal and (op.causal or op.key_lengths or op.packed or op.alibi):
        rules = _Rules(op, given)
        mask = rules.mask()
        if op.alibi:
            heads = torch.arange(op.heads, device=mask.device).view(-1, 1, 1)
            bias = rules.modified(
                mask.new_zeros((), dtype=torch.float32), 0, heads, rules.rows[:, None], rules.columns
            )
            mask = torch.where(mask, bias, -math.inf).to(given["query"].dtype)
    is_grouped = op.heads != op.key_heads
    return lambda q, k, v, bias=mask: scaled_dot_product_attention(
        q, k, v, bias, op.dropout, is_causal, enable_gqa=is_grouped
    )


def eager(op: AttentionOptions, given: Tensors) -> Run:
    return _passes(op, given, _fused(op, given), *[given["mask"]] if op.bias else [])


def _cudnn(op: AttentionOptions, given: Tensors) -> Run:
    if not given["query"].is_cuda:
        raise Declined("it needs a GPU")
    fused = _fused(op, given)

    def forward(*inputs: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return fused(*inputs)

    return _passes(op, given, forward, *[given["mask"]] if op.bias else [])


def _flex(op: AttentionOptions, given: Tensors) -> Run:
    """Its mask of blocks is made beforehand. Only a GPU compiles it, so that a rehearsal stays quick."""
    device, rules = given["query"].device, _Rules(op, given)
    if op.bias or op.dropout or op.sinks:
        raise Declined("it has no dropout or sinks, and a bias is not translated")
    if op.has_gradient and device.type == "cpu":
        raise Declined("it has no gradient on the CPU")
    function: Callable[..., Any] = flex_attention
    if device.type == "cuda":
        torch.compiler.reset()
        function = torch.compile(flex_attention, dynamic=False)

    # It counts a function's parameters, which for a bound method would include self.
    def mask_mod(b: Any, h: Any, i: Any, j: Any) -> torch.Tensor:
        return rules.sees(b, h, i, j)

    def score_mod(score: Any, b: Any, h: Any, i: Any, j: Any) -> torch.Tensor:
        return rules.modified(score, b, h, i, j)

    options: dict[str, Any] = {"enable_gqa": op.heads != op.key_heads}
    if rules.hides:
        entries = op.batch if op.key_lengths else None
        options["block_mask"] = create_block_mask(mask_mod, entries, None, op.queries, op.keys, device=device)
    if op.softcap or op.alibi:
        options["score_mod"] = score_mod
    return _passes(op, given, partial(function, **options))


PEERS = {"cudnn": _cudnn, "flex": _flex}
