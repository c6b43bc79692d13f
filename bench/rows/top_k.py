from __future__ import annotations

from bench.operations.top_k import top_k
from bench.problem import Problem, tensor
from bench.row import Target
from bench.rows.gpu import gpu_row
from bench.rows.softmax import beside_eager, rows_of


def _neighbours(batch: int) -> dict[str, Problem]:
    logits = tensor("f32", batch, 128256)
    elements = batch * 2**17
    return {
        **{f"top_{k}": top_k(logits, k) for k in (1, 50, 1000, 5000)},
        **{
            f"top_{k}_of_{n}": top_k(rows_of("f32", n, elements // 4), k)
            for k, n in ((2, 8), (8, 128), (32, 1000))
        },
        "top_one_row": top_k(tensor("f32", 128256), 50),
        "top_long_row": top_k(tensor("f32", 2 * elements), 100),
        "top_bf16": top_k(tensor("bf16", batch, 128256), 50),
        "top_f64": top_k(tensor("f64", batch, 128256), 50),
        "top_sorted": top_k(logits, 50, values="sorted"),
        "top_equal": top_k(logits, 50, values="equal"),
        "top_columns": top_k(rows_of("f32", 1024, elements), 10, 0),
        **{f"sort_{n}": top_k(rows_of("f32", n, elements), n) for n in (32, 1000, 128256)},
        "sort_one_row": top_k(tensor("f32", elements), elements),
    }


ROWS = [
    gpu_row("top_k_vocab", top_k(tensor("f32", 64, 128256), 50), Target(("eager",), 0.3)),
    gpu_row("top_k_experts", top_k(tensor("f32", 16384, 128), 8), Target(("eager",), 0.15)),
    *(beside_eager("top_k_sweep", name, problem) for name, problem in _neighbours(64).items()),
    *(beside_eager("cpu_top_k", name, problem) for name, problem in _neighbours(8).items()),
]
