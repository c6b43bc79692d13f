import fuseprim as fp
import numpy as np
import pytest
from libraries import DTYPES, f32, integers


def test_iota_counts_along_an_axis(lib):
    lib.check(fp.iota(lib.put(np.empty((2, 3), np.float32))), f32([[0, 1, 2]] * 2))
    lib.check(fp.iota(lib.put(np.empty((2, 3), np.int64)), 0, 2**40, -3), [[2**40] * 3, [2**40 - 3] * 3])


@pytest.mark.parametrize("dtype", ["f64", "f32", "bf16", "f16"])
def test_uniform_numbers_stay_below_1(lib, dtype):
    drawn = lib.get(fp.uniform(lib.put(np.empty(200_000, DTYPES[dtype])), 1)).astype(np.float64)
    assert drawn.min() >= 0
    assert 0.99 < drawn.max() < 1
    assert np.abs(np.histogram(drawn, 8, (0, 1))[0] - 25_000).max() < 700


def test_normal_numbers_have_their_moments(lib):
    drawn = lib.get(fp.normal(lib.put(np.empty(400_000, np.float32)), 3, mean=1, std=2)).astype(np.float64)
    z = (drawn - 1) / 2
    np.testing.assert_allclose(
        [z.mean(), (z**2).mean(), (z**3).mean(), (z**4).mean()], [0, 1, 0, 3], atol=0.05
    )
    assert abs((z[1:] * z[:-1]).mean()) < 0.01
    np.testing.assert_allclose(drawn, fp.normal(np.empty(400_000, np.float32), 3, mean=1, std=2), atol=1e-4)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("widths", [1, (2, 0), ((0, 0), (1, 3), (2, 4))])
def test_pad_is_numpys(lib, mode, widths):
    x = integers(3, 4, 5, dtype=np.int32)
    lib.check(fp.pad(lib.put(x), widths, mode), np.pad(x, widths, mode))


def test_pad_crops_and_holds_its_value(lib):
    lib.check(fp.pad(lib.put(np.array([1, 2, 3], np.int32)), (-1, 2), value=0.5), f32([2, 3, 0.5, 0.5]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.pad(f32([1, 2]), 2, "reflect"), "cannot pad the 2 elements of axis 0 by 2"),
        (lambda: fp.pad(f32([1, 2]), [1, 2, 3]), "widths must be"),
        (lambda: fp.pad(f32([1, 2]), -2), "crop more"),
        (lambda: fp.pad(f32([1, 2]), 1, "mirror"), "mirror"),
        (lambda: fp.iota(f32([1, 2]), 1), "axis 1 is outside"),
        (lambda: fp.uniform(f32([0]), 1, low=2), "reversed"),
        (lambda: fp.uniform(f32([0]), 1, low=-3e38, high=3e38), "width must be finite"),
        (lambda: fp.uniform(np.empty(2, np.int32), 1, high=4), "add the post-op floor"),
        (lambda: fp.pad(f32([0]), 2**62), "too large"),
        (lambda: fp.normal(f32([0]), 1, std=-1), "must not be negative"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
