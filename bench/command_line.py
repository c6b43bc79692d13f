"""Chooses rows, has a worker run them, and reports."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from bench import report, rows
from bench.driver import START_SECONDS, add_shared_options, positive, precompile, run_rows, set_environment
from bench.problem import Problem
from bench.result import Result
from bench.row import OURS, Row, Settings
from bench.worker import Worker, WorkerLost

_REFERENCE_GPU = "H100 80GB HBM3"
_COMPILE_SECONDS = 600.0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description="Times fuseprim beside floors and peers, in us: see docs/internals/benchmarks.md.",
        epilog=f"groups: {', '.join(rows.GROUPS)}. Other modes: `./dev bench survey` draws random problems, "
        "`./dev bench models` times whole models, and `./dev bench new_sizes` runs them on unseen sizes.",
    )
    add = parser.add_argument
    add("rows", nargs="*", help="globs over groups, names and group/name (default: all that can run here)")
    add("--list", action="store_true", help="show the rows without running them")
    add("--json", type=Path, metavar="FILE", help="write all results, anew after each row")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the comparison")
    add("--load", type=Path, metavar="FILE", help="take the results from an earlier --json, and run nothing")
    add("--compile", action="store_true", help="add the peer torch.compile max-autotune, which is slow")
    add("--precompile", action="store_true", help="first compile fuseprim's CUDA kernels, on all cores")
    add("--tuning", choices=("heuristic", "measure"), default="heuristic", help="fuseprim's tuning mode")
    add("--each-implementation", action="store_true", help="also time every implementation, forced")
    add("--variants", type=positive, default=0, metavar="N", help="and up to N variants of each")
    add_shared_options(parser)
    add("--rounds", type=positive, help="turns for each contender (default: 25 on a GPU, 5 or more on a CPU)")
    add("--rehearse", action="store_true", help="run small copies of the rows on the CPU, to test the code")
    return parser


def _compile_peers(selected: Sequence[Row], settings: Settings) -> None:
    def compile_row(row: Row) -> None:
        if isinstance(row.work, Problem) and "compiled" in row.beside:
            work = (settings.sized(row.work), settings.device(row), Path(folder) / "lock")
            # The row's own run compiles again, and reports any error.
            with closing(Worker("bench.precompile")) as worker, suppress(WorkerLost):
                worker.call("precompile", *work, timeout=_COMPILE_SECONDS)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(settings.threads) as pool:
        # Products take longest, and come last in each group.
        list(pool.map(compile_row, reversed(selected)))


def _measure(
    selected: list[Row], options: argparse.Namespace
) -> tuple[list[Result], Settings, dict[str, str]]:
    began = time.monotonic()

    def progress(line: str) -> None:
        if not options.quiet:
            print(f"{time.monotonic() - began:5.1f} s  {line}", file=sys.stderr, flush=True)

    settings = Settings(
        threads=options.threads,
        tuning=options.tuning,
        rounds=options.rounds,
        with_compiled=options.compile,
        each_implementation=options.each_implementation,
        variants=options.variants,
        rehearse=options.rehearse,
        isa=options.isa,
    )
    set_environment(settings)
    results: list[Result] = []
    with closing(Worker("bench.runner")) as worker:
        devices = {settings.device(row) for row in selected}
        machine = worker.call("describe_machine", devices, timeout=START_SECONDS)
        if "no_gpu" in machine:
            selected = [row for row in selected if row.engine == "cpu"]
            if not selected:
                raise LookupError(f"these rows need a GPU: {machine['no_gpu']}")
            progress(f"leaving out the GPU rows: {machine['no_gpu']}")
        if options.precompile:
            progress("compiling the kernels")
            precompile(
                [row for row in selected if settings.device(row) == "cuda" and isinstance(row.work, Problem)]
            )
        if settings.with_compiled:
            progress("compiling the peers")
            _compile_peers(selected, settings)
        # Interrupting still reports the rows that finished.
        with suppress(KeyboardInterrupt):
            for row, result in zip(
                selected, run_rows(worker, selected, settings, options.timeout), strict=True
            ):
                result.judge(row, on_reference_gpu=_REFERENCE_GPU in machine.get("gpu", ""))
                results.append(result)
                if options.json:
                    report.write_json(options.json, results, settings, machine)
                figure = f" {report.microseconds(result.times[OURS])} us" if OURS in result.times else ""
                progress(f"{len(results)}/{len(selected)} {row.title}{figure} {report.outcome(result)}")
    return results, settings, machine


def _report(selected: list[Row], options: argparse.Namespace) -> int:
    if options.load:
        results, settings, machine = report.read_json(options.load)
        results = [result for result in results if result.title in {row.title for row in selected}]
    else:
        results, settings, machine = _measure(selected, options)
    print(report.table(results, settings), flush=True)
    if options.chart:
        from bench import chart  # Matplotlib takes a second to load

        chart.draw(options.chart, results, machine)
    return int(any(result.failures for result in results))


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 if fuseprim failed or was wrong on any row. A missed target is not a failure."""
    options = _parser().parse_intermixed_args(arguments)
    try:
        selected = rows.matching(options.rows or ["*"])
        if not options.list:
            return _report(selected, options)
    except (LookupError, OSError, WorkerLost) as error:
        raise SystemExit(f"bench: {error}") from None
    print("\n".join(f"{row.title:32} {row.work}" for row in selected))
    return 0
