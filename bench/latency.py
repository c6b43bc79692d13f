"""The probes of host time. Each takes a subject, a device and the settings, and returns timings."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable

import fuseprim as fp
import torch

from bench.contenders.contender import Contender, Declined
from bench.machine import build_folder
from bench.result import Timing
from bench.row import OURS, Settings
from bench.timing import time_calls

Timings = dict[str, Timing]


@functools.cache
def _run_program(name: str, *arguments: str, **variables: str) -> dict[str, Timings]:
    """Collects a program's lines of `subject contender microseconds`."""
    command = [str(build_folder() / "bin" / name), *arguments]
    finished = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(f"{name} ended with status {finished.returncode}: {finished.stderr}")
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for line in finished.stdout.splitlines():
        subject, contender, time = line.split()
        samples[subject][contender].append(float(time))
    return {
        subject: {contender: Timing.of(times) for contender, times in by_contender.items()}
        for subject, by_contender in samples.items()
    }


@functools.cache
def _creations(subject: str, device: str, tuning: str) -> list[dict[str, Timings]]:
    """Two processes in turn: the first finds the kernel cache empty, and fills it for the second."""
    with tempfile.TemporaryDirectory() as folder:
        # The driver has a cache of its own, which NVRTC uses.
        caches = {"FUSEPRIM_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
        return [
            _run_program.__wrapped__("bench_creation", device, subject, tuning, **caches) for _ in range(2)
        ]


def create_cold(subject: str, device: str, settings: Settings) -> Timings:
    return _creations(subject, device, settings.tuning)[0]["first"]


def create_from_disk(subject: str, device: str, settings: Settings) -> Timings:
    return _creations(subject, device, settings.tuning)[1]["first"]


def create_new_size(subject: str, device: str, settings: Settings) -> Timings:
    return _creations(subject, device, settings.tuning)[0]["resized"]


def cpu_call(subject: str, device: str, settings: Settings) -> Timings:
    return _run_program("bench_cpu_calls")[subject]


def cpu_new_rows(subject: str, device: str, settings: Settings) -> Timings:
    return _run_program("bench_cpu_sizes", subject.removesuffix("_kb"))[subject]


def cuda_call(subject: str, device: str, settings: Settings) -> Timings:
    if device != "cuda":
        raise Declined("it needs a GPU")
    return _run_program("bench_cuda_calls")[subject]


def graph_call(subject: str, device: str, settings: Settings) -> Timings:
    return _run_program("bench_graphs", device, subject.partition("_")[0])[subject]


def python_call(subject: str, device: str, settings: Settings) -> Timings:
    """Both sides allocate their result, as a plain call does."""
    a, b = torch.randn(2, 64, 64, device=device)
    calls: dict[str, tuple[Callable[[], torch.Tensor], Callable[[], torch.Tensor]]] = {
        "add": (lambda: fp.binary("add", a, b), lambda: torch.add(a, b)),
        "matmul": (lambda: fp.matmul(a, b), lambda: torch.matmul(a, b)),
    }
    ours, eager = calls[subject]
    if not torch.allclose(ours(), eager(), rtol=1e-4, atol=1e-4):
        raise ArithmeticError("wrong result")
    return time_calls({OURS: Contender(ours), "eager": Contender(eager)}, device, settings.rounds)
