"""Quantized tensors in PyTorch. Each is a list of the parts that `Scheme.tensors` describes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import fuseprim as fp
import torch

from bench.problem import NIBBLE_TYPES, Scheme

_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# The value of each 4-bit code.
_CODES = {"u4": range(16), "s4": (*range(8), *range(-8, 0)), "f4_e2m1": (*_E2M1, *(-each for each in _E2M1))}
_LARGEST = {"s4": 7, "s8": 127, "f8_e4m3": 448, "f4_e2m1": 6}
# The standard deviation of drawn elements, less any zero points.
_SPREADS = {"s4": 4.6, "u4": 6.5, "f4_e2m1": 2.9, "s8": 74, "u8": 104, "f8_e4m3": 1}
# Half the widest step between values, over a block's largest magnitude.
_RESOLUTIONS = {"s4": 1 / 14, "u4": 1 / 15, "s8": 1 / 254, "u8": 1 / 255, "f8_e4m3": 1 / 28, "f4_e2m1": 1 / 6}
# By how much the rounding of a scale can widen that.
_SCALE_ROUNDINGS = {"f32": 1.001, "f16": 1.01, "bf16": 1.02, "f8_e4m3": 1.13, "e8m0": 2.001}


def viewed(scheme: Scheme, parts: Sequence[torch.Tensor]) -> list[Any]:
    """As fuseprim takes them."""

    def view(part: torch.Tensor, dtype: str, axis: int) -> Any:
        if dtype in NIBBLE_TYPES:
            return fp.Nibbles(part, dtype, axis=axis)
        return part.view(torch.float8_e8m0fnu) if dtype == "e8m0" else part

    return [view(part, *kind) for part, kind in zip(parts, scheme.parts, strict=True)]


def attribute(scheme: Scheme, descs: Sequence[fp.MemoryDesc]) -> fp.Quantization:
    elements, scales, *zero_points = descs
    return fp.Quantization(scales, next(iter(zero_points), None), scheme.groups_in(elements.shape))


def draw_scales(scheme: Scheme, parts: Sequence[torch.Tensor], spread: float) -> None:
    """So that the values have about this standard deviation."""
    scales = parts[1]
    drawn = (torch.rand(scales.shape, device=scales.device) + 0.5) * (spread / _SPREADS[scheme.dtype])
    scales.copy_(drawn.log2().round() + 127 if scheme.scales == "e8m0" else drawn)
    if scheme.zero_points and parts[2].is_floating_point():
        parts[2].add_(8 if scheme.dtype == "u4" else 128)


def numbers(part: torch.Tensor, dtype: str, axis: int, wanted: torch.dtype) -> torch.Tensor:
    """What a part holds. The reference passes even bytes as f64."""
    if dtype == "e8m0":
        return (part.to(wanted) - 127).exp2()
    if dtype not in NIBBLE_TYPES:
        return part.to(wanted)
    codes = torch.tensor(_CODES[dtype], dtype=wanted, device=part.device)
    pairs = torch.stack((codes.repeat(16), codes.repeat_interleave(16)), -1)
    lines = part.transpose(axis, -1).to(torch.int32)
    return torch.nn.functional.embedding(lines, pairs).flatten(-2).transpose(axis, -1)


def _spread_over(parameters: torch.Tensor, scheme: Scheme, shape: Sequence[int]) -> torch.Tensor:
    for axis, group in zip((-2, -1), scheme.groups_in(shape), strict=True):
        if group > 1 and parameters.shape[axis] > 1:
            parameters = parameters.repeat_interleave(group, axis).narrow(axis, 0, shape[axis])
    return parameters


def values(scheme: Scheme, parts: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    elements, scales, *zero_points = (
        numbers(part, *kind, dtype) for part, kind in zip(parts, scheme.parts, strict=True)
    )
    for each in zero_points:
        elements = elements - _spread_over(each, scheme, elements.shape)
    return elements * _spread_over(scales, scheme, elements.shape)


def _largest_magnitudes(scheme: Scheme, t: torch.Tensor) -> torch.Tensor:
    magnitudes = t.abs()
    for axis, group in zip((-2, -1), scheme.groups_in(t.shape), strict=True):
        if group >= t.shape[axis]:
            magnitudes = magnitudes.amax(axis, keepdim=True)
        elif group > 1:
            padding = (0, 0) * (-1 - axis) + (0, -t.shape[axis] % group)
            padded = torch.nn.functional.pad(magnitudes, padding) if padding[-1] else magnitudes
            magnitudes = padded.unflatten(axis, (-1, group)).amax(axis)
    return magnitudes


def quantize(scheme: Scheme, t: torch.Tensor) -> list[torch.Tensor]:
    """To f8 or s8, with f32 scales."""
    scales = _largest_magnitudes(scheme, t.float()) / _LARGEST[scheme.dtype]
    scaled = t / _spread_over(scales, scheme, t.shape)
    return [scaled.round().to(torch.int8) if scheme.dtype == "s8" else scaled.to(torch.float8_e4m3fn), scales]


def allowed_errors(scheme: Scheme, exact: torch.Tensor) -> torch.Tensor:
    """Of each value that quantizing gives."""
    share = _RESOLUTIONS[scheme.dtype] * _SCALE_ROUNDINGS[scheme.scales]
    return _spread_over(_largest_magnitudes(scheme, exact), scheme, exact.shape) * share
