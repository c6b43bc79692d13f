"""The gated product and the rotary embedding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import fuseprim as fp
import torch

from bench.contenders.contender import Contender
from bench.problem import COLUMN_MAJOR, Operands, Operation, Problem, Shape, tensor


@dataclass(frozen=True)
class Swiglu(Operation):
    def __str__(self) -> str:
        return "swiglu"

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DST, fp.Arg.SRC, fp.Arg.WEIGHTS, fp.Arg.UP_WEIGHTS

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return inputs[0][0], inputs[1][1]

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, gate, up = inputs
        return fp.PrimitiveDesc.gated_matmul(
            engine, "swish", 1, 0, src, gate, up, None, None, dst, None, None, attr
        )

    def prepare(self, operands: Operands) -> None:
        for weights in operands.inputs[1:]:
            weights.mul_(len(weights) ** -0.5)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src, gate, up = inputs
        return torch.nn.functional.silu(src @ gate) * (src @ up)

    def peer(self, name: str, operands: Operands) -> Contender:
        if name != "bare":
            return super().peer(name, operands)
        src, gate, up = operands.inputs
        both = torch.cat([gate.T, up.T]).T
        return Contender(lambda: src @ both)

    def shrunk(self, problem: Problem) -> Problem:
        return swiglu(problem.dst.dtype, 40, 48, 32)


@dataclass(frozen=True)
class Rotary(Operation):
    interleaved: bool = False

    def __str__(self) -> str:
        return "interleaved rotary" if self.interleaved else "rotary"

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DST, fp.Arg.SRC, fp.Arg.COS, fp.Arg.SIN

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return inputs[0]

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, cos, sin = inputs
        return fp.PrimitiveDesc.rotary(
            engine, "interleaved" if self.interleaved else "halves", src, cos, sin, dst, attr
        )

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src, cos, sin = inputs
        x, y = (src[..., 0::2], src[..., 1::2]) if self.interleaved else src.chunk(2, -1)
        return torch.stack((x * cos - y * sin, y * cos + x * sin), -1 if self.interleaved else -2).flatten(-2)

    def shrunk(self, problem: Problem) -> Problem:
        return rotary(problem.dst.dtype, 2, 9, 3, 16, interleaved=self.interleaved)


def swiglu(dtype: str, m: int, n: int, k: int) -> Problem:
    weights = tensor(dtype, k, n, layout=COLUMN_MAJOR)
    return Problem("gated_matmul", (tensor(dtype, m, k), weights, weights), operation=Swiglu())


def rotary(
    dtype: str, batch: int, length: int, heads: int, depth: int, *, interleaved: bool = False
) -> Problem:
    table = tensor(dtype, length, 1, depth // 2)
    return Problem(
        "rotary", (tensor(dtype, batch, length, heads, depth), table, table), operation=Rotary(interleaved)
    )
