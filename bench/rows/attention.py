"""Attention and its gradient, on both engines."""

from __future__ import annotations

from bench.operations.attention import INTERLEAVED_HEADS, attention, gradient_of, masked
from bench.problem import Problem
from bench.row import LEVEL, Row, Target
from bench.rows.gpu import level_with


def _against_eager(group: str, name: str, problem: Problem, *floors: str) -> Row:
    return Row(group, name, problem, (Target(("eager",), LEVEL),), (*floors, "eager"))


def _one_query(dtype: str, batch: int, heads: int, key_heads: int, keys: int, depth: int = 128) -> Problem:
    return attention(dtype, (batch, heads, 1, depth), key_heads=key_heads, keys=keys)


_CAUSAL = attention("bf16", (4, 32, 4096, 128), causal=True)
_ENCODER = attention("f16", (32, 12, 512, 64), layout=INTERLEAVED_HEADS)
_GROUPED = attention("bf16", (2, 32, 2048, 128), causal=True, key_heads=8)
_SINGLE = attention("f32", (4, 16, 1024, 64))
_SWEEP = {
    "encoder": _ENCODER,
    "encoder_backward": gradient_of(_ENCODER),
    "encoder_masked": masked(_ENCODER),
    "long_masked": masked(attention("bf16", (2, 16, 2048, 128))),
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
_CPU_CAUSAL = attention("f32", (1, 16, 1024, 128), causal=True)
_CPU = {
    "causal": _CPU_CAUSAL,
    "causal_backward": gradient_of(_CPU_CAUSAL),
    "encoder": attention("f32", (4, 12, 512, 64), layout=INTERLEAVED_HEADS),
    "one_query": _one_query("f32", 4, 32, 8, 4096),
    "one_query_ungrouped": _one_query("f32", 4, 16, 16, 4096, 64),
}

ROWS = [
    Row("gpu", "attention", _CAUSAL, (level_with("compiled", 940),), ("eager", "compiled")),
    _against_eager("gpu", "attention_backward", gradient_of(_CAUSAL)),
    _against_eager("gpu", "attention_one_query", _one_query("bf16", 16, 32, 8, 4096), "copy"),
    *(_against_eager("attention_sweep", name, problem) for name, problem in _SWEEP.items()),
    *(_against_eager("cpu_attention", name, problem) for name, problem in _CPU.items()),
]
