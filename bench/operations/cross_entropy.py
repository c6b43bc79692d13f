from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import fuseprim as fp
import torch
from torch.nn import functional

from bench.problem import Operands, Operation, Problem, Shape, Tensor, tensor


@dataclass(frozen=True)
class CrossEntropy(Operation):
    """The loss of [rows, classes], or its gradient with the loss beside it."""

    gradient: bool
    smoothing: float

    def __str__(self) -> str:
        return f"cross-entropy{' and its gradient' if self.gradient else ''}, smoothing {self.smoothing}"

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DIFF_SRC if self.gradient else fp.Arg.DST, fp.Arg.SRC, fp.Arg.LABELS

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return inputs[0] if self.gradient else inputs[1]

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, labels = inputs
        params = fp.CrossEntropyParams(
            label_smoothing=self.smoothing, ignore_index=-100, has_ignore_index=True
        )
        if not self.gradient:
            return fp.PrimitiveDesc.cross_entropy(engine, -1, params, src, labels, None, dst, attr)
        loss = fp.MemoryDesc(labels.shape, "f32")
        return fp.PrimitiveDesc.cross_entropy_backward(
            engine, -1, params, src, labels, None, None, dst, loss, attr
        )

    def prepare(self, operands: Operands) -> None:
        logits, labels = operands.inputs
        labels.random_(logits.shape[1])

    def _loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
        return functional.cross_entropy(wide, labels.long(), reduction="none", label_smoothing=self.smoothing)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        logits, labels = inputs
        if not self.gradient:
            return self._loss(logits, labels)
        p = logits.log_softmax(-1, torch.promote_types(logits.dtype, torch.float32)).exp()
        is_label = torch.arange(p.shape[1], device=p.device) == labels[:, None]
        return p - (1 - self.smoothing) * is_label.to(p.dtype) - self.smoothing / p.shape[1]

    def side_outputs(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [self._loss(*inputs)] if self.gradient else []

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        if not self.gradient:
            return super().eager(inputs)
        logits, labels = inputs[0].detach().requires_grad_(), inputs[1]

        def both_passes() -> torch.Tensor:
            with torch.enable_grad():
                return torch.autograd.grad(self._loss(logits, labels).sum(), logits)[0]

        return both_passes

    def shrunk(self, problem: Problem) -> Problem:
        return cross_entropy(tensor(problem.inputs[0].dtype, 9, 40), self.smoothing, gradient=self.gradient)


def cross_entropy(logits: Tensor, smoothing: float = 0, *, gradient: bool = True) -> Problem:
    inputs, operation = (logits, tensor("s64", logits.shape[0])), CrossEntropy(gradient, smoothing)
    if gradient:
        return Problem("cross_entropy_backward", inputs, operation=operation)
    return Problem("cross_entropy", inputs, dtype="f32", operation=operation)
