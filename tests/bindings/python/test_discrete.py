"""Logical and bitwise operations, floor division and the largest magnitude, against NumPy."""

import fuseprim as fp
import numpy as np
import pytest

INTEGERS = [np.uint8, np.int8, np.int32, np.int64]
LOGICAL = {alg: getattr(np, alg) for alg in ("logical_and", "logical_or", "logical_xor")}
BITWISE = {alg: getattr(np, alg) for alg in ("bitwise_and", "bitwise_or", "bitwise_xor")}
SHIFTS = {"shift_left": np.left_shift, "shift_right": np.right_shift}
DIVISIONS = {"floor_div": np.floor_divide, "remainder": np.remainder}
ALL = LOGICAL | BITWISE | SHIFTS | DIVISIONS


def spread(dtype):
    """The lowest value is left out, since its quotient by -1 saturates where NumPy's wraps."""
    limits = np.iinfo(dtype)
    drawn = np.random.default_rng(0).integers(limits.min + 1, limits.max, 40, dtype, endpoint=True)
    return np.concatenate([drawn, np.arange(-3, 70).astype(dtype)])


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("alg", ALL)
def test_integers(lib, alg, dtype):
    x = spread(dtype)
    with np.errstate(divide="ignore"):
        lib.check(fp.binary(alg, lib.put(x[:, None]), lib.put(x)), ALL[alg](x[:, None], x))
        lib.check(fp.binary(alg, 3, lib.put(x)), ALL[alg](dtype(3), x))


@pytest.mark.parametrize("alg", LOGICAL | BITWISE)
def test_masks(lib, alg):
    a, b = np.array([False, False, True, True]), np.array([False, True, False, True])
    lib.check(fp.binary(alg, lib.put(a), lib.put(b)), ALL[alg](a, b))


@pytest.mark.parametrize("dtype", [bool, *INTEGERS])
@pytest.mark.parametrize("alg", ["logical_not", "bitwise_not"])
def test_negations(lib, alg, dtype):
    x = spread(np.int64).astype(dtype)
    lib.check(fp.eltwise(alg, lib.put(x)), getattr(np, alg)(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alg", LOGICAL | DIVISIONS)
def test_floats(lib, alg, dtype):
    magnitudes = [0, 0.1, 0.3, 1, 2.5, 3, 7, 1234.5, np.inf, np.nan]
    x = np.outer([1, -1], magnitudes).astype(dtype).ravel()
    with np.errstate(all="ignore"):
        expected = ALL[alg](x[:, None], x)
    np.testing.assert_array_equal(lib.get(fp.binary(alg, lib.put(x[:, None]), lib.put(x))), expected)


def test_a_number_does_not_widen_the_bits(lib):
    x = spread(np.uint8)
    result = fp.binary("shift_left", lib.put(x), 3, post_ops=["bitwise_not", ("rremainder", 200)])
    with np.errstate(divide="ignore"):
        lib.check(result, np.uint8(200) % ~(x << 3))


def test_bitwise_operations_need_integers():
    with pytest.raises(NotImplementedError, match="bitwise_and takes only integers, but t is f32"):
        fp.binary("bitwise_and", np.float32([1]), 1)


def test_the_largest_magnitude(lib):
    lib.check(fp.reduce("abs_max", lib.put(np.float32([[1, -3], [2, 0]])), 1), np.float32([3, 2]))
    lib.check(fp.reduce("abs_max", lib.put(np.int8([[5, -128]])), 1), np.int32([128]))
