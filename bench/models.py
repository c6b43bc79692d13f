"""Times whole models of transformers and timm: the fuseprim backend, eager PyTorch and Inductor."""

from __future__ import annotations

import argparse
import functools
import json
import os
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any
from unittest import mock

import fuseprim_torch
import torch
import transformers

from bench import machine, workloads
from bench.contenders.contender import Contender
from bench.driver import positive
from bench.timing import time_on_cpu
from bench.workloads import Setup, Work

_ROWS = {row: target for rows in workloads.ROWS.values() for row, target in rows.items()}
_CACHES = ("FUSEPRIM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
# Both results are rounded at every layer, so they lie this far apart at most, relative to their norm.
_TOLERANCES = {torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 8e-2}
_STEPS_IN_A_RUN = 3


def shared_parser(program: str, description: str, names: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    add = parser.add_argument
    add("models", nargs="*", help=f"of {', '.join(names)}")
    add("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    add("--dtype", choices=("float32", "bfloat16", "float16"), help="bfloat16 on CUDA, else float32")
    add("--options", type=json.loads, help="the fuseprim backend's options, as JSON")
    add("--rehearse", action="store_true", help="tiny models and inputs, to test the code")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = shared_parser("./dev bench models", __doc__, _ROWS)
    add = parser.add_argument
    add("--rounds", type=positive, default=7)
    add("--no-inductor", action="store_true", help="leave out default torch.compile, as on the CPU")
    add("--profile", action="store_true", help="print the backend's reports and slowest kernels")
    return parser


def setup_of(settings: argparse.Namespace) -> Setup:
    dtype = getattr(torch, settings.dtype or ("bfloat16" if settings.device == "cuda" else "float32"))
    return Setup(settings.device, dtype, settings.rehearse)


def finish(setup: Setup) -> None:
    if setup.device == "cuda":
        torch.cuda.synchronize()


def error(y: torch.Tensor, expected: torch.Tensor) -> float:
    return float((y.float() - expected.float()).norm() / expected.float().norm())


def is_right(distance: float, setup: Setup) -> bool:
    return distance <= _TOLERANCES[setup.dtype]


def _profile(run: Callable[[], object], device: str) -> None:
    print(*fuseprim_torch.reports(), sep="\n")
    if device == "cuda":
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
        print(profile.key_averages().table(sort_by="self_device_time_total", row_limit=25))


def _versions(row: str, work: Work, settings: argparse.Namespace) -> dict[str, Any]:
    compile_model = functools.partial(torch.compile, work.model, dynamic=work.is_dynamic or None)
    # fuseprim compiles first, so that whatever the two compilers share is warm for its rival.
    versions = {"eager": work.model, "fuseprim": compile_model(backend="fuseprim", options=settings.options)}
    if settings.device == "cuda" and not settings.no_inductor:
        versions["inductor"] = compile_model()
    if settings.device == "cuda" and row.startswith(("one:", "decode:")):
        versions["replayed"] = compile_model(
            backend="fuseprim", options={**(settings.options or {}), "cuda_graphs": True}
        )
    return versions


def _run(work: Work, version: Any, setup: Setup, steps: int) -> None:
    for _ in range(steps):
        work.step(version)
    finish(setup)


def _peak_gigabytes(work: Work, version: Any, setup: Setup) -> str:
    if setup.device != "cuda":
        return "-"
    torch.cuda.reset_peak_memory_stats()
    work.step(version)
    return f"{torch.cuda.max_memory_allocated() / 1e9:.1f}"


def _measure(row: str, settings: argparse.Namespace) -> bool:
    """Prints a line for each contender, and returns whether fuseprim's results are right."""
    setup = setup_of(settings)
    work = workloads.prepare(row, setup)
    versions, results, facts = _versions(row, work, settings), {}, {}
    for key, version in versions.items():
        work.reset()
        start = time.perf_counter()
        results[key] = work.step(version).clone()
        finish(setup)
        first = time.perf_counter() - start
        _run(work, version, setup, _STEPS_IN_A_RUN)
        distance = error(results[key], results["eager"])
        facts[key] = f"{first:8.1f} {_peak_gigabytes(work, version, setup):>8} {distance:8.0e}"

    # A GPU's next step is queued while the last one runs.
    steps = _STEPS_IN_A_RUN if setup.device == "cuda" else 1
    contenders = {
        key: Contender(functools.partial(_run, work, each, setup, steps), calls=steps)
        for key, each in versions.items()
    }
    timings = time_on_cpu(contenders, 1 if settings.rehearse else settings.rounds)
    peer = timings.get(workloads.PEERS[setup.device], timings["eager"])
    for key, timing in timings.items():
        target = f"{_ROWS[row]:.2f}" if key == "fuseprim" else ""
        figures = f"{timing.median_us / 1e3:10.2f} {timing.median_us / peer.median_us:7.2f} {target:>7}"
        print(f"{row:35} {key:9} {figures} {facts[key]}", flush=True)
    left = sorted({each.operator for report in fuseprim_torch.reports() for each in report.left})
    print(f"{row:35} left to PyTorch: {', '.join(left) or 'nothing'}", flush=True)
    if settings.profile:
        _profile(contenders["fuseprim"].run, setup.device)
    # Dropout's masks are not eager's, which moves a loss by a few percent.
    bound = Setup(setup.device, torch.bfloat16) if work.model.training else setup
    return all(
        is_right(error(results[key], results["eager"]), bound) for key in versions.keys() - {"inductor"}
    )


def run(
    parser: argparse.ArgumentParser,
    arguments: Sequence[str] | None,
    names: dict[str, Collection[str]],
    heading: str,
    measure: Callable[[str, argparse.Namespace], bool],
) -> int:
    """Measures the chosen models, or all the device's `names`. Returns 1 if a result was wrong."""
    settings = parser.parse_args(arguments)
    known = list(dict.fromkeys(name for each in names.values() for name in each))
    if unknown := set(settings.models) - set(known):
        parser.error(f"unknown model {unknown.pop()}; choose from {', '.join(known)}")
    wrong = []
    # First calls start from empty disk caches.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, {name: os.path.join(folder, name) for name in _CACHES}),
    ):
        print(*(f"{key}: {fact}" for key, fact in machine.describe({settings.device}).items()), sep="\n")
        torch.compile(torch.neg, backend="aot_eager")(torch.ones(1))  # imports the tracer
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        print(f"\n{heading}")
        for name in settings.models or names[settings.device]:
            torch.compiler.reset()
            fuseprim_torch.clear_reports()
            wrong += [] if measure(name, settings) else [name]
    for name in wrong:
        print(f"fuseprim's result for {name} is wrong")
    return 1 if wrong else 0


def main(arguments: Sequence[str] | None = None) -> int:
    columns = f"{'median ms':>10} {'ratio':>7} {'target':>7} {'first s':>8} {'peak GB':>8} {'error':>8}"
    return run(_parser(), arguments, dict(workloads.ROWS), f"{'row':45} {columns}", _measure)


if __name__ == "__main__":
    raise SystemExit(main())
