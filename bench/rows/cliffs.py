"""GPU problems far from the usual shapes, which each need a kernel of their own."""

from __future__ import annotations

from bench.operations.convolution import Layer, convolution
from bench.problem import CHANNELS_LAST, DENSE, Layout, channels_last, matmul, tensor
from bench.row import LEVEL, Row, Target


def _products(dtype: str, count: int, side: int) -> Row:
    matrices = tensor(dtype, count, side, side)
    targets = (Target(("copy",), 1.5),)
    return Row("cliffs", f"products_{dtype}_{side}", matmul(matrices, matrices), targets, ("copy", "eager"))


def _layer(name: str, layer: Layer, layout: Layout = CHANNELS_LAST) -> Row:
    return Row("cliffs", name, convolution("f16", layer, layout), (Target(("eager",), LEVEL),), ("eager",))


ROWS = [
    _products("f32", 1_000_000, 3),
    _products("f32", 100_000, 8),
    _products("f32", 20_000, 17),
    _products("f16", 100_000, 16),
    _layer("transposed_2x2", Layer(1, 128, (184, 240), 64, 2, 2, padding=0, transposed=True), DENSE),
    _layer("transposed_4x4", Layer(16, 128, 32, 64, 4, 2, padding=1, transposed=True), DENSE),
    _layer("transposed_to_rgb", Layer(16, 64, 128, 3, 4, 2, padding=1, transposed=True), DENSE),
    _layer("depthwise_39", Layer(8, 256, (360,), 256, 39, groups=256), DENSE),
    _layer("depthwise_127", Layer(8, 256, (1500,), 256, 127, groups=256), DENSE),
    _layer("to_rgb", Layer(1, 128, 768, 3, 3)),
    _layer("volume", Layer(1, 128, (28, 30, 30), 128, 3, padding=0), channels_last(5)),
    _layer("groups_of_64", Layer(128, 2048, 14, 2048, 3, groups=32)),
]
