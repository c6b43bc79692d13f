"""Draws a problem of each kind."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bench.operations import attention, convolution, fft, maps, normalization, pooling, softmax
from bench.problem import (
    COMPARISONS,
    DENSE,
    Layout,
    Problem,
    Tensor,
    binary,
    concat,
    eltwise,
    linear,
    matmul,
    reduce,
    reorder,
    tensor,
)
from bench.rows.families import fp8_rowwise, requantized
from bench.survey.draw import ACTIVATIONS, Draw, Implausible, require

_DIFFERENTIATED = (*ACTIVATIONS, "elu", "mish", "soft_relu", "exp", "log", "sqrt", "abs")
_ROUNDINGS_AND_SIGNS = ("round", "floor", "neg", "hardsigmoid")
_ANALYTIC = ("square", "rsqrt", "reciprocal", "erf", "sin", "cos", "log1p", "expm1")


def _dense_like(src: Tensor) -> Layout:
    return Layout(order=src.layout.order)


def _reorder(draw: Draw) -> Problem:
    src = draw.view(draw.one_of("u8", "s32") if draw.chance(0.2) else draw.float_type())
    rank = len(src.shape)
    layout = Layout(order=tuple(draw.sample(range(rank), rank))) if draw.chance(0.6) else DENSE
    if src.dtype == "f32" and draw.chance(0.15):
        return reorder(src).scaled(draw.one_of(0, 1 << 1)).to("s8", layout)
    return reorder(src).to(draw.one_of("f32", "bf16", "f16") if draw.chance(0.5) else "", layout)


def _fill(draw: Draw) -> Problem:
    like = draw.tensor(draw.one_of("u8", "s64", draw.float_type(), draw.float_type()))
    return maps.fill(like.dtype, like.shape)


def _concat(draw: Draw) -> Problem:
    whole = draw.tensor(draw.float_type())
    axis, count = draw.one_of(0, 1, 1, len(whole.shape) - 1), draw.one_of(2, 2, 3, 4, 8)
    widths = (draw.size(1, max(1, 2 * whole.shape[axis] // count)) for _ in range(count))
    parts = (replace(whole, shape=(*whole.shape[:axis], width, *whole.shape[axis + 1 :])) for width in widths)
    return concat(axis, *parts).to(layout=whole.layout)


def _eltwise(draw: Draw) -> Problem:
    src = draw.view(draw.float_type())
    alg = draw.one_of(*_DIFFERENTIATED, *_ROUNDINGS_AND_SIGNS, *_ANALYTIC)
    return draw.chained(eltwise(alg, src).to(layout=_dense_like(src)), probability=0.15)


def _eltwise_backward(draw: Draw) -> Problem:
    return maps.eltwise_gradient(draw.choice(_DIFFERENTIATED), draw.tensor(draw.float_type()))


def _binary(draw: Draw) -> Problem:
    if draw.chance(0.2):
        dtype = draw.one_of("u8", "s8", "s32", "s64")
        alg = draw.one_of(*COMPARISONS, "min", "max", *(() if "8" in dtype else ("add", "mul")))
    else:
        dtype = draw.float_type()
        alg = draw.one_of("add", "add", "sub", "mul", "mul", "div", "max", "pow", draw.choice(COMPARISONS))
    left = draw.view(dtype)
    if alg == "pow" and draw.chance(0.7):
        return reorder(left).then("pow", draw.one_of(2.0, 3.0)).to(layout=_dense_like(left))
    right = left if draw.chance(0.4) else Tensor(dtype, draw.broadcast(left.shape))
    problem = binary(alg, left, right).to(layout=_dense_like(left))
    return draw.chained(problem) if "f" in problem.dst.dtype and alg not in ("div", "pow") else problem


def _select(draw: Draw) -> Problem:
    chosen = replace(draw.tensor(draw.float_type()), layout=DENSE)
    condition = draw.one_of(chosen.shape, draw.broadcast(chosen.shape))
    return maps.select(condition, chosen, draw.one_of(chosen, tensor(chosen.dtype, 1)))


def _reduction(draw: Draw) -> Problem:
    alg = draw.one_of("sum", "sum", "mean", "mean", "max", "min", "l1", "l2", "argmax")
    src = draw.view(draw.float_type())
    rank = len(src.shape)
    axes = sorted(draw.sample(range(rank), 1 if alg == "argmax" else draw.randint(1, rank)))
    terms = math.prod(src.shape[axis] for axis in axes)
    require(terms > 1 and (alg, src.dtype) != ("l1", "f16"))  # which would overflow
    problem = reduce(alg, src, *axes)
    return draw.chained(problem, -1) if alg == "mean" else problem


def _matmul(draw: Draw) -> Problem:
    dtype, form = (
        draw.float_type(),
        draw.one_of("linear", "linear", "plain", "thin", "batched", "tiny", "8-bit"),
    )
    widest = math.isqrt(8 * draw.limits.most_elements)
    m, n, k = draw.size(1, 4 * widest), draw.size(8, widest), draw.size(8, widest)
    batch: tuple[int, ...] = ()
    if form == "thin":
        long, few, other = draw.size(256, 32 * widest), draw.one_of(1, 1, 1, 2, 3, 4), draw.size(3, 512)
        m, n, k = draw.one_of((long, few, other), (few, long, other), (other, few, long), (few, other, long))
    elif form == "batched":
        batch = draw.one_of((draw.size(2, 256),), (draw.batch(), draw.size(2, 32)))
        m, n, k = (draw.size(fewest, widest // 8) for fewest in (1, 8, 8))
    elif form == "tiny":
        m, n, k = draw.one_of((draw.size(2, 16),) * 3, (draw.size(1, 16), draw.size(1, 16), draw.size(2, 16)))
        batch = (draw.elements() // max(m * k, k * n, m * n),)
    require(draw.limits.fewest_elements <= math.prod(batch) * m * n * k <= draw.limits.most_products)
    if form == "8-bit":
        # PyTorch's need multiples of 16 on CUDA.
        m, n, k = (16 * math.ceil(size / 16) for size in (max(m, 32), n, k))
        return (fp8_rowwise if draw.engine == "cuda" and draw.chance(0.5) else requantized)(m, n, k)
    if form == "linear":
        problem = linear(dtype, m, n, k)
    else:
        transposed = Layout(order=(*range(len(batch)), len(batch) + 1, len(batch)))
        left, right = (transposed if draw.chance(0.3) else DENSE for _ in range(2))
        problem = matmul(tensor(dtype, *batch, m, k, layout=left), tensor(dtype, *batch, k, n, layout=right))
    return draw.chained(problem.biased() if not batch and draw.chance(0.5) else problem, -1, 0.35)


def _layer(draw: Draw, src: Tensor, *, transposed: bool) -> convolution.Layer:
    batch, channels, *sides = src.shape
    filters, groups = draw.one_of(channels, draw.channels(), draw.channels()), 1
    if draw.chance(0.15):
        filters, groups = channels * draw.one_of(1, 1, 1, 2), channels
    elif draw.chance(0.15):
        groups = math.gcd(channels, draw.one_of(2, 4, 8, 32))
        filters = groups * math.ceil(filters / groups)
    taps = draw.one_of(2, 2, 3, 3, 4, 4, 5, 7) if transposed else draw.one_of(1, 1, 2, 3, 3, 3, 3, 5, 7, 11)
    stride = min(taps, draw.one_of(1, 2, 2, 2, 4)) if transposed else draw.one_of(1, 1, 1, 1, 2, 2, taps)
    kernel = (taps,) * len(sides)
    if len(sides) == 1 and draw.chance(0.4):  # audio
        kernel = (draw.size(8, 512),)
        stride = max(1, kernel[0] // draw.one_of(2, 4, 512))
    elif len(sides) > 1 and draw.chance(0.15):
        kernel = (*[draw.one_of(1, 3)] * (len(sides) - 1), draw.size(1, 64))[:: draw.one_of(1, -1)]
    dilation = draw.one_of(2, 3, 4, 8) if stride == 1 and max(kernel) > 1 and draw.chance(0.2) else 1
    padding = 0 if draw.chance(0.35) else tuple((size - 1) * dilation // 2 for size in kernel)
    layer = convolution.Layer(
        batch, channels, tuple(sides), filters, kernel, stride, groups, padding, dilation, transposed
    )
    require(transposed or all(reach <= side for reach, side in zip(layer.reaches, sides, strict=True)))
    require(layer.products <= draw.limits.most_products)
    return layer


def _convolution(draw: Draw, unknown: str = "dst", *, transposed: bool = False) -> Problem:
    src = draw.image(draw.float_type())
    require(src.dtype != "f64")
    layer = _layer(draw, src, transposed=transposed)
    if unknown != "dst":
        return convolution.gradient(unknown, src.dtype, layer, src.layout)
    return draw.chained(convolution.convolution(src.dtype, layer, src.layout))


def _pooling(draw: Draw, *, backward: bool = False) -> Problem:
    src = draw.image(draw.float_type())
    alg, shortest = (
        draw.one_of("max", "max", "avg_exclude_padding", "avg_include_padding"),
        min(src.shape[2:]),
    )
    # PyTorch has no such kernel on the CPU.
    require(not (draw.engine == "cpu" and alg != "max" and len(src.shape) == 5 and "16" in src.dtype))
    if draw.chance(0.25):
        operation = pooling.Pooling(alg, size=min(shortest, draw.one_of(1, 1, 1, 2, 6, 7, 16)))
        # Each share of a large window's gradient would be subnormal.
        require(not (backward and src.dtype == "f16" and math.prod(src.shape[2:]) > 2**12))
    else:
        kernel = draw.one_of(2, 2, 2, 3, 3, 3, 4, 5, 8)
        require(kernel <= shortest)
        stride = draw.one_of(1, 2, 2, kernel, kernel)
        operation = pooling.Pooling(alg, kernel, stride, draw.one_of(0, (kernel - 1) // 2))
    if backward:
        return pooling.backward(operation, src)
    if alg == "max" and draw.chance(0.3):
        return pooling.forward(replace(operation, with_indices=True), src)
    return draw.chained(pooling.forward(operation, src), probability=0.15)


def _resampling(draw: Draw, *, backward: bool = False) -> Problem:
    src, alg = draw.image(draw.float_type()), draw.one_of("nearest", "linear")
    factor = draw.one_of(0.5, 0.7, 1.5, 2, 2, 2, 3, 4)
    # PyTorch's coordinates are rounded: on long rows they drift, and nearest may take a neighbour.
    if alg == "nearest" or max(src.shape[2:]) > 1000:
        is_halved = factor == 0.5 and not any(side % 2 for side in src.shape[2:])
        require(is_halved or factor in (2, 4) or (alg, factor) == ("nearest", 3))
        require(max(src.shape[2:]) < 2**20)
    operation = pooling.Resampling(alg, factor)
    if backward:
        return pooling.backward(operation, src)
    return draw.chained(pooling.forward(operation, src), probability=0.15)


def _softmax(draw: Draw, *, backward: bool = False) -> Problem:
    dtype, log = draw.float_type(), draw.chance(0.3)
    src, axis = (
        (draw.image(dtype), 1) if draw.chance(0.25) else (draw.rows(dtype, 2), draw.one_of(1, 1, 1, 0))
    )
    # The probabilities of a long row are subnormal in f16.
    require(1 < src.shape[axis] <= (4096 if dtype == "f16" else 2**22))
    if backward:
        return softmax.softmax_gradient(src, axis, log=log)
    # An activation would turn logarithms of probabilities into little but zeros.
    return draw.chained(softmax.softmax(src, axis, log=log), probability=0 if log else 0.15)


def _normalization(draw: Draw, *, backward: bool = False) -> Problem:
    dtype, alg = draw.float_type(), draw.one_of("layer", "layer", "rms", "group", "batch")
    require(not (backward and dtype == "f64"))  # its statistics are f32
    src = draw.rows(dtype, 4) if alg in ("layer", "rms") else draw.image(dtype)
    if alg == "batch" and draw.chance(0.2):
        src = draw.rows(dtype)
    channels = src.shape[1]
    groups = draw.one_of(1, math.gcd(channels, 32), math.gcd(channels, 8), channels) if alg == "group" else 0
    require(alg in ("layer", "rms") or math.prod(src.shape) // (src.shape[0] * groups or channels) >= 8)
    if backward:
        return normalization.normalization_gradient(alg, src, groups)
    if alg == "batch" and draw.chance(0.5):
        return draw.chained(normalization.GivenBatchNormalization().problem(src))
    return draw.chained(normalization.normalization(alg, src, groups))


def _attention(draw: Draw, *, backward: bool = False) -> Problem:
    dtype, depth = draw.float_type(), draw.one_of(16, 32, 40, 64, 64, 64, 80, 128, 128, 256)
    batch, heads, keys = draw.batch(), draw.one_of(1, 2, 4, 8, 12, 16, 32), draw.size(16, 8192)
    queries = draw.one_of(keys, keys, draw.size(4, 4096), keys if backward else 1)
    products = 2 * batch * heads * queries * keys * depth
    require(dtype != "f64" and batch * heads <= 512)
    require(16 * draw.limits.fewest_elements <= products <= draw.limits.most_products // 2)
    layout = draw.one_of(DENSE, attention.INTERLEAVED_HEADS)
    plain = partial(attention.attention, dtype, (batch, heads, queries, depth), keys=keys, layout=layout)
    if not backward and draw.chance(0.2):
        return plain(bias="per_entry")
    key_heads = heads // math.gcd(heads, draw.one_of(1, 1, 4, 8))
    causal = queries == keys and draw.chance(0.5)
    problem = plain(causal=causal, key_heads=key_heads)
    # PyTorch's fused kernels take no mask with grouped heads.
    if key_heads == heads and draw.chance(0.4):
        lengths = tuple(draw.randint(keys // 4, keys) for _ in range(batch))
        hidden = {"window": draw.one_of(0, keys // 4)} if causal else {"key_lengths": lengths}
        problem = attention.varied(problem, **hidden, as_mask=draw.one_of("", "bool", dtype))
    return attention.gradient_of(problem) if backward else problem


def _fft(draw: Draw) -> Problem:
    alg = draw.one_of("forward", "inverse", "real_to_complex", "real_to_complex", "complex_to_real")
    real, complex_ = ("f64", "c128") if draw.chance(0.1) else ("f32", "c64")
    dtype = real if alg == "real_to_complex" else complex_
    if draw.chance(0.6):
        src, axes = draw.rows(dtype, 8), [draw.one_of(1, 1, 1, 0)]
    else:
        src = replace(draw.image(dtype), layout=DENSE)
        axes = list(range(2, len(src.shape)))
    require(min(src.shape[axis] for axis in axes) >= 4)
    if alg == "complex_to_real":
        halved = (size // 2 + 1 if axis == axes[-1] else size for axis, size in enumerate(src.shape))
        src = replace(src, shape=tuple(halved))
    return fft.fft(alg, src, *axes)


# Each kind's share of the problems, and how one is drawn.
KINDS: dict[str, tuple[int, Callable[[Draw], Problem]]] = {
    "reorder": (4, _reorder),
    "fill": (1, _fill),
    "concat": (2, _concat),
    "eltwise": (4, _eltwise),
    "eltwise_backward": (2, _eltwise_backward),
    "binary": (6, _binary),
    "select": (1, _select),
    "reduction": (6, _reduction),
    "matmul": (16, _matmul),
    "convolution": (11, _convolution),
    "convolution_transposed": (5, partial(_convolution, transposed=True)),
    "convolution_backward_data": (5, partial(_convolution, unknown="src")),
    "convolution_backward_weights": (5, partial(_convolution, unknown="weights")),
    "pooling": (4, _pooling),
    "pooling_backward": (3, partial(_pooling, backward=True)),
    "resampling": (3, _resampling),
    "resampling_backward": (2, partial(_resampling, backward=True)),
    "softmax": (3, _softmax),
    "softmax_backward": (2, partial(_softmax, backward=True)),
    "normalization": (4, _normalization),
    "normalization_backward": (3, partial(_normalization, backward=True)),
    "attention": (3, _attention),
    "attention_backward": (2, partial(_attention, backward=True)),
    "fft": (3, _fft),
}


def numbered(seed: int, number: int, engine: str) -> tuple[str, Problem]:
    """A problem and its kind. They do not depend on which others are drawn."""
    draw = Draw(f"{seed}/{number}", engine)
    (kind,) = draw.choices(list(KINDS), [share for share, _ in KINDS.values()])
    while True:
        with suppress(Implausible):
            problem = KINDS[kind][1](draw)
            largest = max(math.prod(each.shape) for each in (*problem.inputs, problem.dst))
            require(largest <= 2 * draw.limits.most_elements and min(problem.dst.shape, default=1) > 0)
            return kind, problem
