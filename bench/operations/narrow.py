"""Products of quantized tensors, and dequantizing."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

import fuseprim as fp
import torch

from bench import quantized
from bench.contenders import onnx_runtime
from bench.contenders.contender import Contender, Declined
from bench.problem import Operands, Operation, Problem, Scheme, Shape, Tensor, tensor

_Part = TypeVar("_Part")
_INNER_K_TILES = 8


class OfQuantizedInputs(Operation):
    """A quantized input is several of the problem's: its elements, its scales and any zero points."""

    @abstractmethod
    def schemes(self) -> dict[int, Scheme | None]:
        """For each input's id."""

    def arguments(self) -> Sequence[int]:
        ids = [fp.Arg.DST]
        for arg, scheme in self.schemes().items():
            ids += (arg, fp.Arg.scales(arg), fp.Arg.zero_point(arg))[: len(scheme.parts) if scheme else 1]
        return ids

    def split(self, inputs: Sequence[_Part]) -> list[tuple[Scheme | None, list[_Part]]]:
        rest = iter(inputs)
        return [
            (each, list(islice(rest, len(each.parts) if each else 1))) for each in self.schemes().values()
        ]

    def viewed(self, inputs: Sequence[torch.Tensor]) -> Sequence[object]:
        viewed = (
            quantized.viewed(scheme, parts) if scheme else parts for scheme, parts in self.split(inputs)
        )
        return [part for parts in viewed for part in parts]

    def declared(self, inputs: Sequence[fp.MemoryDesc], attr: fp.Attr) -> list[fp.MemoryDesc]:
        """Each input's elements. The rest goes into the attributes."""
        for arg, (scheme, parts) in zip(self.schemes(), self.split(inputs), strict=True):
            if scheme:
                attr.set_quantization(arg, quantized.attribute(scheme, parts))
        return [parts[0] for _, parts in self.split(inputs)]

    def values(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        dtype = torch.float64 if inputs[0].dtype == torch.float64 else torch.float32
        return [quantized.values(of, parts, dtype) if of else parts[0] for of, parts in self.split(inputs)]


def stored(scheme: Scheme | None, dtype: str, *shape: int) -> list[Tensor]:
    return scheme.tensors(shape) if scheme else [tensor(dtype, *shape)]


def dense_along_k(weights: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return weights.mT.to(dtype).contiguous().mT


@dataclass(frozen=True)
class NarrowProduct(OfQuantizedInputs):
    m: int
    n: int
    k: int
    weights: Scheme | None
    dtype: str = "bf16"  # of dst, and of a plain operand
    src: Scheme | None = None
    is_gated: bool = False

    def __str__(self) -> str:
        name = "swiglu" if self.is_gated else "product"
        return f"{name} of {self.src or self.dtype} by {self.weights or self.dtype} "

    def problem(self) -> Problem:
        weights = stored(self.weights, self.dtype, self.k, self.n) * (1 + self.is_gated)
        inputs = (*stored(self.src, self.dtype, self.m, self.k), *weights)
        return Problem(
            "gated_matmul" if self.is_gated else "matmul", inputs, dtype=self.dtype, operation=self
        )

    def schemes(self) -> dict[int, Scheme | None]:
        second: dict[int, Scheme | None] = {fp.Arg.UP_WEIGHTS: self.weights} if self.is_gated else {}
        return {fp.Arg.SRC: self.src, fp.Arg.WEIGHTS: self.weights, **second}

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.m, self.n

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        src, weights, *up = self.declared(inputs, attr)
        if not up:
            return fp.PrimitiveDesc.matmul(engine, src, weights, None, dst, attr)
        return fp.PrimitiveDesc.gated_matmul(
            engine, "swish", 1, 0, src, weights, up[0], None, None, dst, None, None, attr
        )

    def prepare(self, operands: Operands) -> None:
        for index, (scheme, parts) in enumerate(self.split(operands.inputs)):
            if scheme:
                quantized.draw_scales(scheme, parts, self.k**-0.5 if index else 1)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        src, *weights = self.values(inputs)
        first, *up = (src @ each.to(src.dtype) for each in weights)
        return torch.nn.functional.silu(first) * up[0] if up else first

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        if not (self.src and inputs[0].is_cuda):
            return super().eager(inputs)
        src, src_scales, weights, weights_scales = inputs
        return lambda: torch._scaled_mm(src, weights, src_scales, weights_scales, out_dtype=torch.bfloat16)

    def peer(self, name: str, operands: Operands) -> Contender:
        """`bare` is the dense product, with weights of dst's type."""
        if name == "bare":
            src, *weights = self.values(operands.inputs)
            dtype = operands.dst.dtype
            src, dense = src.to(dtype), dense_along_k(torch.cat(weights, -1), dtype)
            return Contender(lambda: src @ dense)
        if name not in ("tinygemm", "onnxruntime"):
            return super().peer(name, operands)
        scheme = self.weights
        if self.src or self.is_gated or not scheme or scheme.dtype != "s4" or scheme.groups[1] != 1:
            raise Declined("it is only set up for symmetric 4-bit integers, in groups along K")
        src, packed, scales = operands.inputs
        # Both take the values plus 8, as [N, K].
        signed = quantized.numbers(packed, "s4", scheme.dense_axis, torch.float32)
        codes = (signed.T + 8).to(torch.uint8).contiguous()
        if name == "tinygemm":
            return _tinygemm(src, codes, scales, scheme.groups[0])
        blocks = (codes[:, 0::2] | codes[:, 1::2] << 4).reshape(self.n, len(scales), -1)
        return onnx_runtime.matmul_nbits(src, blocks, scales.T.float().contiguous(), 4)

    def shrunk(self, problem: Problem) -> Problem:
        # Zero points of 4 bits come in pairs.
        n = max(48, 2 * self.weights.groups[1]) if self.weights else 48
        small = replace(self, m=min(self.m, 32 + self.m % 48), n=n, k=256).problem()
        return replace(problem, inputs=small.inputs, operation=small.operation)


def _tinygemm(src: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor, group: int) -> Contender:
    """PyTorch's values are `(code - 8) * scale + offset`."""
    parameters = torch.stack((scales, torch.zeros_like(scales)), -1).to(src.dtype).contiguous()
    multiply: Any
    if src.is_cuda:
        # The even element is the high half.
        packed = torch._convert_weight_to_int4pack(codes[:, 0::2] << 4 | codes[:, 1::2], _INNER_K_TILES)
        multiply = torch._weight_int4pack_mm
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), _INNER_K_TILES)
        multiply = torch._weight_int4pack_mm_for_cpu
    return Contender(lambda: multiply(src, packed, group, parameters))


@dataclass(frozen=True)
class Dequantize(OfQuantizedInputs):
    shape: tuple[int, int]
    scheme: Scheme

    def __str__(self) -> str:
        return f"dequantize {self.scheme} "

    def problem(self, dtype: str) -> Problem:
        return Problem("reorder", tuple(self.scheme.tensors(self.shape)), dtype=dtype, operation=self)

    def schemes(self) -> dict[int, Scheme | None]:
        return {fp.Arg.SRC: self.scheme}

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.shape

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        [src] = self.declared(inputs, attr)
        return fp.PrimitiveDesc.reorder(engine, src, dst, attr)

    def prepare(self, operands: Operands) -> None:
        quantized.draw_scales(self.scheme, operands.inputs, 1)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        return self.values(inputs)[0]

    def shrunk(self, problem: Problem) -> Problem:
        small = replace(self, shape=(160, 256)).problem(problem.dtype)
        return replace(problem, inputs=small.inputs, operation=small.operation)
