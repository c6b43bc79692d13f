"""Runs a problem over many copies of its tensors, as a model's layers do, so that no cache holds them."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import replace

import torch

from bench.contenders.contender import Contender
from bench.operands import make_operands
from bench.problem import Operands

GPU_ROUNDS = 9
_GPU_COPIES = 24
_CPU_BYTES = 512 << 20  # more than a last-level cache
_MOST_CPU_COPIES = 128


def copies_of(operands: Operands, *, rehearse: bool) -> list[Operands]:
    """These come first."""
    on_cpu = min(_CPU_BYTES // operands.bytes_moved + 2, _MOST_CPU_COPIES)
    count = 2 if rehearse else _GPU_COPIES if operands.dst.is_cuda else on_cpu
    return [operands, *(make_operands(operands.problem, operands.dst.device.type) for _ in range(count - 1))]


def in_sequence(contenders: Sequence[Contender], *, in_graph: bool) -> Contender:
    """One run of each, which gives the result of the first."""
    first, *others = contenders

    def run() -> object:
        result = first.run()
        for other in others:
            other.run()
        return result

    if not in_graph:
        return replace(first, run=run, calls=len(contenders))
    first.run()  # a library may set itself up in its first call
    graph = torch.cuda.CUDAGraph()
    gc.disable()  # freeing an earlier row's memory would end the capture
    try:
        with torch.cuda.graph(graph):
            captured = run()
    finally:
        gc.enable()

    # The default keeps alive the tensors whose addresses the graph holds.
    def replay(_owners: object = contenders) -> object:
        graph.replay()
        return captured

    return replace(first, run=replay, calls=len(contenders))
