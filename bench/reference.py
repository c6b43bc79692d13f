"""Checks a contender's result against the formula in f64."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from bench import quantized
from bench.contenders.pytorch import evaluate
from bench.problem import FURTHER_OUTPUTS, Operands

# Twice dst's rounding error for the narrow types. f32's passes long sums and fails TF32.
_TOLERANCES = {"f64": 1e-11, "c128": 1e-11, "f32": 2e-4, "c64": 2e-4, "f16": 2**-10, "bf16": 2**-7}
_F8_PRODUCT_TOLERANCE = 2**-5  # Hopper's f8 sums are narrower than f32
_PEER_ALLOWANCE = 16  # peers round after every step


def _widened(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.complex128 if values.is_complex() else torch.float64)


class Reference:
    def __init__(self, operands: Operands) -> None:
        problem = operands.problem
        self._dst = operands.dst
        self._scheme, self._parameters = problem.quantized, operands.dst_parameters
        self._is_random = problem.is_random
        kept: list[torch.Tensor] = []
        self._expected = _widened(
            evaluate(replace(operands, inputs=[_widened(src) for src in operands.inputs]), kept)
        )
        written = [each for alg, each in (*operands.pre_ops, *operands.post_ops) if alg in FURTHER_OUTPUTS]
        self._further = list(zip(written, kept, strict=True))
        self._weights: torch.Tensor | None = None
        self._roundings = 1
        self._poison = math.nan
        self._is_inexact = self._dst.is_floating_point() or self._dst.is_complex()
        if self._scheme:
            self._weights = quantized.allowed_errors(self._scheme, self._expected).reciprocal()
            self._poison, self._tolerance = 0, 1.0
        elif self._is_inexact:
            is_f8 = problem.inputs[0].dtype.startswith("f8")
            self._tolerance = _F8_PRODUCT_TOLERANCE if is_f8 else _TOLERANCES[problem.dst.dtype]
            if problem.operation and self._dst.element_size() == 2:
                self._roundings = problem.operation.roundings
            typical = torch.linalg.vector_norm(self._expected) / math.sqrt(self._expected.numel())
            # A result of nothing but zeros has no size to be relative to.
            self._weights = self._expected.abs().add_(typical if typical else 1).reciprocal_()
        else:
            limits = torch.iinfo(torch.uint8 if self._dst.dtype == torch.bool else self._dst.dtype)
            self._poison = limits.min
            self._expected = self._expected.round().clamp_(float(limits.min), float(limits.max))
            # Scaling in f32 may round a near-tie the other way.
            self._tolerance = 0 if problem.scale_mask is None else 1

    def poison(self) -> None:
        for written in (self._dst, *self._parameters):
            written.fill_(self._poison)

    def check(self, output: torch.Tensor | Sequence[torch.Tensor], *, is_peer: bool) -> float:
        """The largest error of any element: absolute for integers, else over |expected| + their RMS.

        A quantized result comes with its parameters, and its errors are over what its rounding allows.
        """
        actual, *parameters = output if isinstance(output, Sequence) else [torch.as_tensor(output)]
        if (actual.shape, actual.dtype) != (self._dst.shape, self._dst.dtype):
            raise ArithmeticError(f"wrong result: it is {actual.dtype} {list(actual.shape)}")
        # A peer draws another mask, and keeps its further outputs to itself.
        if is_peer and self._is_random:
            return math.nan
        for written, expected in [] if is_peer else self._further:
            if (
                not (error := float((torch.as_tensor(written) - expected).norm() / expected.norm()))
                <= _TOLERANCES["bf16"]
            ):
                raise ArithmeticError(f"wrong further output: relative error {error:.3g}")
        if self._scheme:
            actual = quantized.values(self._scheme, [actual, *parameters], torch.float64)
        errors = (self._expected - _widened(actual)).abs()
        tolerance = self._tolerance
        if self._weights is not None:
            errors *= self._weights
            tolerance *= _PEER_ALLOWANCE if is_peer else self._roundings
        error = errors.max().item()
        if not error <= tolerance:
            raise ArithmeticError(f"wrong result: error {error:.3g}, allowed {tolerance:.3g}")
        return error
