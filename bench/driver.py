"""What the listed rows and the survey share: options, the worker's environment, and the loop over rows."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from bench.result import Result
from bench.row import Row, Settings
from bench.worker import Worker, WorkerLost

START_SECONDS = 300.0
_MOST_COMPILERS = 16  # each holds a CUDA context and a problem's tensors
_ISA_VARIABLES = (
    "FUSEPRIM_MAX_CPU_ISA",
    "ATEN_CPU_CAPABILITY",
    "ONEDNN_MAX_CPU_ISA",
    "MKL_ENABLE_INSTRUCTIONS",
)
_ISA_VALUES = {
    "baseline": ("baseline", "default", "SSE41", "SSE4_2"),
    "avx2": ("avx2", "avx2", "AVX2", "AVX2"),
}


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"needs a positive whole number, got {text!r}")
    return int(text)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every CPU contender")
    add("--isa", choices=_ISA_VALUES, help="limit fuseprim, oneDNN and PyTorch to this instruction set")
    add("--timeout", type=positive, default=60, metavar="SECONDS", help="for one problem (default: 60)")
    add("--quiet", action="store_true", help="show no progress")


def set_environment(settings: Settings) -> None:
    """The worker's libraries read these as they load."""
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ[f"{library}_NUM_THREADS"] = str(settings.threads)
    if settings.isa:
        os.environ.update(zip(_ISA_VARIABLES, _ISA_VALUES[settings.isa], strict=True))
    # Idle workers spin for 2^20 cycles, not 2^26, so that they are asleep by the next contender's turn.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"
    # With small pages, each buffer's luck in the cache's sets makes equal contenders differ.
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    # This would hold NumPy to an older processor's kernels.
    os.environ.pop("OPENBLAS_CORETYPE", None)


def precompile(rows: Sequence[Row]) -> None:
    """Fills the disk cache from a process on each core, so that the timed runs only load kernels."""
    waiting: SimpleQueue[Row] = SimpleQueue()
    for row in rows:
        waiting.put(row)

    def serve(_: int) -> None:
        with closing(Worker("bench.precompile")) as worker, suppress(Empty):
            while row := waiting.get_nowait():
                with suppress(WorkerLost):
                    worker.call("create_primitives", row.work, row.engine, timeout=START_SECONDS)

    processes = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)
    with ThreadPoolExecutor(processes) as pool:
        list(pool.map(serve, range(processes)))


def run_rows(worker: Worker, rows: Sequence[Row], settings: Settings, timeout: int) -> Iterator[Result]:
    for row in rows:
        result = Result.of(row)
        try:
            if not worker.call("is_usable", timeout=START_SECONDS):
                worker.close()
            result = worker.call("run_row", row, settings, timeout=timeout)
        except WorkerLost as reason:
            result.failures["row"] = str(reason)
        yield result
