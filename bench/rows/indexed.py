"""Gather, its gradient, and scatter. PyTorch's sums of elements use atomics, and so have no fixed order."""

from __future__ import annotations

from bench.operations.indexed import gather, gather_gradient, scatter
from bench.problem import Problem, tensor
from bench.row import LEVEL, Row, Target

_VOCABULARY = tensor("bf16", 50304, 768)
_SMALL_VOCABULARY = tensor("f32", 30522, 256)


def _row(group: str, name: str, problem: Problem, factor: float = LEVEL, peer: str = "eager") -> Row:
    return Row(group, name, problem, (Target((peer,), factor),), tuple(dict.fromkeys(("eager", peer))))


_SWEPT = {
    "embedding_and_position": gather(_VOCABULARY, (32768,)).then_full("add"),
    "gather_few_rows": gather(_VOCABULARY, (8,)),
    "gather_short_rows": gather(tensor("f32", 2**22, 16), (2**21,)),
    "gather_odd_rows": gather(tensor("bf16", 2**18, 301), (2**17,)),
    "gather_columns": gather(tensor("f32", 4096, 4096), (2048,), 1),
    "gather_elements": gather(tensor("f32", 4096, 4096), (4096, 4096), 1),
    "gradient_zipf": gather_gradient(_VOCABULARY, (32768,), spread="zipf"),
    "gradient_one_index": gather_gradient(_VOCABULARY, (32768,), spread="equal"),
    "gradient_short_rows": gather_gradient(tensor("f32", 2**20, 16), (2**21,)),
    "gradient_labels": gather_gradient(tensor("f32", 4096, 32000), (4096, 1), 1),
    "scatter_rows": scatter(tensor("bf16", 32768, 1024)),
}
_ON_CPU = {
    "embedding": gather(_SMALL_VOCABULARY, (8192,)),
    "embedding_and_position": gather(_SMALL_VOCABULARY, (8192,)).then_full("add"),
    "gather_short_rows": gather(tensor("f32", 2**18, 8), (2**18,)),
    "gather_elements": gather(tensor("f32", 1024, 1024), (1024, 1024), 1),
    "embedding_gradient": gather_gradient(_SMALL_VOCABULARY, (8192,)),
    "gradient_zipf": gather_gradient(_SMALL_VOCABULARY, (8192,), spread="zipf"),
    "gradient_elements": gather_gradient(tensor("f32", 1024, 1024), (1024, 1024), 1),
    "scatter_rows": scatter(tensor("f32", 8192, 256)),
    "scatter_elements": scatter(tensor("f32", 1024, 1024), 1, "elements"),
}

ROWS = [
    _row("gpu", "embedding", gather(tensor("bf16", 128256, 4096), (32768,)), peer="compiled"),
    _row("gpu", "embedding_gradient", gather_gradient(_VOCABULARY, (32768,)), 0.3),
    *(_row("indexed_sweep", name, problem, 1.10) for name, problem in _SWEPT.items()),
    *(_row("cpu_indexed", name, problem) for name, problem in _ON_CPU.items()),
]
