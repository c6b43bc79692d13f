"""Products by groups of rows, and the gradient of their weights. Each row goes to a random expert."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import fuseprim as fp
import torch

from bench import quantized
from bench.contenders.contender import Contender
from bench.operations.narrow import OfQuantizedInputs, dense_along_k
from bench.problem import DENSE, Layout, Operands, Operation, Problem, Scheme, Shape, tensor

_ALONG_K = Layout(order=(0, 2, 1))


def _route(rows: int, ends: torch.Tensor) -> None:
    ends.copy_(torch.randint(len(ends), (rows,), device=ends.device).bincount(minlength=len(ends)).cumsum(0))


def _shares(rows: torch.Tensor, ends: torch.Tensor) -> Sequence[torch.Tensor]:
    return rows.tensor_split(ends.long().tolist()[:-1])


@dataclass(frozen=True)
class Experts(OfQuantizedInputs):
    """Weights are stored [E, N, K]. For the gradient of the data, the same are dense along N."""

    count: int
    m: int
    n: int
    k: int
    weights: Scheme | None = None
    dtype: str = "bf16"
    is_gradient: bool = False

    def __str__(self) -> str:
        return f"experts of {self.weights} " if self.weights else "experts"

    def problem(self) -> Problem:
        shape = (self.count, self.k, self.n)
        plain = tensor(self.dtype, *shape, layout=DENSE if self.is_gradient else _ALONG_K)
        weights = self.weights.tensors(shape) if self.weights else [plain]
        inputs = (tensor(self.dtype, self.m, self.k), *weights, tensor("s32", self.count))
        return Problem("grouped_matmul", inputs, operation=self)

    def schemes(self) -> dict[int, Scheme | None]:
        return {fp.Arg.SRC: None, fp.Arg.WEIGHTS: self.weights, fp.Arg.ENDS: None}

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.m, self.n

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, weights, ends = self.declared(inputs, attr)
        return fp.PrimitiveDesc.grouped_matmul(engine, src, weights, ends, None, None, dst, attr)

    def prepare(self, operands: Operands) -> None:
        _, *weights, ends = operands.inputs
        _route(self.m, ends)
        if self.weights:
            quantized.draw_scales(self.weights, weights, self.k**-0.5)
        else:
            weights[0].mul_(self.k**-0.5)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src, weights, ends = self.values(inputs)
        return torch.cat([rows @ own for rows, own in zip(_shares(src, ends), weights, strict=True)])

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        """Quantized weights are made dense beforehand."""
        src, weights, ends = self.values(inputs)
        dense = dense_along_k(weights, src.dtype) if self.weights else weights
        return lambda: torch._grouped_mm(src, dense, ends)

    def peer(self, name: str, operands: Operands) -> Contender:
        return Contender(self.eager(operands.inputs)) if name == "bare" else super().peer(name, operands)

    def shrunk(self, problem: Problem) -> Problem:
        small = replace(self, count=5, m=min(self.m, 40), n=48, k=256).problem()
        return replace(problem, inputs=small.inputs, operation=small.operation)


@dataclass(frozen=True)
class ExpertsGradient(Operation):
    """Of the weights."""

    count: int
    m: int
    n: int
    k: int
    dtype: str = "bf16"

    def __str__(self) -> str:
        return "gradient of the experts' weights"

    def problem(self) -> Problem:
        inputs = (*(tensor(self.dtype, self.m, size) for size in (self.k, self.n)), tensor("s32", self.count))
        return Problem("grouped_matmul_backward_weights", inputs, operation=self)

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DIFF_WEIGHTS, fp.Arg.SRC, fp.Arg.DIFF_DST, fp.Arg.ENDS

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.count, self.k, self.n

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, incoming, ends = inputs
        return fp.PrimitiveDesc.grouped_matmul_backward_weights(
            engine, src, incoming, ends, None, dst, None, attr
        )

    def prepare(self, operands: Operands) -> None:
        _route(self.m, operands.inputs[-1])

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src, incoming, ends = inputs
        return torch.stack(
            [a.T @ dy for a, dy in zip(_shares(src, ends), _shares(incoming, ends), strict=True)]
        )

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        src, incoming, ends = inputs
        return lambda: torch._grouped_mm(src.T, incoming, ends)

    def shrunk(self, problem: Problem) -> Problem:
        return replace(self, count=3, m=72, n=48, k=32).problem()
