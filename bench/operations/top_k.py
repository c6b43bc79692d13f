from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import fuseprim as fp
import torch

from bench.operations.scan import AlongLines
from bench.problem import Operands, Problem, Shape, Tensor

Values = Literal["random", "sorted", "equal"]


@dataclass(frozen=True)
class TopK(AlongLines):
    """The indices are written, but not checked."""

    k: int
    values: Values

    def __str__(self) -> str:
        return f"top {self.k} of {self.values} values along {self.axis}"

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        shape = list(inputs[0])
        shape[self.axis] = min(self.k, shape[self.axis])
        return tuple(shape)

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        indices = fp.MemoryDesc(dst.shape, "s64")
        return fp.PrimitiveDesc.top_k(engine, self.axis, fp.TopKParams(), inputs[0], dst, indices, attr)

    def prepare(self, operands: Operands) -> None:
        src = operands.inputs[0]
        if self.values != "random":
            src.copy_(src.sort(self.axis)[0] if self.values == "sorted" else src.sign())

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src = inputs[0]
        if self.k >= src.shape[self.axis]:
            return src.sort(dim=self.axis, descending=True, stable=True)[0]
        return src.topk(self.k, self.axis)[0]


def top_k(src: Tensor, k: int, axis: int = -1, values: Values = "random") -> Problem:
    return Problem("top_k", (src,), operation=TopK(axis, k, values))
