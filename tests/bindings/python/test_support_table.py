"""The input types that docs/reference/types.md promises are taken, and no others."""

from pathlib import Path

import fuseprim as fp
import numpy as np
import pytest
from libraries import DTYPES

FLOATS = {"f64", "f32", "bf16", "f16", "f8_e4m3", "f8_e5m2"}
CLASSES = {"any": set(DTYPES), "real": set(DTYPES) - {"c64", "c128"}, "float": FLOATS, "8-bit": {"s8", "u8"}}
SHAPE = (2, 2, 2, 2)
CALLS = {
    "reorder": fp.reorder,
    "fill": lambda x: fp.fill(x, 1),
    "concat": lambda x: fp.concat([x, x]),
    "eltwise": lambda x: fp.eltwise("neg", x),
    "eltwise_backward": lambda x: fp.eltwise_backward("neg", x.real, x.real),
    "binary": lambda x: fp.binary("mul", x, x),
    "select": lambda x: fp.select(fp.reorder(x.real, dtype="bool"), x, x),
    "matmul": lambda x: fp.matmul(x, x),
    "convolution": lambda x: fp.conv(x, x),
    "convolution_backward_data": lambda x: fp.conv_backward_data(x, x, (2, 2, 3, 3)),
    "convolution_backward_weights": lambda x: fp.conv_backward_weights(x, x, (2, 2, 1, 1)),
    "pooling": lambda x: fp.pool("max", x, 2),
    "resampling": lambda x: fp.resample("linear", x, 3),
    "softmax": fp.softmax,
    "normalization": fp.layer_norm,
    "attention": lambda x: fp.attention(x, x, x),
    "gather": lambda x: fp.gather(x, fp.binary("ne", x.real, x.real, dtype="s32")),
    "gather_backward": lambda x: fp.gather_along_backward(
        x, fp.binary("ne", x.real, x.real, dtype="s32"), SHAPE
    ),
    "scatter": lambda x: fp.scatter_along(x, fp.binary("ne", x.real, x.real, dtype="s32"), x, alg="add"),
    "cross_entropy": lambda x: fp.cross_entropy(x, fp.reduce("argmax", x.real, -1)),
    "pad": lambda x: fp.pad(x, 1),
    "iota": fp.iota,
    "rotary": lambda x: fp.rotary(x, x.real[..., :1], x.real[..., :1]),
    "gate_backward": lambda x: fp.gate_backward(x, x, x),
    "gated_matmul": lambda x: fp.gated_matmul(x, x, x),
    "random": lambda x: fp.uniform(x, 1, post_ops=["floor"]),
    "fft": fp.fft,
    "scan": lambda x: fp.scan("sum", x),
    "top_k": lambda x: fp.top_k(x, 1),
}


def promises():
    page = (Path(__file__).parents[3] / "docs/reference/types.md").read_text()
    rows = [line.split("|") for line in page.split("## Support table")[1].split("<!--")[0].splitlines()]
    for _, names, inputs, *_ in [row for row in rows if len(row) > 1][2:]:
        types = set().union(*(CLASSES[name.strip()] for name in inputs.split(",")))
        yield from (pytest.param(name.strip(), types, id=name.strip()) for name in names.split(","))


@pytest.mark.parametrize(("name", "promised"), list(promises()))
def test_input_types(lib, name, promised):
    call = CALLS.get(name, lambda x: fp.reduce(name, x, 1))
    offered = {each: dtype for each, dtype in DTYPES.items() if each not in lib.missing_types}
    taken = set()
    for type_name, dtype in offered.items():
        try:
            call(lib.put(np.ones(SHAPE, dtype)))
        except NotImplementedError:
            continue
        taken.add(type_name)
    assert taken == promised & set(offered)
