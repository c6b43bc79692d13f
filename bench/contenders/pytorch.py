"""The formula in PyTorch: the reference, the peers `eager`, `cublaslt` and `compiled`, and the floors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import fuseprim as fp
import torch
from torch.nn import functional

from bench import quantized
from bench.contenders.contender import Contender, Declined
from bench.operands import random_values
from bench.problem import COMPARISONS, FURTHER_OUTPUTS, SEED, Operands

# No TF32, as in fuseprim's default math mode.
torch.set_float32_matmul_precision("highest")
torch.backends.cudnn.allow_tf32 = False

FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "exp": torch.exp,
    "log": torch.log,
    "abs2": lambda t: t.abs().square(),
    "logistic": torch.sigmoid,
    "swish": functional.silu,
    "gelu_erf": functional.gelu,
    "gelu_tanh": lambda t: functional.gelu(t, approximate="tanh"),
    "elu": functional.elu,
    "soft_relu": functional.softplus,
    "mish": functional.mish,
    "hardswish": functional.hardswish,
    "hardsigmoid": functional.hardsigmoid,
    **{name: getattr(torch, name) for name in ("abs", "neg", "square", "sqrt", "rsqrt", "reciprocal")},
    **{name: getattr(torch, name) for name in ("erf", "sin", "cos", "log1p", "expm1", "round", "floor")},
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "pow", *COMPARISONS)},
    "min": torch.minimum,
    "max": torch.maximum,
}
_REDUCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "l1": lambda t, axes: torch.linalg.vector_norm(t, 1, dim=axes),
    "l2": lambda t, axes: torch.linalg.vector_norm(t, dim=axes),
    "argmax": lambda t, axes: torch.argmax(t, axes[0]),
}


def _product(operands: Operands) -> torch.Tensor:
    src, weights = operands.inputs
    bias = operands.bias
    if src.dtype == torch.int8:
        t = torch._int_mm(src, weights)
    elif src.dtype == torch.float8_e4m3fn:
        src_scale, weights_scale = operands.input_scales
        t = torch._scaled_mm(src, weights, src_scale, weights_scale, out_dtype=operands.dst.dtype)
    elif bias is not None and bias.dtype == src.dtype and src.dim() == weights.dim() == 2:
        return torch.addmm(bias, src, weights)
    else:
        t = torch.matmul(src, weights)
        for scale in operands.input_scales:
            t = t * scale
    return t if bias is None else t + bias


def _operation(operands: Operands) -> torch.Tensor:
    problem, inputs = operands.problem, operands.inputs
    if problem.operation:
        return problem.operation.evaluate(inputs)
    if problem.primitive == "matmul":
        return _product(operands)
    if problem.primitive == "reduce":
        return _REDUCTIONS[problem.alg](inputs[0], problem.axes)
    if problem.primitive == "concat":
        return torch.cat(inputs, problem.axes[0])
    return inputs[0] if problem.primitive == "reorder" else FUNCTIONS[problem.alg](*inputs)


def _dropout(t: torch.Tensor, p: float) -> torch.Tensor:
    """The reference, which computes in f64, needs our mask."""
    if t.dtype != torch.float64:
        return functional.dropout(t, p)
    return t * (fp.uniform(torch.empty_like(t, dtype=torch.float32), SEED) >= p) / (1 - p)


def _chain(
    t: torch.Tensor, steps: Sequence[tuple[str, Any]], kept: list[torch.Tensor] | None
) -> torch.Tensor:
    """`kept` gets the further outputs."""
    before = []
    for alg, operand in steps:
        before.append(t)
        if alg in FURTHER_OUTPUTS:
            axes = [axis for axis in range(-t.dim(), 0) if axis < -operand.dim() or operand.shape[axis] == 1]
            dtype = torch.promote_types(t.dtype, operand.dtype)
            further = t if alg == "store" else t.sum(axes, dtype=dtype).reshape(operand.shape)
            if kept is not None:
                kept.append(further)
        elif alg == "restore":
            t = before[operand]
        elif alg == "dropout":
            t = _dropout(t, operand)
        else:
            t = FUNCTIONS[alg](t) if operand is None else FUNCTIONS[alg](t, operand)
    return t


def _epilogue(t: torch.Tensor, operands: Operands, kept: list[torch.Tensor] | None = None) -> torch.Tensor:
    return _chain(t if operands.scales is None else t * operands.scales, operands.post_ops, kept)


def evaluate(operands: Operands, kept: list[torch.Tensor] | None = None) -> torch.Tensor:
    """The value before it is stored, in the type that the inputs promote to."""
    if operands.pre_ops:
        source = _chain(operands.inputs[0], operands.pre_ops, kept)
        operands = replace(operands, inputs=[source, *operands.inputs[1:]])
    return _epilogue(_operation(operands), operands, kept)


def _evaluate_and_store(operands: Operands) -> list[Any]:
    """dst, and then the further outputs, which a compiler would otherwise leave out."""
    operation = operands.problem.operation
    kept = operation.side_outputs(operands.inputs) if operation else []
    return [_store(evaluate(operands, kept), operands), *kept]


def _store(t: torch.Tensor, operands: Operands) -> torch.Tensor | list[torch.Tensor]:
    if scheme := operands.problem.quantized:
        return quantized.quantize(scheme, t)
    dst = operands.dst
    if t.is_floating_point() and not dst.is_floating_point():
        limits = torch.iinfo(dst.dtype)
        t = t.round().clamp(limits.min, limits.max)
    if operands.problem.primitive == "reorder" or not (dst.is_contiguous() or _lie_alike(t, dst)):
        return dst.copy_(t)
    return t.to(dst.dtype)


def _lie_alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.stride() == b.stride() or a.squeeze().stride() == b.squeeze().stride()


def eager(operands: Operands) -> Contender:
    problem = operands.problem
    if problem.primitive == "binary" and not problem.has_epilogue:
        return Contender(lambda: FUNCTIONS[problem.alg](*operands.inputs, out=operands.dst))
    if operands.scales is not None and operands.dst.dtype in (torch.bfloat16, torch.float16):
        # f32 scales would widen every later step.
        operands = replace(operands, scales=operands.scales.to(operands.dst.dtype))
    if problem.operation and not problem.pre_ops:
        operation = problem.operation.eager(operands.inputs)
        return Contender(lambda: _store(_epilogue(operation(), operands), operands))
    return Contender(lambda: _evaluate_and_store(operands)[0])


def cublaslt(operands: Operands) -> Contender:
    """The bias and the first post-op inside cuBLASLt's kernel. Its GELU is the tanh form."""
    bias = operands.bias
    activation = operands.post_ops[0][0] if operands.post_ops else ""
    if bias is None or operands.scales is not None or activation not in ("relu", "gelu_tanh"):
        raise Declined("PyTorch reaches only its fusions of a bias with relu or gelu_tanh")
    src, weights = operands.inputs
    # PyTorch's CPU fallback takes the erf form, which is within a peer's tolerance of it.
    use_gelu = activation == "gelu_tanh"
    rest = operands.post_ops[1:]
    return Contender(
        lambda: _chain(torch._addmm_activation(bias, src, weights, use_gelu=use_gelu), rest, None)
    )


def compiled(operands: Operands) -> Contender:
    # Every row compiles the same function, and Dynamo gives up on one that it has seen too often.
    torch.compiler.reset()
    # CUDA graphs would add a copy of every input.
    mode = "max-autotune-no-cudagraphs"
    function = torch.compile(_evaluate_and_store, mode=mode, fullgraph=True, dynamic=False)
    return Contender(lambda: function(operands)[0])


def bare(operands: Operands) -> Contender:
    """The vendor's product with no epilogue."""
    if operands.problem.operation:
        return operands.problem.operation.peer("bare", operands)
    one = torch.ones((), device=operands.dst.device)
    whole_tensor_scales = [one, one] if operands.input_scales else []
    plain = replace(operands, bias=None, input_scales=whole_tensor_scales)
    return Contender(lambda: _product(plain))


def of_operation(name: str, operands: Operands) -> Contender:
    """A peer that only some primitives have, and that takes no epilogue."""
    operation = operands.problem.operation
    if operation is None or operands.problem.has_epilogue:
        raise Declined("it has no such primitive")
    return operation.peer(name, operands)


def copy(operands: Operands) -> Contender:
    """A dense copy whose reads and writes add up to the bytes that the problem must move."""
    src = random_values("f32", operands.bytes_moved // 8 + 1, 1, operands.dst.device.type)
    dst = torch.zeros_like(src)
    return Contender(lambda: dst.copy_(src))
