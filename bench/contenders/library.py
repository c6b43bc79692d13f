"""fuseprim itself. The descriptor-level objects tell the implementation, and can force one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import fuseprim as fp
import torch
from fuseprim import _core

from bench import quantized
from bench.contenders.contender import Contender, Declined
from bench.problem import SEED, Operands, Problem

# Typed Any because the names of algorithms and modes are plain strings here, and literals there.
_Name = Any
_KINDS: dict[str, _Name] = {"reduce": "reduction"}


def usual_parameters(alg: str) -> tuple[float, float]:
    alpha, beta, *_ = (*_core.eltwise_algorithms[alg].usual_parameters, 0.0, 0.0)
    return alpha or 0.0, beta or 0.0


@functools.cache
def _engine_and_stream(device: torch.device) -> tuple[fp.Engine, fp.Stream]:
    if device.type == "cuda":
        engine = fp.Engine("cuda", device.index)
        return engine, fp.Stream.wrap(engine, torch.cuda.current_stream(device).cuda_stream)
    engine = fp.Engine("cpu", max_threads=torch.get_num_threads())
    return engine, fp.Stream(engine)


@functools.cache
def _wrapped(engine: fp.Engine, native: int) -> fp.Stream:
    return fp.Stream.wrap(engine, native)


def _inputs(operands: Operands) -> Sequence[object]:
    operation = operands.problem.operation
    return operation.viewed(operands.inputs) if operation else operands.inputs


def _outputs(operands: Operands) -> Sequence[object]:
    """dst, and any scales and zero points that are computed."""
    scheme, written = operands.problem.quantized, [operands.dst, *operands.dst_parameters]
    return quantized.viewed(scheme, written) if scheme else written


def _input_ids(problem: Problem) -> list[int]:
    if problem.operation:
        return list(problem.operation.arguments()[1:])
    if problem.primitive == "concat":
        return [fp.Arg.multiple_src(index) for index in range(len(problem.inputs))]
    second = fp.Arg.WEIGHTS if problem.primitive == "matmul" else fp.Arg.SRC_1
    return [fp.Arg.SRC, second][: len(problem.inputs)]


def _chain(steps: list[tuple[str, torch.Tensor | float | None]]) -> fp.PostOps:
    chain = fp.PostOps()
    for alg, operand in steps:
        if operand is None:
            chain.append_eltwise(alg, *usual_parameters(alg))
        elif alg == "dropout":
            chain.append_dropout(float(operand), SEED)
        elif alg == "restore":
            chain.append_restore(int(operand))
        elif not isinstance(operand, torch.Tensor):
            chain.append_binary_scalar(alg, operand)
        elif alg == "store":
            chain.append_store(fp.MemoryDesc.from_array(operand))
        elif alg == "reduce":
            chain.append_reduce("sum", fp.MemoryDesc.from_array(operand))
        else:
            chain.append_binary(alg, fp.MemoryDesc.from_array(operand))
    return chain


def _add_epilogue(attr: fp.Attr, operands: Operands) -> dict[int, torch.Tensor]:
    """Returns the arguments of the chains."""
    tensors = {} if operands.bias is None else {fp.Arg.BIAS: operands.bias}
    for axis, (arg, scales) in enumerate(
        zip((fp.Arg.SRC, fp.Arg.WEIGHTS), operands.input_scales, strict=False)
    ):
        attr.set_input_scales(arg, 1 << axis)
        tensors[fp.Arg.scales(arg)] = scales.flatten()
    if operands.scales is not None:
        attr.set_output_scales(operands.problem.scale_mask or 0, operands.scales.flatten().tolist())

    attr.set_pre_ops(_chain(operands.pre_ops))
    attr.set_post_ops(_chain(operands.post_ops))
    for id_of, steps in ((fp.Arg.pre_op, operands.pre_ops), (fp.Arg.post_op, operands.post_ops)):
        tensors |= {id_of(at): each for at, (_, each) in enumerate(steps) if isinstance(each, torch.Tensor)}
    return tensors


def _describe(engine: fp.Engine, operands: Operands, attr: fp.Attr) -> fp.PrimitiveDesc:
    problem = operands.problem
    alg: _Name = problem.alg
    inputs = [fp.MemoryDesc.from_array(src) for src in _inputs(operands)]
    if problem.packed_weights:
        at = _input_ids(problem).index(fp.Arg.WEIGHTS)
        inputs[at] = fp.MemoryDesc.any(inputs[at].shape, inputs[at].dtype)
    outputs = [fp.MemoryDesc.from_array(each) for each in _outputs(operands)]
    if problem.quantized:
        attr.set_computed_quantization(quantized.attribute(problem.quantized, outputs))
    src, other, dst = inputs[0], inputs[-1], outputs[0]
    if problem.operation:
        return problem.operation.describe(engine, inputs, dst, attr)
    match problem.primitive:
        case "reorder":
            return fp.PrimitiveDesc.reorder(engine, src, dst, attr)
        case "concat":
            return fp.PrimitiveDesc.concat(engine, problem.axes[0], inputs, dst, attr)
        case "eltwise":
            return fp.PrimitiveDesc.eltwise(engine, alg, *usual_parameters(alg), src, dst, attr)
        case "binary":
            return fp.PrimitiveDesc.binary(engine, alg, src, other, dst, attr)
        case "reduce":
            return fp.PrimitiveDesc.reduction(
                engine, alg, sum(1 << axis for axis in problem.axes), src, dst, attr
            )
        case "matmul":
            bias = None if operands.bias is None else fp.MemoryDesc.from_array(operands.bias)
            return fp.PrimitiveDesc.matmul(engine, src, other, bias, dst, attr)
    raise ValueError(f"no primitive is named {problem.primitive}")


def _reordered(engine: fp.Engine, stream: fp.Stream, src: fp.Memory, desc: fp.MemoryDesc) -> fp.Memory:
    dst = fp.Memory(engine, desc)
    reorder = fp.Primitive(fp.PrimitiveDesc.reorder(engine, src.desc, desc))
    reorder.execute(stream, {fp.Arg.SRC: src, fp.Arg.DST: dst})
    return dst


def implementations(operands: Operands) -> list[str]:
    engine, _ = _engine_and_stream(operands.dst.device)
    primitive = operands.problem.primitive
    return engine.implementations(_KINDS.get(primitive, primitive))


def ours(
    operands: Operands,
    *,
    tuning: _Name,
    nan: _Name = "propagate",
    implementation: str = "",
    is_captured: bool = False,
) -> Contender:
    """With `is_captured` it runs on whichever stream is current, as a CUDA graph needs."""
    engine, stream = _engine_and_stream(operands.dst.device)
    attr = fp.Attr().set_tuning_mode(tuning).set_nan_mode(nan).set_implementation(implementation)
    attr.set_scratchpad_mode("user" if is_captured else "library")
    tensors = dict(zip(_input_ids(operands.problem), _inputs(operands), strict=True))
    operation = operands.problem.operation
    output_id = operation.arguments()[0] if operation else fp.Arg.DST
    output_ids = (output_id, fp.Arg.scales(output_id), fp.Arg.zero_point(output_id))
    tensors |= _add_epilogue(attr, operands) | dict(zip(output_ids, _outputs(operands), strict=False))
    tensors |= operation.derived_arguments(operands.inputs) if operation else {}
    try:
        desc = _describe(engine, operands, attr)
    except NotImplementedError as reason:
        if implementation:
            raise Declined(reason) from None
        raise
    primitive = fp.Primitive(desc)
    memories = {arg: fp.Memory.from_array(engine, tensor) for arg, tensor in tensors.items()}
    memories |= {arg: fp.Memory(engine, desc.desc_of(arg)) for arg in desc.args if arg not in memories}
    if operands.problem.packed_weights:
        weights = fp.Arg.WEIGHTS
        memories[weights] = _reordered(engine, stream, memories[weights], desc.desc_of(weights))

    result = [operands.dst, *operands.dst_parameters] if operands.problem.quantized else operands.dst

    def run() -> object:
        on = _wrapped(engine, torch.cuda.current_stream().cuda_stream) if is_captured else stream
        primitive.execute(on, memories)
        return result

    if not (operation and (earlier := operation.runs_before(operands))):
        return Contender(run, desc.implementation, desc.plan)
    first = ours(earlier, tuning=tuning, nan=nan)
    return Contender(lambda: (first.run(), run())[1], desc.implementation, f"{first.plan}\n{desc.plan}")


def unfused(operands: Operands) -> Contender:
    """The primitive alone, and then a call for each post-op, in place."""
    dst = operands.dst
    calls = [replace(operands, post_ops=[])]
    for alg, operand in operands.post_ops:
        inputs = [dst] if operand is None else [dst, torch.as_tensor(operand, device=dst.device)]
        step = Problem("eltwise" if operand is None else "binary", (operands.problem.dst,) * len(inputs), alg)
        calls.append(Operands(step, inputs, None, [], None, [], dst))
    runs = [ours(call, tuning="heuristic").run for call in calls]
    return Contender(lambda: [run() for run in runs][-1])
