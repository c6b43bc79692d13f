from __future__ import annotations

from bench.operations.scan import scan, scan_gradient
from bench.problem import Problem, tensor
from bench.row import PYTORCH_PEERS, Target
from bench.rows.gpu import gpu_row
from bench.rows.softmax import beside_eager, rows_of


def _neighbours(elements: int) -> dict[str, Problem]:
    square = rows_of("f32", 4096, elements)
    return {
        **{
            f"cumsum_{length}": scan("sum", rows_of("f32", length, elements))
            for length in (3, 8, 100, 1024, 50257)
        },
        "cumsum_one_row": scan("sum", tensor("f32", elements)),
        "cumsum_few_rows": scan("sum", tensor("f32", 8, 128256)),
        "cumsum_bf16": scan("sum", rows_of("bf16", 128, elements)),
        "cumsum_s64": scan("sum", rows_of("s64", 2048, elements // 2)),
        "cumsum_columns": scan("sum", square, 0),
        "cumsum_few_columns": scan("sum", rows_of("f32", 16, elements // 16), 0),
        "cumsum_middle": scan("sum", tensor("f32", elements // 2**16, 64, 1024), 1),
        "cumprod": scan("product", square),
        "cummax": scan("max", square),
        "cumprod_gradient": scan_gradient("product", square),
        "cummax_gradient": scan_gradient("max", square),
    }


ROWS = [
    gpu_row("cumsum", scan("sum", tensor("f32", 4096, 16384)), Target(PYTORCH_PEERS, 0.85)),
    *(beside_eager("scan_sweep", name, problem) for name, problem in _neighbours(2**26).items()),
    *(beside_eager("cpu_scan", name, problem) for name, problem in _neighbours(2**22).items()),
]
