"""Attention and its gradient, on both engines."""

from __future__ import annotations

import math
from typing import Any

from bench.operations.attention import INTERLEAVED_HEADS, attention, gradient_of, varied
from bench.problem import Problem
from bench.row import LEVEL, Row, Target
from bench.rows.gpu import level_with


def _against_eager(group: str, name: str, problem: Problem, *floors: str) -> Row:
    return Row(group, name, problem, (Target(("eager",), LEVEL),), (*floors, "eager"))


def _against(peer: str, factor: float, name: str, problem: Problem) -> Row:
    return Row("attention_variants", name, problem, (Target((peer,), factor),), (peer, "cudnn"))


def _against_own(
    baseline: Problem,
    factor: float,
    name: str,
    *peers: str,
    group: str = "attention_variants",
    **options: Any,
) -> Row:
    """The baseline with further options."""
    return Row(group, name, varied(baseline, **options), (Target(("baseline",), factor),), peers, baseline)


def _one_query(dtype: str, batch: int, heads: int, key_heads: int, keys: int, depth: int = 128) -> Problem:
    return attention(dtype, (batch, heads, 1, depth), key_heads=key_heads, keys=keys)


_CAUSAL = attention("bf16", (4, 32, 4096, 128), causal=True)
_ENCODER = attention("f16", (32, 12, 512, 64), layout=INTERLEAVED_HEADS)
_GROUPED = attention("bf16", (2, 32, 2048, 128), causal=True, key_heads=8)
_SINGLE = attention("f32", (4, 16, 1024, 64))
_SWEEP = {
    "encoder": _ENCODER,
    "encoder_backward": gradient_of(_ENCODER),
    "encoder_masked": varied(_ENCODER, bias="per_entry"),
    "long_masked": attention("bf16", (2, 16, 2048, 128), bias="per_entry"),
    "grouped": _GROUPED,
    "grouped_backward": gradient_of(_GROUPED),
    "f32": _SINGLE,
    "f32_backward": gradient_of(_SINGLE),
    "odd": attention("f16", (8, 16, 1001, 80)),
    "deep": attention("bf16", (2, 8, 4096, 256), causal=True),
    "cross": attention("f16", (8, 8, 4096, 40), keys=77),
    "patches": attention("f16", (64, 12, 197, 64), layout=INTERLEAVED_HEADS),
    "windows": attention("f16", (1024, 6, 49, 32)),
    "short_prompt": attention("bf16", (1, 32, 384, 128), causal=True, key_heads=8),
    "one_query_small": _one_query("f16", 1, 12, 12, 700, 64),
    "gated": _GROUPED.then_full("mul"),
    "one_query_long": _one_query("bf16", 1, 32, 8, 131072),
    "one_query_short": _one_query("f16", 64, 16, 16, 300, 64),
    "one_query_f32": _one_query("f32", 8, 32, 8, 4096),
}

_LONG = attention("bf16", (1, 32, 16384, 128), causal=True, key_heads=8)
_WINDOW = varied(_LONG, window=1024)
_PACKED = varied(_LONG, packed=(301, 2200, 200, 3300, 900, 4100, 400, 2100, 2883))
_DECODER = attention("bf16", (2, 32, 4096, 128), causal=True)
_BERT = attention("bf16", (32, 12, 512, 64))
_PADDING = tuple(math.ceil(512 - 384 * entry / 31) for entry in range(32))
_EARLY_STEP = varied(_one_query("bf16", 8, 32, 8, 8192), key_lengths=(1024,) * 8)
_LATE_STEP = varied(_one_query("bf16", 16, 32, 8, 4096), key_lengths=(4096,) * 16)
# Two prompts, one of them a later chunk, among the next tokens of 30 other sequences.
_MIXED = attention(
    "bf16",
    (1, 32, 1566, 128),
    key_heads=8,
    keys=4096,
    causal=True,
    packed=(1024, 1, 512, *(1,) * 29),
    key_lengths=(1024, 4096, 3072, *range(300, 4000, 130)),
    page_size=4096,
)
_TRAINING = attention("bf16", (16, 12, 1024, 64), causal=True, passes="both")
_VARIANTS = [
    _against("flex", 0.7, "window", _WINDOW),
    _against("flex", LEVEL, "window_as_mask", varied(_WINDOW, as_mask="bool")),
    _against("flex", 0.7, "packed", _PACKED),
    _against("flex", LEVEL, "packed_as_mask", varied(_PACKED, as_mask="bool")),
    _against_own(_DECODER, 1.25, "causal_as_mask", "flex", "cudnn", as_mask="bool"),
    _against_own(_BERT, LEVEL, "padding_mask", "flex", "cudnn", key_lengths=_PADDING, as_mask="bool"),
    _against_own(_BERT, 1.4, "bias", "cudnn", bias="per_head"),
    _against_own(_EARLY_STEP, 1.5, "one_query_masked", "cudnn", as_mask="bool"),
    _against_own(_LATE_STEP, 1.1, "one_query_pages", page_size=16),
    _against_own(_LATE_STEP, 0.65, "one_query_f8", cache="f8_e4m3"),
    _against("eager", 0.9, "both_passes_dropout", varied(_TRAINING, dropout=0.1)),
    _against("eager", LEVEL, "both_passes_long", attention("bf16", (2, 16, 8192, 128), passes="both")),
    # Their neighbours.
    _against_own(_DECODER, 1.25, "causal_as_float_mask", "cudnn", as_mask="bf16"),
    _against_own(_DECODER, 1.25, "shared_summary", as_mask="bf16", shares_summary=True),
    _against_own(gradient_of(_DECODER), 1.25, "causal_as_mask_backward", "flex", "cudnn", as_mask="bool"),
    _against_own(_DECODER, 1.1, "sinks", sinks=True),
    _against_own(_MIXED, 1.1, "mixed_pages", page_size=16),
    _against_own(_LATE_STEP, 0.65, "one_query_s8_pages", cache="s8", page_size=64),
    _against("flex", LEVEL, "softcap", varied(_DECODER, softcap=50.0)),
    _against("flex", LEVEL, "alibi", varied(_DECODER, alibi=True)),
    _against("flex", LEVEL, "window_backward", gradient_of(_WINDOW)),
    _against("flex", LEVEL, "packed_backward", gradient_of(_PACKED)),
    _against(
        "eager", LEVEL, "padding_backward", gradient_of(varied(_BERT, key_lengths=_PADDING, as_mask="bool"))
    ),
    _against("eager", LEVEL, "bias_backward", gradient_of(varied(_BERT, bias="per_head"))),
]

_CPU_CAUSAL = attention("f32", (1, 16, 1024, 128), causal=True)
_CPU = {
    "causal": _CPU_CAUSAL,
    "causal_backward": gradient_of(_CPU_CAUSAL),
    "encoder": attention("f32", (4, 12, 512, 64), layout=INTERLEAVED_HEADS),
    "one_query": _one_query("f32", 4, 32, 8, 4096),
    "one_query_ungrouped": _one_query("f32", 4, 16, 16, 4096, 64),
    "bf16_causal": varied(_CPU_CAUSAL, dtype="bf16"),
    "bf16_causal_backward": gradient_of(varied(_CPU_CAUSAL, dtype="bf16")),
    "bf16_encoder": attention("bf16", (4, 12, 512, 64), layout=INTERLEAVED_HEADS),
    "bf16_one_query": _one_query("bf16", 4, 32, 8, 4096),
    "window": varied(_CPU_CAUSAL, window=256),
    "packed": varied(_CPU_CAUSAL, packed=(100, 400, 24, 500)),
    "alibi": varied(_CPU_CAUSAL, alibi=True),
    "padding_mask": attention("f32", (4, 12, 512, 64), key_lengths=(512, 384, 256, 128), as_mask="bool"),
    "bias": attention("f32", (4, 12, 512, 64), bias="per_head"),
    "both_passes_dropout": attention("f32", (2, 12, 512, 64), causal=True, dropout=0.1, passes="both"),
}
_CPU_STEP = varied(_one_query("bf16", 4, 32, 8, 4096), key_lengths=(4096,) * 4)
_CPU_VARIANTS = [
    _against_own(_CPU_CAUSAL, 1.25, "causal_as_mask", "eager", group="cpu_attention", as_mask="f32"),
    _against_own(_CPU_CAUSAL, 1.25, "softcap_sinks", group="cpu_attention", softcap=50.0, sinks=True),
    _against_own(_CPU_STEP, 1.1, "one_query_pages", group="cpu_attention", page_size=16),
    _against_own(_CPU_STEP, LEVEL, "one_query_s8", group="cpu_attention", cache="s8"),
]

ROWS = [
    Row("gpu", "attention", _CAUSAL, (level_with("compiled", 940),), ("eager", "compiled")),
    _against_eager("gpu", "attention_backward", gradient_of(_CAUSAL)),
    _against_eager("gpu", "attention_one_query", _one_query("bf16", 16, 32, 8, 4096), "copy"),
    *(_against_eager("attention_sweep", name, problem) for name, problem in _SWEEP.items()),
    *_VARIANTS,
    *(_against_eager("cpu_attention", name, problem) for name, problem in _CPU.items()),
    *_CPU_VARIANTS,
]
