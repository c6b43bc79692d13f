"""Top-k, against NumPy's stable sort."""

import fuseprim as fp
import numpy as np
import pytest


def check(lib, x, k, axis=-1, largest=True):
    order = np.argsort(-x if largest else x, axis, kind="stable").take(np.arange(k), axis)
    values, indices = fp.top_k(lib.put(x), k, axis, largest=largest)
    lib.check(indices, order)
    lib.check(values, np.take_along_axis(x, order, axis))


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("axis", [-1, 0, 1])
@pytest.mark.parametrize("k", [0, 1, 5])
def test_each_axis(lib, k, axis, largest):
    check(lib, np.random.default_rng(0).integers(-9, 9, (5, 370, 19), np.int32), k, axis, largest)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("k", [50, 1000, 20000, 128256])
def test_a_vocabulary(lib, k, dtype):
    check(lib, np.random.default_rng(0).standard_normal((3, 128256)).astype(dtype), k)


def test_nan_is_the_largest(lib):
    x = lib.put(np.float32([1, -np.nan, -np.inf, -np.inf]))
    lib.check(fp.top_k(x, 3)[1], [1, 0, 2])
    lib.check(fp.top_k(x, 4, largest=False)[1], [2, 3, 0, 1])


def test_options_apply_to_the_values(lib):
    out = lib.put(np.zeros(2, np.float16))
    values, indices = fp.top_k(lib.put(np.float32([1, 3, 2])), 2, scales=0.5, post_ops=[("add", 1)], out=out)
    assert values is out
    lib.check(out, np.float16([2.5, 2]))
    lib.check(indices, [1, 2])


def test_sorting_in_place(lib):
    x = lib.put(np.float32([1, 3, 2]))
    fp.top_k(x, 3, out=x)
    lib.check(x, np.float32([3, 2, 1]))


def test_errors():
    x = np.zeros((3, 4), np.float32)
    with pytest.raises(ValueError, match="top_k: k must be from 0 to 4, the size of axis -1, got 5"):
        fp.top_k(x, 5)
    with pytest.raises(TypeError, match="k must be an int, got float"):
        fp.top_k(x, 2.0)
    with pytest.raises(ValueError, match=r"the values have the shape \[3, 2\], but out has \[3, 4\]"):
        fp.top_k(x, 2, out=x.copy())
