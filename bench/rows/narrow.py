"""Narrow weights, block scales, mixtures of experts, and quantizing."""

from __future__ import annotations

from dataclasses import replace

from bench.operations.experts import Experts, ExpertsGradient
from bench.operations.narrow import Dequantize, NarrowProduct
from bench.operations.normalization import Normalization
from bench.problem import COLUMN_MAJOR, Problem, Scheme, eltwise, linear, matmul, reorder, tensor
from bench.row import LEVEL, Row, Target

_W4 = Scheme("s4", (128, 1), "bf16", dense_axis=-2)
_W4_ALONG_N = replace(_W4, dense_axis=-1)
_W8 = Scheme("s8", (-1, 1), dense_axis=-2)
_GPTQ = Scheme("u4", (128, 1), "f16", "u4", dense_axis=-2)
_MXFP4 = Scheme("f4_e2m1", (32, 1), "e8m0", dense_axis=-2, scales_dense_axis=-2)
_F8_ROWS = Scheme("f8_e4m3", (1, 128), scales_dense_axis=-2)
_F8_BLOCKS = Scheme("f8_e4m3", (128, 128), dense_axis=-2, scales_dense_axis=-2)

# The time of 4-bit and of 8-bit weights over that of dense ones, up to so many rows.
_RATIOS = {1: (0.40, 0.60), 16: (0.42, 0.62), 64: (0.60, 0.80), 256: (1.15, 1.15), 2048: (1.15, 1.15)}
_NEIGHBOURS = 1.1
_LAYERS = ((14336, 4096), (4096, 14336))


def _ratio(rows: int, weights: Scheme | None) -> float:
    four, eight = next((ratios for most, ratios in _RATIOS.items() if rows <= most), _RATIOS[2048])
    return eight if weights and weights.dtype in ("s8", "u8", "f8_e4m3") else four


def _headline(name: str, weights: Scheme, m: int, n: int, k: int) -> Row:
    peers = ("bare", "tinygemm") if weights == _W4 else ("bare",)
    problem, target = NarrowProduct(m, n, k, weights).problem(), Target(("bare",), _ratio(m, weights))
    return Row("narrow", f"{name}_{m}x{n}x{k}", problem, (target,), peers, is_streamed=True)


def _neighbour(name: str, product: NarrowProduct, problem: Problem | None = None) -> Row:
    target = Target(("bare",), _NEIGHBOURS * _ratio(product.m, product.weights))
    title = f"{name}_{product.m}x{product.n}x{product.k}"
    return Row("narrow_sweep", title, problem or product.problem(), (target,), ("bare",), is_streamed=True)


def _with_residual(product: NarrowProduct) -> Row:
    return _neighbour("residual", product, product.problem().then_full("add"))


def _beside_eager(group: str, name: str, problem: Problem, factor: float = LEVEL) -> Row:
    return Row(group, name, problem, (Target(("eager",), factor),), ("eager",))


def _f8_blocks(group: str, m: int, n: int, k: int) -> Row:
    return _beside_eager(
        group, f"f8_blocks_{m}x{n}x{k}", NarrowProduct(m, n, k, _F8_BLOCKS, src=_F8_ROWS).problem()
    )


def _experts(name: str, of: Experts | ExpertsGradient) -> Row:
    return _beside_eager("narrow_sweep", f"{name}_{of.count}_{of.m}x{of.n}x{of.k}", of.problem())


def _narrow_experts(name: str, weights: Scheme, rows: int) -> Row:
    experts = Experts(32, rows, 1536, 2048, weights)
    target = Target(("bare",), _NEIGHBOURS * _ratio(max(rows // experts.count, 16), weights))
    return Row("narrow_sweep", f"{name}_experts_32_{rows}", experts.problem(), (target,), ("bare",))


def _near_copy(name: str, problem: Problem, *peers: str) -> Row:
    return Row("narrow_sweep", name, problem, (Target(("copy",), 1.3),), ("copy", *peers))


def _cpu_rows(m: int, n: int, k: int, w4: float, w8: float, bf16: float) -> list[Row]:
    def product(weights: Scheme) -> Problem:
        return NarrowProduct(m, n, k, replace(weights, scales="f32"), "f32").problem()

    def row(name: str, problem: Problem, factor: float, *peers: str) -> Row:
        targets = (Target(("baseline",), factor), *(Target((peer,), LEVEL) for peer in peers))
        baseline = linear("f32", m, n, k)
        return Row("cpu_narrow", f"{name}_{m}x{n}x{k}", problem, targets, peers, baseline, is_streamed=True)

    on_the_left = NarrowProduct(n, m, k, None, "f32", src=Scheme("s4", (1, 128)))
    return [
        row("w4", product(_W4), w4, "onnxruntime"),
        row("w4_groups_32", product(replace(_W4, groups=(32, 1))), w4, "onnxruntime"),
        row("w4_along_n", product(_W4_ALONG_N), w4),
        row("w4_zero_points", product(_GPTQ), w4),
        row("w4_data_gradient", product(replace(_GPTQ, groups=(1, 128), dense_axis=-1)), w4),
        row("w4_on_the_left", on_the_left.problem(), w4),
        row("w8", product(_W8), w8),
        row("w8_data_gradient", product(Scheme("s8", (1, -1), dense_axis=-1)), w8),
        row("bf16", matmul(tensor("f32", m, k), tensor("bf16", k, n, layout=COLUMN_MAJOR)), bf16),
    ]


_FORMATS = {
    "groups_32": (replace(_W4, groups=(32, 1)), "bf16"),
    "gptq": (_GPTQ, "f16"),
    "awq": (replace(_GPTQ, dense_axis=-1), "f16"),
    "float_zero_points": (replace(_GPTQ, groups=(32, 1), zero_points="f32"), "bf16"),
    "scales_along_k": (replace(_W4, scales_dense_axis=-2), "bf16"),
    "mxfp4": (_MXFP4, "bf16"),
    "w8_groups_32": (Scheme("s8", (32, 1), "f16", dense_axis=-2), "f16"),
    "f8": (replace(_W8, dtype="f8_e4m3"), "bf16"),
    "f8_block_weights": (_F8_BLOCKS, "bf16"),
}
_OTHER_LAYERS = ((4096, 4096), (6144, 4096), (11008, 4096), (3584, 18944), (28672, 8192))
_WIDE = tensor("bf16", 16384, 4096)
_F8_BY_ROW, _S4_BY_128 = Scheme("f8_e4m3", (1, -1)), Scheme("s4", (1, 128), "bf16")
_MX = Scheme("f4_e2m1", (1, 32), "e8m0")

ROWS = [
    *(
        _headline(name, weights, m, n, k)
        for name, weights in (("w4", _W4), ("w4_along_n", _W4_ALONG_N), ("w8", _W8))
        for n, k in _LAYERS
        for m in _RATIOS
    ),
    _f8_blocks("narrow", 4096, 7168, 4096),
    *(
        _beside_eager("narrow", f"experts_{rows}", Experts(128, rows, 1536, 2048).problem(), 0.85)
        for rows in (512, 32768)
    ),
    *(_neighbour("w4", NarrowProduct(m, 14336, 4096, _W4)) for m in (2, 8, 17, 32, 48, 65, 128, 512, 1000)),
    *(_neighbour("w8", NarrowProduct(m, 14336, 4096, _W8)) for m in (8, 32, 128)),
    *(_neighbour("w4", NarrowProduct(m, n, k, _W4)) for n, k in _OTHER_LAYERS for m in (1, 32)),
    *(
        _neighbour(name, NarrowProduct(m, 14336, 4096, weights, dtype))
        for name, (weights, dtype) in _FORMATS.items()
        for m in (1, 16, 512)
    ),
    *(_neighbour("swiglu", NarrowProduct(m, 14336, 4096, _W4, is_gated=True)) for m in (1, 16, 512)),
    *(_with_residual(NarrowProduct(m, 4096, 14336, _W4)) for m in (1, 512)),
    *(
        _f8_blocks("narrow_sweep", *sizes)
        for sizes in ((64, 7168, 4096), (1024, 4096, 7168), (8192, 2048, 7168))
    ),
    *(_experts("experts", Experts(128, rows, 1536, 2048)) for rows in (8, 64, 4096)),
    *(_experts("experts", Experts(8, rows, 14336, 4096)) for rows in (2, 256, 8192)),
    *(_experts("data_gradient", Experts(128, rows, 2048, 1536, is_gradient=True)) for rows in (4096, 32768)),
    *(_experts("weights_gradient", ExpertsGradient(128, rows, 1536, 2048)) for rows in (4096, 32768)),
    *(
        _narrow_experts(name, weights, rows)
        for name, weights in (("w4", _W4), ("mxfp4", _MXFP4), ("w8", _W8))
        for rows in (8, 512, 16384)
    ),
    _near_copy("quantize_f8_rows", reorder(_WIDE).quantized_to(_F8_BY_ROW), "eager"),
    _near_copy("quantize_f8_128", reorder(_WIDE).quantized_to(_F8_ROWS), "eager"),
    _near_copy("quantize_f8_blocks", reorder(_WIDE).quantized_to(Scheme("f8_e4m3", (128, 128))), "eager"),
    _near_copy("quantize_s8_columns", reorder(_WIDE).quantized_to(Scheme("s8", (-1, 1))), "eager"),
    _near_copy("quantize_s4", reorder(_WIDE).quantized_to(_S4_BY_128)),
    _near_copy("quantize_u4", reorder(_WIDE).quantized_to(Scheme("u4", (1, 128), "f16", "u8"))),
    _near_copy("quantize_mxfp4", reorder(_WIDE).quantized_to(_MX)),
    _near_copy("gelu_to_f8", eltwise("gelu_tanh", _WIDE).quantized_to(_F8_ROWS), "eager"),
    _near_copy("layer_norm_to_s8", Normalization("layer").problem(_WIDE).quantized_to(Scheme("s8", (1, -1)))),
    *(
        _near_copy(f"dequantize_{name}", Dequantize((16384, 4096), scheme).problem("bf16"))
        for name, scheme in (
            ("s4", _S4_BY_128),
            ("awq", _FORMATS["awq"][0]),
            ("mxfp4", _MX),
            ("f8", _F8_ROWS),
        )
    ),
    *_cpu_rows(1, 4096, 4096, 0.25, 0.35, 0.55),
    *_cpu_rows(8, 4096, 4096, LEVEL, LEVEL, LEVEL),
    *_cpu_rows(128, 2048, 2048, 1.15, 1.15, 1.15),
]
