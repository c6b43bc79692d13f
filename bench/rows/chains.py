"""Chains with several outputs, chains before an operation, dropout, gates, rotary embeddings and losses."""

from __future__ import annotations

from bench.operations.convolution import Layer, convolution
from bench.operations.cross_entropy import cross_entropy
from bench.operations.normalization import Normalization, normalization_gradient
from bench.operations.softmax import softmax
from bench.operations.transformer import rotary, swiglu
from bench.problem import (
    CHANNELS_LAST,
    Problem,
    Scheme,
    binary,
    concat,
    eltwise,
    linear,
    reduce,
    reorder,
    tensor,
)
from bench.row import LEVEL, Row, Target


def _residual(alg: str, dtype: str, rows: int, columns: int, p: float = 0) -> Problem:
    x = tensor(dtype, rows, columns)
    norm = Normalization(alg).problem(x)
    return (norm.after("dropout", p) if p else norm).after("add", x).after("store", x)


def _keeping_preactivation(product: Problem) -> Problem:
    return product.biased().then("store", product.dst).then("gelu_erf")


def _with_bias_gradient(problem: Problem) -> Problem:
    return problem.then("reduce", tensor("f32", problem.dst.shape[-1]))


def _with_statistics(layer: Problem) -> Problem:
    sums = tensor("f32", layer.dst.shape[1], 1, 1)
    start = len(layer.post_ops)
    return layer.then("reduce", sums).then("square").then("reduce", sums).then("restore", start)


def _streaming(name: str, problem: Problem, factor: float = LEVEL) -> Row:
    return Row("chains", name, problem, (Target(("compiled",), factor),), ("copy", "eager", "compiled"))


def _product(name: str, problem: Problem, factor: float) -> Row:
    return Row("chains", name, problem, (Target(("bare",), factor),), ("bare", "eager"))


def _beside_plain(name: str, plain: Problem, problem: Problem) -> Row:
    return Row("chains", name, problem, (Target(("baseline",), 1.2),), ("eager",), baseline=plain)


def _on_cpu(name: str, problem: Problem) -> Row:
    return Row("cpu_chains", name, problem, (Target(("eager",), LEVEL),), ("eager",))


_WIDE = tensor("bf16", 16384, 4096)
_UP = linear("bf16", 16384, 3072, 768)
_NORM_GRADIENTS = {
    columns: normalization_gradient("layer", tensor("bf16", rows, columns))
    for rows, columns in ((65536, 768), (16384, 4096))
}
_LAYERS = {
    "3x3": convolution("f16", Layer(128, 128, 28, 128, 3), CHANNELS_LAST),
    "1x1": convolution("f16", Layer(128, 64, 56, 256, 1), CHANNELS_LAST),
}
_SMALL = tensor("f32", 2048, 1024)

ROWS = [
    _streaming("add_rms_norm", _residual("rms", "bf16", 16384, 4096)),
    _streaming(
        "add_rms_norm_f8", _residual("rms", "bf16", 16384, 4096).quantized_to(Scheme("f8_e4m3", (1, -1)))
    ),
    _streaming("add_layer_norm_768", _residual("layer", "bf16", 65536, 768)),
    _streaming("dropout_add_layer_norm", _residual("layer", "bf16", 16384, 4096, 0.1), 0.6),
    _streaming("dropout", reorder(_WIDE).then("dropout", 0.1)),
    _streaming(
        "scaled_masked_softmax",
        softmax(tensor("bf16", 64, 1024, 1024)).after("mul", 0.125).after("add", tensor("bf16", 1024, 1024)),
    ),
    _streaming("row_products", reduce("sum", _WIDE, 1).after("mul", _WIDE)),
    _streaming("product_and_bias_gradient", _with_bias_gradient(binary("mul", _WIDE))),
    _streaming("gelu_and_total", eltwise("gelu_tanh", _WIDE).then("reduce", tensor("f32"))),
    _streaming("rotary", rotary("bf16", 4, 4096, 32, 128)),
    _streaming("rotary_interleaved", rotary("bf16", 4, 4096, 32, 128, interleaved=True)),
    _streaming("cross_entropy", cross_entropy(tensor("bf16", 4096, 128256)), 0.55),
    _streaming("cross_entropy_50257", cross_entropy(tensor("bf16", 8192, 50257))),
    _streaming("cross_entropy_smoothed", cross_entropy(tensor("bf16", 8192, 32000), 0.1)),
    _streaming("cross_entropy_1000", cross_entropy(tensor("f32", 1024, 1000))),
    _streaming("loss_alone", cross_entropy(tensor("bf16", 4096, 128256), gradient=False)),
    _streaming(
        "rms_norm_and_row_sums", Normalization("rms").problem(_WIDE).then("reduce", tensor("f32", 16384, 1))
    ),
    _streaming("concat_of_8", concat(0, *[tensor("f32", 1, 48, 48, 138)] * 8)),
    _streaming("concat_of_50", concat(1, *[tensor("bf16", 256, 96)] * 50)),
    _product("swiglu", swiglu("bf16", 8192, 8192, 2048), LEVEL),
    *(_product(f"swiglu_{m}", swiglu("bf16", m, 14336, 4096), LEVEL) for m in (1, 16, 64, 256)),
    _product("bert_up_stored", _keeping_preactivation(_UP), 1.2),
    _beside_plain("bert_up_bias_gradient", _UP, _with_bias_gradient(_UP)),
    _beside_plain("bert_up_dropout", _UP, _UP.then("dropout", 0.1)),
    *(
        _beside_plain(f"conv_{name}_statistics", each, _with_statistics(each))
        for name, each in _LAYERS.items()
    ),
    *(
        _beside_plain(f"layer_norm_{columns}_bias_gradient", each, _with_bias_gradient(each))
        for columns, each in _NORM_GRADIENTS.items()
    ),
    _on_cpu("add_rms_norm", _residual("rms", "f32", 2048, 1024)),
    _on_cpu("add_layer_norm", _residual("layer", "f32", 2048, 1024)),
    _on_cpu("dropout_add_layer_norm", _residual("layer", "f32", 2048, 1024, 0.1)),
    _on_cpu("dropout", reorder(_SMALL).then("dropout", 0.1)),
    _on_cpu("row_products", reduce("sum", _SMALL, 1).after("mul", _SMALL)),
    _on_cpu("product_and_bias_gradient", _with_bias_gradient(binary("mul", _SMALL))),
    _on_cpu("cross_entropy", cross_entropy(tensor("f32", 256, 32000))),
    _on_cpu("loss_alone", cross_entropy(tensor("f32", 256, 32000), gradient=False)),
    _on_cpu("rotary", rotary("f32", 1, 512, 32, 128)),
    _on_cpu("rotary_interleaved", rotary("f32", 1, 512, 32, 128, interleaved=True)),
    _on_cpu("swiglu", swiglu("f32", 256, 2048, 768)),
    _on_cpu("swiglu_1", swiglu("f32", 1, 2048, 768)),
    _on_cpu("bert_up_stored", _keeping_preactivation(linear("f32", 512, 3072, 768))),
]
