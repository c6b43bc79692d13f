"""Each function's shapes, defaults and result type."""

import math

import fuseprim as fp
import numpy as np
import pytest
from fuseprim._core import eltwise_algorithms
from libraries import f32, integers

erf = np.vectorize(math.erf)
ELTWISE = {
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "linear": lambda x: x,
    "soft_relu": lambda x: np.log1p(np.exp(x)),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "clip": lambda x: x,
    "clip_v2": lambda x: x,
    "gelu_erf": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "neg": np.negative,
    "rsqrt": lambda x: x**-0.5,
    "erf": erf,
    "abs2": np.square,
}
ELTWISE |= {
    alg: getattr(np, alg)
    for alg in eltwise_algorithms
    if hasattr(np, alg) and alg not in ("clip", "pow", "logical_not", "bitwise_not")
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "pow": np.power,
    "prelu": lambda x, y: np.where(x > 0, x, x * y),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
REDUCTIONS = {
    "sum": np.sum,
    "mean": np.mean,
    "product": np.prod,
    "min": np.min,
    "max": np.max,
    "l1": lambda x, axis: np.abs(x).sum(axis),
    "l2": lambda x, axis: np.sqrt(np.square(x).sum(axis)),
    "argmin": np.argmin,
    "argmax": np.argmax,
}


@pytest.mark.parametrize("alg", ELTWISE)
def test_eltwise_with_usual_parameters(lib, alg):
    x = f32([-3.5, -1.25, -0.25, 0.5, 1.75, 4])
    with np.errstate(invalid="ignore"):
        expected = f32(ELTWISE[alg](x.astype(np.float64)))
    lib.check(fp.eltwise(alg, lib.put(x)), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alg", ["log1p", "expm1", "atan", "tan"])
def test_functions_that_start_like_x_keep_their_last_bits(lib, alg, dtype):
    """The general bound lets the error grow with the slope, as at tan's poles."""
    limits = np.finfo(dtype)
    ends = [limits.tiny, limits.eps, 1, np.log(limits.max) - 0.01, limits.max, np.inf, np.nan]
    # Huge angles send their whole vector to the C library, so the poles come on their own.
    for magnitudes in (ends, np.arange(6000) * np.pi / 2):
        x = np.outer([1, -1], magnitudes).astype(dtype)
        with np.errstate(all="ignore"):
            expected = ELTWISE[alg](x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(lib.get(fp.eltwise(alg, lib.put(x))), expected, rtol=8 * limits.eps)


def test_eltwise_with_given_parameters(lib):
    x = lib.put(f32([-2, 3]))
    lib.check(fp.eltwise("relu", x, 0.5), f32([-1, 3]))
    lib.check(fp.eltwise("linear", x, 2, 1), f32([-3, 7]))
    lib.check(fp.eltwise("clip", x, beta=1), f32([-2, 1]))
    lib.check(fp.eltwise("pow", x, beta=3), f32([-8, 27]), rtol=1e-5)


def test_eltwise_backward(lib):
    x, diff_dst = f32([-1, 0.5, 2]), f32([1, 2, 3])
    y = np.tanh(x)
    expected = diff_dst * (1 - y * y)
    lib.check(fp.eltwise_backward("tanh", lib.put(x), lib.put(diff_dst)), expected, rtol=1e-5)
    lib.check(fp.eltwise_backward("tanh", lib.put(y), lib.put(diff_dst), source="dst"), expected, rtol=1e-5)
    lib.check(fp.eltwise_backward("relu", lib.put(x), lib.put(diff_dst), 0.5), f32([0.5, 2, 3]))


@pytest.mark.parametrize("alg", BINARY)
def test_binary(lib, alg):
    a, b = f32([[-2], [1], [3]]), f32([1, 2, 3])
    expected = BINARY[alg](a, b)
    lib.check(fp.binary(alg, lib.put(a), lib.put(b)), expected, rtol=0 if expected.dtype == bool else 1e-5)


@pytest.mark.parametrize("shapes", [((1, 3, 4, 4), (2, 1, 4, 4)), ((5, 4, 3, 2), (5, 1, 1, 2)), ((), (3,))])
def test_binary_broadcasts_either_operand(lib, shapes):
    a, b = (integers(*shape) for shape in shapes)
    lib.check(fp.binary("sub", lib.put(a), lib.put(b)), a - b)


def test_binary_with_a_number(lib):
    x = lib.put(f32([1, 2]))
    lib.check(fp.binary("sub", x, 0.5), f32([0.5, 1.5]))
    lib.check(fp.binary("sub", 5, x), f32([4, 3]))
    lib.check(fp.binary("gt", x, np.float32(1.5)), [False, True])
    lib.check(fp.binary("sub", 5, x, scales=2, post_ops=[("add", 1)]), f32([9, 7]))
    lib.check(fp.binary("mul", x, 2j, dtype="c64"), np.array([2j, 4j], np.complex64))


def test_numbers_lose_no_precision(lib):
    lib.check(fp.binary("add", lib.put([1]), 2**60 + 1), [2**60 + 2])
    lib.check(fp.binary("add", lib.put([0.0]), 0.1, scales=1), [0.1])
    lib.check(fp.fill(lib.put([0]), -(2**62) - 1), [-(2**62) - 1])


def test_select(lib):
    condition, a, b = integers(3, 1) > 0, integers(3, 4), integers(4)
    mask = lib.put(condition)
    lib.check(fp.select(mask, lib.put(a), lib.put(b)), np.where(condition, a, b))
    lib.check(fp.select(mask, lib.put(a), -math.inf), np.where(condition, a, -math.inf))
    lib.check(fp.select(mask, 7, lib.put(b)), np.where(condition, 7, b))
    lib.check(fp.select(mask, 1, 0.5), f32(np.where(condition, 1, 0.5)))


@pytest.mark.parametrize("alg", REDUCTIONS)
@pytest.mark.parametrize("axis", [None, -2])
def test_reduce(lib, alg, axis):
    x = integers(2, 3, 4) + 0.5
    lib.check(fp.reduce(alg, lib.put(x), axis), REDUCTIONS[alg](x, axis), rtol=1e-5)


@pytest.mark.parametrize("axes", [None, 0, (0, 2), [-1], range(2), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_reduce_axes(lib, axes, keepdims):
    x = integers(2, 3, 4)
    expected = x.sum(axes if isinstance(axes, int | None) else tuple(axes), keepdims=keepdims)
    lib.check(fp.reduce("sum", lib.put(x), axes, keepdims), expected)


def test_argmax_of_all_counts_in_row_major_order(lib):
    x = f32([[1, 9, 3], [4, 5, 6]])
    lib.check(fp.reduce("argmax", lib.put(x).T, keepdims=True), [[2]])


@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 3), (3, 4)),
        ((3,), (3, 4)),
        ((5, 3), (3,)),
        ((3,), (3,)),
        ((2, 1, 5, 3), (3, 3, 4)),
        ((3,), (2, 3, 4)),
    ],
    ids=str,
)
def test_matmul_shapes(lib, shapes):
    a, b = (integers(*shape) for shape in shapes)
    lib.check(fp.matmul(lib.put(a), lib.put(b)), a @ b)


def test_matmul_of_a_transpose_with_bias(lib):
    a, b = f32(range(1, 7)).reshape(3, 2), f32(range(1, 13)).reshape(3, 4)
    result = fp.matmul(lib.put(a).T, lib.put(b), lib.put(f32([1, 2, 3, 4])))
    lib.check(result, f32([[62, 72, 82, 92], [77, 90, 103, 116]]))


def test_8_bit_products_are_s32(lib):
    result = fp.matmul(lib.put(np.uint8([255, 255])), lib.put(np.int8([127, 127])))
    lib.check(result, np.int32(64770))


def test_fill(lib):
    out = lib.put(np.zeros((2, 3), np.float32))
    assert fp.fill(out, 2.5) is out
    lib.check(out, np.full((2, 3), 2.5, np.float32))
    lib.check(fp.fill(out, lib.put(np.int32([7]))), np.full((2, 3), 7, np.float32))
    lib.check(fp.fill(lib.put([0j]), 0.1 - 0.2j), [0.1 - 0.2j])


@pytest.mark.parametrize("axis", [0, -1])
def test_concat(lib, axis):
    a, b = integers(2, 3), integers(2, 3, dtype=np.int8, seed=1)
    lib.check(fp.concat((lib.put(a), lib.put(b), lib.put(a)), axis), np.concatenate([a, b, a], axis))
