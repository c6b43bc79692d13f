"""Runs one row: makes its data and contenders, checks each, and times them together."""

from __future__ import annotations

import ctypes
import os
import traceback
from collections.abc import Callable
from functools import partial

import torch

from bench import latency, machine, streamed, timing
from bench.contenders import library, numpy_peer, onednn, pytorch
from bench.contenders.contender import Contender, Declined
from bench.operands import make_operands
from bench.problem import Operands, Problem
from bench.reference import Reference
from bench.result import Result
from bench.row import FLOORS, FORCED, OURS, OURS_NAN_ANY, Probe, Row, Settings

_BESIDE: dict[str, Callable[[Operands], Contender]] = {
    "copy": pytorch.copy,
    "bare": pytorch.bare,
    "unfused": library.unfused,
    "eager": pytorch.eager,
    "cublaslt": pytorch.cublaslt,
    "compiled": pytorch.compiled,
    "cudnn": partial(pytorch.of_operation, "cudnn"),
    "flex": partial(pytorch.of_operation, "flex"),
    "tinygemm": partial(pytorch.of_operation, "tinygemm"),
    "onnxruntime": partial(pytorch.of_operation, "onnxruntime"),
    "numpy": numpy_peer.numpy,
    "onednn": onednn.onednn,
}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

describe_machine = machine.describe


def _keep_freed_memory() -> None:
    """Otherwise a CPU peer that allocates its result would be timed faulting in fresh pages."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _operands(problem: Problem, row: Row, settings: Settings) -> Operands:
    return make_operands(settings.sized(problem), settings.device(row))


def _entries(row: Row, operands: Operands, settings: Settings) -> dict[str, Callable[[], Contender]]:
    in_graph = row.is_streamed and operands.dst.is_cuda
    ours = partial(library.ours, tuning=settings.tuning, is_captured=in_graph)
    makers: dict[str, Callable[[Operands], Contender]] = {OURS: ours}
    if any(target.subject == OURS_NAN_ANY for target in row.targets):
        makers[OURS_NAN_ANY] = partial(ours, nan="any")
    if settings.each_implementation:
        for name in library.implementations(operands):
            for forced in (name, *(f"{name} #{variant}" for variant in range(1, settings.variants + 1))):
                makers[FORCED + forced] = partial(ours, implementation=forced)
    if row.baseline:
        makers["baseline"] = ours
    makers |= {name: _BESIDE[name] for name in row.beside if settings.with_compiled or name != "compiled"}

    def copies_of(first: Operands) -> list[Operands]:
        return streamed.copies_of(first, rehearse=settings.rehearse) if row.is_streamed else [first]

    def enter(name: str) -> Contender:
        contenders = [makers[name](each) for each in (plainer if name == "baseline" else copies)]
        return streamed.in_sequence(contenders, in_graph=in_graph) if row.is_streamed else contenders[0]

    copies = copies_of(operands)
    plainer = copies_of(_operands(row.baseline, row, settings)) if row.baseline else []
    return {name: partial(enter, name) for name in makers}


def _measure(row: Row, problem: Problem, settings: Settings, result: Result) -> None:
    operands = _operands(problem, row, settings)
    result.bytes_moved = operands.bytes_moved
    if (operation := operands.problem.operation) and (earlier := operation.runs_before(operands)):
        library.ours(earlier, tuning=settings.tuning).run()  # the reference starts from its results
    reference = Reference(operands)
    contenders = {}
    for name, enter in _entries(row, operands, settings).items():
        is_peer = name in row.beside
        try:
            contender = enter()
            reference.poison()
            output = contender.run()
            if name not in FLOORS:
                result.errors[name] = reference.check(output, is_peer=is_peer)
        except Declined as reason:
            result.absent[name] = str(reason)
        except Exception as error:
            (result.peer_failures if is_peer else result.failures)[name] = f"{type(error).__name__}: {error}"
        else:
            contenders[name] = contender
            if contender.implementation:
                result.implementations[name] = contender.implementation
    if OURS in contenders:
        result.plan = contenders[OURS].plan
    if operands.dst.is_cuda:
        usual = streamed.GPU_ROUNDS if row.is_streamed else None
        result.timings = timing.time_on_gpu(contenders, settings.rounds or usual)
    else:
        result.timings = timing.time_on_cpu(contenders, settings.rounds, row.targets)


def run_row(row: Row, settings: Settings) -> Result:
    _keep_freed_memory()
    # This process has read it. Those that time a creation keep the usual allocator.
    os.environ.pop("GLIBC_TUNABLES", None)
    torch.set_num_threads(settings.threads)
    result = Result.of(row)
    try:
        if isinstance(row.work, Probe):
            result.timings = getattr(latency, row.work.function)(
                row.work.subject, settings.device(row), settings
            )
        else:
            _measure(row, row.work, settings, result)
    except Declined as reason:
        result.absent[OURS] = str(reason)
    except Exception as error:
        traceback.print_exc(limit=-3)
        result.failures["row"] = f"{type(error).__name__}: {error}"
    return result


def is_usable() -> bool:
    """False after a fault on the GPU, which fails every later CUDA call of the process."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True
