"""Pooling and resampling of images, and their gradients."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import fuseprim as fp
import torch
from torch.nn import functional

from bench.contenders import onednn
from bench.problem import Operation, Problem, Shape, Tensor, channels_last

if TYPE_CHECKING:
    from bench.contenders.contender import Contender
    from bench.problem import Operands


def _small(shape: Shape) -> Shape:
    return (
        min(shape[0], 2),
        min(shape[1], 16 + shape[1] % 16),
        *(min(size, 8 + size % 8) for size in shape[2:]),
    )


class Forward(Operation):
    def arguments(self) -> Sequence[int]:
        return (fp.Arg.DST, fp.Arg.SRC)

    @abstractmethod
    def describe_gradient(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], diff_src: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc: ...

    def shrunk(self, problem: Problem) -> Problem:
        (src,) = problem.inputs
        small = replace(problem, inputs=(replace(src, shape=_small(src.shape)),))
        post_ops = tuple(
            (alg, replace(operand, shape=small.dst.shape) if isinstance(operand, Tensor) else operand)
            for alg, operand in problem.post_ops
        )
        return replace(small, post_ops=post_ops)


@dataclass(frozen=True)
class Pooling(Forward):
    """Windows are alike along each axis. Without a kernel it is adaptive, to `size`."""

    alg: str
    kernel: int = 0
    stride: int = 0
    padding: int = 0
    size: int = 0
    with_indices: bool = False  # which are not checked

    def __str__(self) -> str:
        windows = f"kernel {self.kernel} stride {self.stride} padding {self.padding}"
        indices = " with indices" if self.with_indices else ""
        return f"{self.alg} pooling {windows if self.kernel else 'adaptive'}{indices}"

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        (src,) = inputs
        spare = 2 * self.padding - self.kernel
        return (*src[:2], *(self.size or (length + spare) // self.stride + 1 for length in src[2:]))

    def _params(self, like: fp.MemoryDesc) -> fp.PoolingParams:
        rank = len(like.shape) - 2
        return fp.PoolingParams(
            kernel=[self.kernel] * rank,
            strides=[self.stride] * rank,
            padding_begin=[self.padding] * rank,
            padding_end=[self.padding] * rank,
            adaptive=not self.kernel,
        )

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        indices = fp.MemoryDesc(dst.shape, "s64", dst.strides) if self.with_indices else None
        return fp.PrimitiveDesc.pooling(engine, self.alg, self._params(dst), inputs[0], dst, indices, attr)

    def describe_gradient(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], diff_src: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        indices = inputs[1] if self.alg == "max" else None
        return fp.PrimitiveDesc.pooling_backward(
            engine, self.alg, self._params(diff_src), indices, inputs[0], diff_src, attr
        )

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        (src,) = inputs
        # PyTorch's kernels for integers are missing on CUDA, and limited to tiny planes on the CPU.
        src = src if src.is_floating_point() else src.float()
        result = self.apply(src, return_indices=True)[0] if self.with_indices else self.apply(src)
        return cast("torch.Tensor", result)

    def apply(self, src: torch.Tensor, **options: bool) -> Any:
        name = f"{self.alg[:3]}_pool{src.dim() - 2}d"
        if not self.kernel:
            return getattr(functional, f"adaptive_{name}")(src, self.size, **options)
        if self.alg != "max":
            options["count_include_pad"] = self.alg == "avg_include_padding"
        return getattr(functional, name)(src, self.kernel, self.stride, self.padding, **options)

    def peer(self, name: str, operands: Operands) -> Contender:
        if name != "onednn" or self.size > 1:
            return super().peer(name, operands)
        sides = operands.inputs[0].shape[2:]
        kernel = [self.kernel] * len(sides) if self.kernel else sides
        return onednn.with_settings(
            operands,
            kernel=kernel,
            strides=[self.stride or 1] * len(sides),
            padding=[self.padding] * len(sides),
        )


@dataclass(frozen=True)
class Resampling(Forward):
    """With half-pixel coordinates."""

    alg: str
    factor: float

    def __str__(self) -> str:
        return f"{self.alg} resampling by {self.factor}"

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        (src,) = inputs
        return (*src[:2], *(int(length * self.factor) for length in src[2:]))

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.resampling(engine, self.alg, fp.ResamplingParams(), inputs[0], dst, attr)

    def describe_gradient(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], diff_src: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.resampling_backward(
            engine, self.alg, fp.ResamplingParams(), inputs[0], diff_src, attr
        )

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        size = self.dst_shape([tuple(inputs[0].shape)])[2:]
        mode = ("linear", "bilinear", "trilinear")[len(size) - 1] if self.alg == "linear" else "nearest-exact"
        result: torch.Tensor = functional.interpolate(inputs[0], size, mode=mode)
        return result

    def peer(self, name: str, operands: Operands) -> Contender:
        return onednn.with_settings(operands) if name == "onednn" else super().peer(name, operands)


@dataclass(frozen=True)
class Gradient(Operation):
    """Its inputs are diff_dst and, for max pooling, the indices."""

    forward: Pooling | Resampling
    src_shape: Shape

    def __str__(self) -> str:
        return f"gradient of {self.forward}"

    def arguments(self) -> Sequence[int]:
        indices = [fp.Arg.INDICES] if self.forward.alg == "max" else []
        return (fp.Arg.DIFF_SRC, fp.Arg.DIFF_DST, *indices)

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.src_shape

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return self.forward.describe_gradient(engine, inputs, dst, attr)

    def _src(self, diff_dst: torch.Tensor) -> torch.Tensor:
        """The same values each time, and exact in every type, so that the maxima stay where they are."""
        generator = torch.Generator(diff_dst.device).manual_seed(0)
        values = torch.randint(
            256, self.src_shape, generator=generator, device=diff_dst.device, dtype=torch.uint8
        )
        rank = values.dim()
        order = channels_last(rank).order if diff_dst.stride(1) < diff_dst.stride(-1) else tuple(range(rank))
        return torch.empty_permuted(values.shape, order, dtype=diff_dst.dtype, device=values.device).copy_(
            values
        )

    def prepare(self, operands: Operands) -> None:
        pooling = self.forward
        if isinstance(pooling, Pooling) and pooling.alg == "max":
            diff_dst, indices = operands.inputs
            indices.copy_(pooling.apply(self._src(diff_dst), return_indices=True)[1])

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        src = self._src(inputs[0]).requires_grad_()
        dst = self.forward.evaluate([src])
        return lambda: torch.autograd.grad(dst, src, inputs[0], retain_graph=True)[0]

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        # With channels last, PyTorch 2.11's CUDA gradient of average pooling ignores the padding.
        return self.eager([inputs[0].contiguous()])()

    def shrunk(self, problem: Problem) -> Problem:
        small = replace(self, src_shape=_small(self.src_shape))
        shape = self.forward.dst_shape([small.src_shape])
        return replace(
            problem, inputs=tuple(replace(each, shape=shape) for each in problem.inputs), operation=small
        )


def forward(operation: Pooling | Resampling, src: Tensor) -> Problem:
    kind = "pooling" if isinstance(operation, Pooling) else "resampling"
    return Problem(kind, (src,), operation.alg, layout=src.layout, operation=operation)


def backward(operation: Pooling | Resampling, src: Tensor) -> Problem:
    problem = forward(operation, src)
    inputs = (problem.dst, replace(problem.dst, dtype="s64")) if operation.alg == "max" else (problem.dst,)
    gradient = Gradient(operation, src.shape)
    return replace(problem, primitive=f"{problem.primitive}_backward", inputs=inputs, operation=gradient)
