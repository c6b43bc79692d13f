"""Scans and their gradients, against NumPy and PyTorch's autograd."""

import fuseprim as fp
import numpy as np
import pytest

UFUNCS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
STARTS = {"sum": 0, "product": 1, "min": np.inf, "max": -np.inf}


def small_integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float32)


@pytest.mark.parametrize("alg", UFUNCS)
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_each_axis_and_direction(lib, alg, axis):
    x = small_integers(5, 37, 19)
    lib.check(fp.scan(alg, lib.put(x), axis), UFUNCS[alg].accumulate(x, axis))
    later = np.delete(np.insert(np.flip(x, axis), 0, STARTS[alg], axis), -1, axis)
    expected = np.flip(UFUNCS[alg].accumulate(later, axis), axis)
    lib.check(fp.scan(alg, lib.put(x), axis, exclusive=True, reverse=True), expected)


@pytest.mark.parametrize("shape", [(3_000_017,), (400_000, 5), (70_000, 40)])
@pytest.mark.parametrize("reverse", [False, True])
def test_long_lines_are_shared_out(lib, shape, reverse):
    x, step = small_integers(*shape), -1 if reverse else 1
    lib.check(fp.scan("sum", lib.put(x), 0, reverse=reverse), x[::step].cumsum(0)[::step])


def test_a_long_sum_keeps_its_digits_and_its_bits(lib):
    x = np.random.default_rng(0).random(5_000_000, np.float32)
    array = lib.put(x)
    first = lib.get(fp.scan("sum", array))
    np.testing.assert_allclose(first, x.cumsum(dtype=np.float64), rtol=1e-5)
    for _ in range(5):
        np.testing.assert_array_equal(lib.get(fp.scan("sum", array)), first)


def test_result_types(lib):
    lib.check(fp.scan("sum", lib.put([True, False, True])), [1, 1, 2])
    lib.check(fp.scan("product", lib.put(np.int8([100, -100]))), [100, -10000])
    lib.check(fp.scan("max", lib.put(np.int8([3, 1, 4])), exclusive=True), np.int8([-128, 3, 3]))


def test_in_place_with_an_epilogue(lib):
    x = small_integers(3, 50)
    array = lib.put(x.copy())
    fp.scan("sum", array, out=array, scales=2.0, post_ops=["relu", ("sub", array)])
    lib.check(array, np.maximum(2 * x.cumsum(-1), 0) - x)


@pytest.mark.parametrize("alg", UFUNCS)
@pytest.mark.parametrize("axis", [-1, 0])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_gradient_against_autograd(torch, alg, axis, exclusive, reverse):
    """The values have zeros and ties."""
    x = torch.from_numpy(small_integers(33, 21)).double().requires_grad_()
    incoming = torch.from_numpy(small_integers(33, 21, seed=1)).double()
    y = x.flip(axis) if reverse else x
    if exclusive:
        start = torch.full_like(y.narrow(axis, 0, 1), STARTS[alg])
        y = torch.cat([start, y.narrow(axis, 0, y.shape[axis] - 1)], axis)
    y = getattr(torch, f"cum{alg[:4]}")(y, axis)
    y = y[0] if alg in ("min", "max") else y
    (expected,) = torch.autograd.grad(y.flip(axis) if reverse else y, x, incoming)
    result = fp.scan_backward(alg, x.detach(), incoming, axis, exclusive=exclusive, reverse=reverse)
    torch.testing.assert_close(result, expected)


def test_errors():
    x = small_integers(3, 4)
    with pytest.raises(ValueError, match=r"scan: axis 2 is outside the shape \[3, 4\]"):
        fp.scan("sum", x, 2)
    with pytest.raises(ValueError, match="must be sum, product, min or max, got mean"):
        fp.scan("mean", x)
    with pytest.raises(ValueError, match="the gradient of a running max needs src"):
        fp.scan_backward("max", None, x)
