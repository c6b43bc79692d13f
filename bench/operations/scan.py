from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import fuseprim as fp
import torch

from bench.operations.softmax import shrunk_shape
from bench.problem import Operands, Operation, Problem, Shape, Tensor

_SCANS: dict[str, Callable[[torch.Tensor, int], torch.Tensor]] = {
    "sum": torch.cumsum,
    "product": torch.cumprod,
    "max": lambda x, axis: x.cummax(axis)[0],
}


@dataclass(frozen=True)
class AlongLines(Operation):
    axis: int

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DST, fp.Arg.SRC

    def shrunk(self, problem: Problem) -> Problem:
        inputs = tuple(replace(src, shape=shrunk_shape(src.shape)) for src in problem.inputs)
        return replace(problem, inputs=inputs)


@dataclass(frozen=True)
class Scan(AlongLines):
    alg: str

    def __str__(self) -> str:
        return f"running {self.alg} along {self.axis}"

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return inputs[0]

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.scan(engine, self.alg, self.axis, fp.ScanParams(), inputs[0], dst, attr)

    def prepare(self, operands: Operands) -> None:
        if self.alg == "product":
            operands.inputs[0].div_(256).exp_()

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        return _SCANS[self.alg](inputs[0], self.axis)


@dataclass(frozen=True)
class ScanGradient(Scan):
    """Of a product or a max."""

    def __str__(self) -> str:
        return f"gradient of {super().__str__()}"

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DIFF_SRC, fp.Arg.SRC, fp.Arg.DIFF_DST

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, diff_dst = inputs
        return fp.PrimitiveDesc.scan_backward(
            engine, self.alg, self.axis, fp.ScanParams(), src, diff_dst, dst, attr
        )

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        with torch.enable_grad():
            x = inputs[0].detach().requires_grad_()
            y = _SCANS[self.alg](x, self.axis)
        return lambda: torch.autograd.grad(y, x, inputs[1], retain_graph=True)[0]

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        return self.eager(inputs)()


def scan(alg: str, src: Tensor, axis: int = -1) -> Problem:
    return Problem("scan", (src,), operation=Scan(axis, alg))


def scan_gradient(alg: str, src: Tensor, axis: int = -1) -> Problem:
    return Problem("scan_backward", (src, src), operation=ScanGradient(axis, alg))
