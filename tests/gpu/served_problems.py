"""Problems as a server meets them. Each takes a random generator, and yields one request's descriptors."""

import math

import fuseprim as fp
from fuseprim import MemoryDesc

SERVED = {}


def served(name, most_kernels):
    return lambda problem: SERVED.setdefault(name, (problem, most_kernels))


def steps(chain):
    post_ops = fp.PostOps()
    for step in chain:
        if isinstance(step, str):
            post_ops.append_eltwise(step, 0, 0)
        elif step[0] in ("store", "reduce", "dropout"):
            getattr(post_ops, f"append_{step[0]}")(*step[1:])
        else:
            post_ops.append_binary(*step)
    return post_ops


def create(kind, *arguments, chain=(), before=(), scaled=(), quantized=(), computed=None):
    attr = fp.Attr().set_pre_ops(steps(before)).set_post_ops(steps(chain)).set_pointer_alignment(16)
    for arg in scaled:
        attr.set_input_scales(arg)
    for arg, quantization in dict(quantized).items():
        attr.set_quantization(arg, fp.Quantization(*quantization))
    if computed:
        attr.set_computed_quantization(fp.Quantization(*computed))
    return getattr(fp.PrimitiveDesc, kind)(fp.Engine("cuda"), *arguments, attr)


def size(random, least, most):
    """Half of them are uniform, and half are as often small as large."""
    if random.random() < 0.5:
        return random.randint(least, most)
    return round(math.exp(random.uniform(math.log(least), math.log(most))))


def dense(*dims, dtype="bf16"):
    return MemoryDesc(dims, dtype)


def laid_out(dims, order, dtype="bf16"):
    strides = {
        axis: math.prod(dims[inner] for inner in order[index + 1 :]) for index, axis in enumerate(order)
    }
    return MemoryDesc(dims, dtype, [strides[axis] for axis in range(len(dims))])


def nhwc(*dims, dtype="bf16"):
    return laid_out(dims, (0, 2, 3, 1), dtype)


def heads(*dims, dtype="bf16"):
    return laid_out(dims, (0, 2, 1, 3), dtype)


def tokens(random):
    return size(random, 2, 32), size(random, 2, 512)


def images(random, channels, shrunk=8):
    return size(random, 2, 16), channels, *(size(random, 160, 640) // shrunk for _ in range(2))


def linear(rows, inputs, outputs, chain=(), dtype="bf16", result="bf16"):
    weights = laid_out((inputs, outputs), (1, 0), dtype)
    tensors = dense(rows, inputs, dtype=dtype), weights, dense(outputs, dtype=result)
    return create("matmul", *tensors, dense(rows, outputs, dtype=result), chain=chain)


def layer(dims, outputs, kernel, stride=1, groups=1, layout=nhwc, dtype="bf16"):
    """The parameters, src, weights and dst."""
    batch, channels, *sides = dims
    padding = (kernel // 2,) * 2
    params = fp.ConvolutionParams(
        strides=(stride,) * 2, padding_begin=padding, padding_end=padding, groups=groups
    )
    results = batch, outputs, *((side - 1) // stride + 1 for side in sides)
    weights = outputs, channels // groups, kernel, kernel
    return params, *(layout(*each, dtype=dtype) for each in (dims, weights, results))


def convolve(dims, outputs, *arguments, residual=False, activation=("relu",), **options):
    params, src, weights, dst = layer(dims, outputs, *arguments, **options)
    channel = dense(outputs, 1, 1, dtype="f32")
    chain = [("mul", channel), ("add", channel), *[("add", dst)] * residual, *activation]
    return create("convolution", params, src, weights, None, dst, chain=chain)


def halved(dims):
    return *dims[:2], *((side + 1) // 2 for side in dims[2:])


POOL = fp.PoolingParams(kernel=(3, 3), strides=(2, 2), padding_begin=(1, 1), padding_end=(1, 1))
ADAPTIVE = fp.PoolingParams(adaptive=True)


def norm(alg, src, channels, **params):
    weights = dense(channels)
    return create(
        "normalization", alg, 1e-5, fp.NormalizationParams(**params), src, weights, weights, src, None, None
    )


def norm_gradient(alg, src, channels, statistics, **params):
    weights, saved = dense(channels), dense(*statistics, dtype="f32")
    tensors = src, weights, saved, saved, src, src, weights, weights
    return create("normalization_backward", alg, 1e-5, fp.NormalizationParams(**params), *tensors)


def attend(query, key, mask=None, lengths=None, **params):
    tensors = query, key, key, mask, lengths, query, None
    scaled = (fp.Arg.KEY, fp.Arg.VALUE) if key.dtype != query.dtype else ()
    return create("attention", 0.125, fp.AttentionParams(**params), *tensors, scaled=scaled)


def attend_in_training(x, mask=None, **params):
    yield attend(x, x, mask, **params)
    tensors = x, x, x, mask, None, x, dense(*x.shape[:-1], dtype="f32"), x, x, x, x
    yield create("attention_backward", 0.125, fp.AttentionParams(**params), *tensors)


@served("bert", 68)
def _(random):
    batch, length = tokens(random)
    rows = batch * length
    residual = [("add", dense(rows, 768))]
    yield from (linear(rows, 768, 768), linear(rows, 768, 768, residual))
    yield from (linear(rows, 768, 3072, ["gelu_erf"]), linear(rows, 3072, 768, residual))
    yield attend(heads(batch, 12, length, 64), heads(batch, 12, length, 64))
    yield norm("layer", dense(batch, length, 768), 768)


@served("resnet50", 116)
def _(random):
    dims = images(random, 3, shrunk=1)
    yield convolve(dims, 64, 7, 2)
    dims = halved((dims[0], 64, *dims[2:]))
    yield create("pooling", "max", POOL, nhwc(*dims), nhwc(*(dims := halved(dims))), None)
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        yield from (convolve(dims, width, 1), convolve(dims, 4 * width, 1, stride, activation=()))
        yield convolve((dims[0], width, *dims[2:]), width, 3, stride)
        batch, _, *sides = halved(dims) if stride == 2 else dims
        yield from (
            convolve((batch, width, *sides), 4 * width, 1, residual=True),
            convolve((batch, width, *sides), width, 3),
        )
        yield convolve(dims := (batch, 4 * width, *sides), width, 1)
    yield create("pooling", "avg_exclude_padding", ADAPTIVE, nhwc(*dims), nhwc(batch, 2048, 1, 1), None)
    yield linear(batch, 2048, 1000)


@served("maps", 16)
def _(random):
    batch, length = tokens(random)
    x, scores = dense(batch, length, 768), dense(batch, 12, length, length)
    yield create("eltwise", "swish", 1, 0, x, x)
    yield create("eltwise_backward", "gelu_erf", 0, 0, "src", x, x, x)
    yield create("binary", "add", x, dense(1, length, 768), x, chain=[("mul", dense(768))])
    yield create("select", dense(batch, 1, 1, length, dtype="bool"), scores, dense(), scores)
    yield from (create("fill", random.random(), x), create("fill_from_memory", dense(1), x))
    yield create("reorder", heads(batch, 12, length, 64), dense(batch, 12, length, 64))


@served("concat", 12)
def _(random):
    batch, length = tokens(random)
    yield create(
        "concat", 2, [dense(batch, 8, length, 64), heads(batch, 8, 1, 64)], dense(batch, 8, length + 1, 64)
    )
    batch, _, *sides = images(random, 1)
    yield create("concat", 1, [nhwc(batch, 64, *sides)] * 2, nhwc(batch, 128, *sides))


@served("transpose", 16)
def _(random):
    dims = images(random, 256)
    yield create("reorder", dense(*dims), nhwc(*dims))


@served("reductions", 32)
def _(random):
    batch, length = tokens(random)
    yield create("reduction", "mean", 2, dense(batch, length, 768), dense(batch, 768))
    yield create("reduction", "argmax", 2, dense(batch, 50257), dense(batch, 1, dtype="s64"))


@served("embedding", 24)
def _(random):
    dims = tokens(random)
    table, indices, rows = dense(50304, 768), dense(*dims, dtype="s64"), dense(*dims, 768)
    yield create("gather", "slices", 0, table, indices, rows)
    yield create("gather_backward", "slices", 0, fp.GatherParams(), indices, rows, table)


@served("cache_writes", 12)
def _(random):
    count = size(random, 2, 30000)
    slots, cache = dense(count, dtype="s64"), dense(400000, 8, 128, dtype="f8_e4m3")
    yield create("scatter", "assign", "slices", 0, dense(count, 8, 128), slots, cache)


@served("scan", 24)
def _(random):
    batch, length = tokens(random)
    positions = dense(batch, length, dtype="s64")
    yield create("scan", "sum", -1, fp.ScanParams(), positions, positions)
    x = dense(batch, length, 768)
    yield create("scan_backward", "product", 1, fp.ScanParams(), x, x, x)


@served("top_k", 8)
def _(random):
    for rows, length, k in ((size(random, 2, 256), 128256, 50), (size(random, 2, 30000), 128, 8)):
        best = dense(rows, k), dense(rows, k, dtype="s64")
        yield create("top_k", -1, fp.TopKParams(), dense(rows, length), *best)


@served("sort", 20)
def _(random):
    boxes = size(random, 2, 100000)
    scores = dense(boxes, dtype="f32")
    yield create("top_k", 0, fp.TopKParams(), scores, scores, dense(boxes, dtype="s64"))


@served("cross_entropy", 12)
def _(random):
    rows = size(random, 2, 30000)
    params = fp.CrossEntropyParams(ignore_index=-100, has_ignore_index=True)
    logits, labels, loss = dense(rows, 50257), dense(rows, dtype="s64"), dense(rows, dtype="f32")
    yield create("cross_entropy", -1, params, logits, labels, None, loss)
    yield create("cross_entropy_backward", -1, params, logits, labels, None, None, logits, loss)


@served("linear_f32", 8)
def _(random):
    yield linear(size(random, 2, 30000), 384, 1536, ["gelu_tanh"], "f32", "f32")


@served("linear_s8", 12)
def _(random):
    yield linear(size(random, 2, 30000), 4096, 4096, [("mul", dense(4096, dtype="f32"))], "s8")


@served("linear_f8_blocks", 12)
def _(random):
    rows, inputs, outputs = size(random, 2, 30000), 4096, 7168
    attr = fp.Attr().set_pointer_alignment(16)
    by_row, by_block = (
        dense(rows, inputs // 128, dtype="f32"),
        dense(inputs // 128, outputs // 128, dtype="f32"),
    )
    attr.set_quantization(fp.Arg.SRC, fp.Quantization(by_row, groups=(1, 128)))
    attr.set_quantization(fp.Arg.WEIGHTS, fp.Quantization(by_block, groups=(128, 128)))
    src, weights = dense(rows, inputs, dtype="f8_e4m3"), laid_out((inputs, outputs), (1, 0), "f8_e4m3")
    yield fp.PrimitiveDesc.matmul(fp.Engine("cuda"), src, weights, None, dense(rows, outputs), attr)


@served("experts_weights_gradient", 4)
def _(random):
    rows = size(random, 2, 30000)
    inputs = dense(rows, 2048), dense(rows, 1536), dense(128, dtype="s32"), None
    yield create("grouped_matmul_backward_weights", *inputs, dense(128, 2048, 1536), dense(128, 1536))


@served("linear_weights_gradient", 4)
def _(random):
    rows = size(random, 2, 30000)
    yield create("matmul", laid_out((768, rows), (1, 0)), dense(rows, 3072), None, dense(768, 3072))


@served("batched_products", 92)
def _(random):
    batch, length = tokens(random)
    values, scores = dense(12 * batch, length, 64), dense(12 * batch, length, length)
    yield create("matmul", values, laid_out((12 * batch, 64, length), (0, 2, 1)), None, scores)
    yield create("matmul", scores, values, None, values)


@served("convolution_f32", 12)
def _(random):
    yield convolve(images(random, 64), 64, 3, layout=dense, dtype="f32")


@served("convolution_nchw", 20)
def _(random):
    yield convolve(images(random, 64), 128, 3, layout=dense)


@served("depthwise", 12)
def _(random):
    yield convolve(images(random, 96), 96, 3, groups=96)


@served("convolution_gradients", 16)
def _(random):
    params, src, weights, dst = layer(images(random, 128), 128, 3, 2)
    yield create("convolution_backward_data", params, weights, dst, src)
    yield create("convolution_backward_weights", params, src, dst, weights, dense(128))


@served("pooling", 4)
def _(random):
    dims = images(random, 64)
    indices = dense(*halved(dims), dtype="s64")
    yield create("pooling", "max", POOL, dense(*dims), dense(*halved(dims)), indices)
    yield create("pooling_backward", "max", POOL, indices, dense(*halved(dims)), dense(*dims))


@served("adaptive_pooling", 16)
def _(random):
    dims = images(random, 512)
    yield create("pooling", "avg_exclude_padding", ADAPTIVE, nhwc(*dims), nhwc(*dims[:2], 7, 7), None)


@served("resampling", 12)
def _(random):
    dims = images(random, 128)
    small, large = nhwc(*dims), nhwc(*dims[:2], 2 * dims[2], 2 * dims[3])
    yield create("resampling", "linear", fp.ResamplingParams(), small, large)
    yield create("resampling_backward", "linear", fp.ResamplingParams(), large, small)
    dims = images(random, 3, shrunk=1)
    yield create("resampling", "linear", fp.ResamplingParams(), dense(*dims), dense(*dims[:2], 224, 224))


@served("softmax", 52)
def _(random):
    batch, length = tokens(random)
    scores = dense(batch, 12, length, length)
    yield create("softmax", "plain", -1, scores, scores)


@served("softmax_gradient", 8)
def _(random):
    logits = dense(size(random, 2, 8192), 50257, dtype="f32")
    yield create("softmax_backward", "log", -1, logits, logits, logits)


@served("layer_norm_gradient", 4)
def _(random):
    rows = tokens(random)
    yield norm_gradient("layer", dense(*rows, 1024), 1024, rows)


@served("group_norm", 100)
def _(random):
    yield norm("group", dense(*images(random, 320)), 320, groups=32)


@served("batch_norm", 48)
def _(random):
    src = nhwc(*images(random, 128))
    yield from (norm("batch", src, 128), norm_gradient("batch", src, 128, [128]))


@served("masked_attention", 20)
def _(random):
    batch, length = tokens(random)
    x = heads(batch, 12, length, 64)
    yield attend(x, x, dense(batch, 1, length, length, dtype="bool"))


@served("decoding", 20)
def _(random):
    batch = size(random, 2, 64)
    yield attend(heads(batch, 32, 1, 128), dense(batch, 8, size(random, 2, 8192), 128))


@served("attention_gradient", 36)
def _(random):
    batch, length = size(random, 2, 16), size(random, 2, 4096)
    yield from attend_in_training(heads(batch, 16, length, 128), causal="top_left")


@served("shared_mask", 28)
def _(random):
    batch, length = size(random, 2, 16), size(random, 2, 4096)
    mask = dense(batch, 1, length, length)
    summary = MemoryDesc.mask_summary(mask)
    yield create("mask_summary", mask, summary)
    yield attend(heads(batch, 32, length, 64), heads(batch, 8, length, 64), mask, mask_summary=summary)


@served("paged_decoding", 12)
def _(random):
    batch = size(random, 2, 64)
    lengths, table = dense(batch, dtype="s32"), dense(batch, size(random, 2, 512), dtype="s32")
    for dtype in ("bf16", "f8_e4m3"):
        yield attend(
            heads(batch, 32, 1, 128), heads(4096, 8, 16, 128, dtype=dtype), None, lengths, page_table=table
        )


@served("mixed_prefill", 10)
def _(random):
    batch = size(random, 2, 64)
    ends, table = dense(batch, dtype="s32"), dense(batch, size(random, 2, 512), dtype="s32")
    query, cache = dense(size(random, batch, 4096), 32, 128), heads(4096, 8, 16, 128)
    yield attend(query, cache, None, ends, causal="bottom_right", query_ends=ends, page_table=table)


@served("packed_training", 10)
def _(random):
    ends, x = dense(size(random, 2, 64), dtype="s32"), dense(size(random, 64, 16384), 16, 64)
    window = {"window_sides": "left", "window_left": 255}
    dropout = {"dropout_p": 0.1, "dropout_at_runtime": "offset"}
    yield from attend_in_training(x, causal="top_left", query_ends=ends, key_ends=ends, **window, **dropout)


@served("llama_layer", 20)
def _(random):
    batch, length = tokens(random)
    x, weights = dense(batch * length, 2048), laid_out((2048, 8192), (1, 0))
    tensors = x, dense(2048), None, x, None, None
    yield create(
        "normalization", "rms", 1e-5, fp.NormalizationParams(), *tensors, before=[("add", x), ("store", x)]
    )
    yield create(
        "gated_matmul",
        "swish",
        1,
        0,
        x,
        weights,
        weights,
        None,
        None,
        dense(batch * length, 8192),
        None,
        None,
    )
    queries, table = dense(batch, length, 32, 64), dense(length, 1, 32, dtype="f32")
    yield create("rotary", "halves", queries, table, table, queries)
    yield create("rotary_backward", "halves", queries, table, table, queries)


@served("quantized_activations", 8)
def _(random):
    rows = math.prod(tokens(random))
    x, hidden = dense(rows, 4096), dense(rows, 14336)
    by_row = dense(rows, 1, dtype="f32"), None, ()
    tensors = x, dense(4096), None, dense(rows, 4096, dtype="f8_e4m3"), None, None
    residual = [("add", x), ("store", x)]
    yield create(
        "normalization", "rms", 1e-5, fp.NormalizationParams(), *tensors, before=residual, computed=by_row
    )
    by_group = dense(rows, 112, dtype="f32"), None, (128,)
    quantized = dense(rows, 14336, dtype="f8_e4m3")
    yield create("eltwise", "swish", 1, 0, hidden, quantized, chain=[("mul", hidden)], computed=by_group)
    yield create("reorder", x, dense(rows, 4096, dtype="s8"), computed=by_row)
    by_block = dense(rows, 128, dtype="e8m0"), None, (32,)
    yield create("reorder", x, dense(rows, 4096, dtype="f4_e2m1"), computed=by_block)


@served("narrow_embedding", 4)
def _(random):
    rows = math.prod(tokens(random))
    table = {fp.Arg.SRC: (dense(32000, 128, dtype="f16"), dense(32000, 128, dtype="u4"), (32,))}
    tensors = dense(32000, 4096, dtype="u4"), dense(rows, dtype="s64"), dense(rows, 4096)
    yield create("gather", "slices", 0, *tensors, quantized=table)


@served("training_chains", 32)
def _(random):
    rows = math.prod(tokens(random))
    hidden, bias_gradient = dense(rows, 3072), ("reduce", "sum", dense(3072, dtype="f32"))
    yield linear(rows, 768, 3072, [("dropout", 0.1, 1), bias_gradient])
    yield create("gate_backward", "swish", 1, 0, *[hidden] * 5, chain=[bias_gradient])


def create_narrow(kind, *arguments, scales):
    record = fp.Quantization(scales, MemoryDesc(scales.shape, "u4"), (128, 1))
    attr = fp.Attr().set_quantization(fp.Arg.WEIGHTS, record).set_pointer_alignment(16)
    return getattr(fp.PrimitiveDesc, kind)(fp.Engine("cuda"), *arguments, attr)


@served("narrow_weights", 12)
def _(random):
    rows = size(random, 2, 16384)
    for inputs, outputs in (4096, 14336), (14336, 4096):
        weights = laid_out((inputs, outputs), (1, 0), "u4")
        tensors = dense(rows, inputs), weights, None, dense(rows, outputs)
        yield create_narrow("matmul", *tensors, scales=dense(inputs // 128, outputs))


@served("experts", 12)
def _(random):
    rows = size(random, 2, 8192)
    src, weights = dense(rows, 2048), laid_out((128, 2048, 1536), (0, 2, 1))
    routing = dense(128, dtype="s32"), dense(8 * rows, dtype="s32")
    yield create("grouped_matmul", src, weights, *routing, None, dense(8 * rows, 1536))


@served("generated", 12)
def _(random):
    batch, length = tokens(random)
    yield create("iota", -1, 0, 1, dense(batch, length, dtype="s64"))
    yield create("random", "normal", 0, 1, 1, 0, "none", dense(batch, length, 64))
    dims = images(random, 64)
    padded = nhwc(*dims[:2], dims[2] + 2, dims[3] + 2)
    yield create("pad", "reflect", 0, fp.PadParams(begin=(0, 0, 1, 1)), nhwc(*dims), padded)


@served("fft", 4)
def _(random):
    frames = size(random, 2, 3000)
    tensors = (
        MemoryDesc((frames, 400), "f32", (160, 1)),
        dense(400, dtype="f32"),
        dense(frames, 201, dtype="c64"),
    )
    yield create("fft", "real_to_complex", fp.FftParams(), *tensors)


@served("positions", 16)
def positions(random):
    """A batch's indices and its mask, from operands that follow one axis."""
    batch, length = size(random, 2, 64), size(random, 2, 4096)
    row = MemoryDesc((batch, length), "s64", (0, 1))
    yield create("reorder", row, dense(batch, length, dtype="s64"), chain=["abs"])
    yield create(
        "binary",
        "le",
        dense(length, dtype="s64"),
        dense(length, 1, dtype="s64"),
        dense(length, length, dtype="bool"),
    )
