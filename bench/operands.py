"""Makes a problem's tensors, on the device that will use them."""

from __future__ import annotations

import math

import torch

from bench.problem import INTEGER_TYPES, Operands, PostOp, Problem, Tensor

TORCH_TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f8_e4m3": torch.float8_e4m3fn,
    "s64": torch.int64,
    "s32": torch.int32,
    "s8": torch.int8,
    "u8": torch.uint8,
    "bool": torch.bool,
    "c64": torch.complex64,
    "c128": torch.complex128,
}

# Drawing is serial on the CPU, so large tensors repeat. No wrong index is off by a multiple of this prime.
_PERIOD = 1_000_003
_INTEGER_SPREAD = 74.0  # the standard deviation of uniform 8-bit values
_QUANTIZED_SPREAD = 40.0  # fills most of s8's range and saturates a little
_OF_POSITIVE_VALUES = ("log", "log1p", "sqrt", "rsqrt", "reciprocal", "pow")


def make_operands(problem: Problem, device: str) -> Operands:
    torch.manual_seed(0)
    first, dst = problem.inputs[0], problem.dst
    is_product = problem.primitive == "matmul" and not problem.operation
    depth = first.shape[-1] if is_product else 1

    # Values stay near 1 through the chain, so that no function is checked or timed only on its flat part.
    spreads = [1.0] * len(problem.inputs)
    input_scales = []
    if problem.input_scales:
        rows, columns = dst.shape
        input_scales = [_scales((rows, 1), 1, device), _scales((1, columns), depth**-0.5, device)]
    elif is_product:
        spreads[1] = depth**-0.5
    spread = 1.0
    if first.dtype in INTEGER_TYPES:
        spread = _INTEGER_SPREAD**2 * depth**0.5 if is_product else _INTEGER_SPREAD

    scales = None
    if (mask := problem.scale_mask) is not None:
        shape = tuple(size if mask >> axis & 1 else 1 for axis, size in enumerate(dst.shape))
        scales = _scales(shape, (_QUANTIZED_SPREAD if dst.dtype in INTEGER_TYPES else 1) / spread, device)

    outputs = problem.quantized.tensors(dst.shape) if problem.quantized else [dst]
    written = [
        _view(each, torch.empty(_span(each), dtype=TORCH_TYPES[each.dtype], device=device))
        for each in outputs
    ]
    operands = Operands(
        problem,
        inputs=[_random(*drawn, device) for drawn in zip(problem.inputs, spreads, strict=True)],
        bias=_random(problem.bias, spread, device) if problem.bias else None,
        input_scales=input_scales,
        scales=scales,
        post_ops=_chain(problem.post_ops, device),
        pre_ops=_chain(problem.pre_ops, device),
        dst=written[0],
        dst_parameters=written[1:],
    )
    if problem.alg in _OF_POSITIVE_VALUES:
        operands.inputs[0].abs_().add_(0.1)
    if problem.alg == "div":
        operands.inputs[1].abs_().add_(0.1)
    if problem.operation:
        problem.operation.prepare(operands)
    return operands


def random_values(dtype: str, count: int, spread: float, device: str) -> torch.Tensor:
    """Normal for floating-point types; over the whole 8-bit range for integers."""
    drawn = min(count, _PERIOD)
    if dtype == "bool":
        values = torch.randint(2, (drawn,), device=device)
    elif dtype in INTEGER_TYPES:
        lowest = 0 if dtype == "u8" else -128
        values = torch.randint(lowest, lowest + 256, (drawn,), device=device)
    else:
        values = (
            torch.randn(drawn, device=device, dtype=torch.complex64 if dtype.startswith("c") else None)
            * spread
        )
    return values.to(TORCH_TYPES[dtype]).expand(math.ceil(count / drawn), drawn).reshape(-1)[:count]


def _random(tensor: Tensor, spread: float, device: str) -> torch.Tensor:
    return _view(tensor, random_values(tensor.dtype, _span(tensor), spread, device))


def _chain(steps: tuple[PostOp, ...], device: str) -> list[tuple[str, torch.Tensor | float | None]]:
    return [(alg, _random(each, 1, device) if isinstance(each, Tensor) else each) for alg, each in steps]


def _scales(shape: tuple[int, ...], typical: float, device: str) -> torch.Tensor:
    return (torch.rand(shape, device=device) + 0.5) * typical


def _span(tensor: Tensor) -> int:
    reach = zip(tensor.shape, tensor.layout.strides(tensor.shape), strict=True)
    return tensor.layout.offset + 1 + sum((size - 1) * stride for size, stride in reach)


def _view(tensor: Tensor, storage: torch.Tensor) -> torch.Tensor:
    return storage.as_strided(
        tensor.shape, tensor.layout.strides(tensor.shape), tensor.layout.offset
    ).detach()
