"""Draws the problems, times them all briefly and the suspects again, and reports."""

from __future__ import annotations

import argparse
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from bench.driver import START_SECONDS, add_shared_options, positive, precompile, run_rows, set_environment
from bench.row import Row, Settings
from bench.survey.draw import LIMITS
from bench.survey.findings import Finding, details, summary
from bench.survey.problems import KINDS, numbered
from bench.worker import Worker

_ROUNDS = (3, 8, 16)  # for all, and then for those that are still suspect


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="./dev bench survey",
        description="Times random problems beside PyTorch, and lists the worst.",
        epilog=f"kinds: {', '.join(KINDS)}",
    )
    add = parser.add_argument
    add("kinds", nargs="*", default=["*"], help="globs over the kinds (default: all)")
    add("--engine", choices=LIMITS, default="cpu")
    add("--seed", type=int, default=0)
    add("--count", type=positive, help="default: 1000 on the CPU, 300 on CUDA")
    add("--only", type=int, nargs="+", metavar="NUMBER", help="run just these problems, and show their plans")
    add("--worst", type=positive, default=40, metavar="N", help="list this many (default: 40)")
    add("--list", action="store_true", help="show the problems without running them")
    add_shared_options(parser)
    return parser


def _drawn(options: argparse.Namespace) -> Iterator[Finding]:
    for pattern in options.kinds:
        if not any(fnmatchcase(kind, pattern) for kind in KINDS):
            raise SystemExit(f"bench: no kind matches {pattern!r}; --help shows them")
    for number in options.only or itertools.count():
        kind, problem = numbered(options.seed, number, options.engine)
        if any(fnmatchcase(kind, pattern) for pattern in options.kinds):
            beside = (
                ("eager", "unfused") if problem.post_ops and problem.primitive != "reorder" else ("eager",)
            )
            yield Finding(kind, Row(f"{options.engine}_survey", str(number), problem, beside=beside))


def _measure(findings: list[Finding], options: argparse.Namespace, progress: Callable[[str], None]) -> None:
    settings = Settings(threads=options.threads, isa=options.isa)
    set_environment(settings)
    with closing(Worker("bench.runner")) as worker:
        machine = worker.call("describe_machine", {options.engine}, timeout=START_SECONDS)
        if "no_gpu" in machine:
            raise SystemExit(f"bench: the engine cuda needs a GPU: {machine['no_gpu']}")
        print(f"seed {options.seed}, PyTorch {machine['torch']}, {machine[f'{options.engine}_engine']}")
        if options.engine == "cuda":
            progress("compiling")
            precompile([finding.row for finding in findings])
        for rounds in _ROUNDS[-1:] if options.only else _ROUNDS:
            rows = [finding.row for finding in findings]
            results = run_rows(worker, rows, replace(settings, rounds=rounds), options.timeout)
            for done, finding in enumerate(findings):
                if done % 50 == 0:
                    progress(f"{done}/{len(findings)} at {rounds} rounds")
                finding.record(next(results))
            findings = [finding for finding in findings if finding.is_suspect]


def main(arguments: Sequence[str]) -> int:
    """Returns 1 if fuseprim failed or was wrong on any problem. Being slow is not a failure."""
    options = _parser().parse_intermixed_args(arguments)
    count = options.count or (1000 if options.engine == "cpu" else 300)
    findings = list(itertools.islice(_drawn(options), count))
    if options.list:
        print("\n".join(f"{finding.row.name:>6} {finding.row.work}" for finding in findings))
        return 0
    began = time.monotonic()

    def progress(line: str) -> None:
        if not options.quiet:
            print(f"{time.monotonic() - began:5.1f} s  {line}", file=sys.stderr, flush=True)

    # Interrupting still reports the problems that finished.
    with suppress(KeyboardInterrupt):
        _measure(findings, options, progress)
    findings = [finding for finding in findings if finding.result]
    if options.only:
        print("\n".join(line for finding in findings for line in details(finding)))
    print("\n".join(summary(findings, options.worst)))
    return int(any(finding.has_failed for finding in findings))
