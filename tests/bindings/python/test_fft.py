"""The FFT functions against NumPy's."""

import math

import fuseprim as fp
import numpy as np
import pytest

NUMPY = {"fft": np.fft.fftn, "ifft": np.fft.ifftn, "rfft": np.fft.rfftn, "irfft": np.fft.irfftn}


def draw(name, shape, real=np.float32, seed=0):
    """An input for the function. That of irfft has no symmetry."""
    parts = np.random.default_rng([seed, *shape]).standard_normal((2, *shape)).astype(real)
    return parts[0] if name == "rfft" else parts[0] + 1j * parts[1]


def widened(x):
    return x.astype(np.result_type(x, np.float64))


def check(lib, result, expected, real=np.float32):
    """Rounding errors add up at random, to a few units in all."""
    host = lib.get(result)
    dtype = np.result_type(real, np.complex64) if np.iscomplexobj(expected) else real
    assert (type(result), host.shape, host.dtype) == (lib.array_type, expected.shape, dtype)
    assert np.linalg.norm(host - expected) <= 8 * np.finfo(real).eps * np.linalg.norm(expected)


@pytest.mark.parametrize("name", NUMPY)
@pytest.mark.parametrize("seed", range(12))
def test_random_problems_agree_with_numpy(lib, name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    rank = int(rng.integers(1, 6))
    shape = rng.integers(2, 2 + round(4000 ** (1 / rank)), rank).tolist()
    real = [np.float32, np.float64][seed % 2]
    x, order = draw(name, shape, real, seed), rng.permutation(rank).tolist()
    axes = (rng.permutation(rank)[: rng.integers(1, rank + 1)] - rank * rng.integers(2)).tolist()
    s = [int(rng.integers(1, 2 * shape[order[axis]])) for axis in axes] if seed % 3 == 0 else None
    norm = ["backward", "ortho", "forward", None][seed // 3]
    result = getattr(fp, name)(lib.permute(lib.put(x), *order), s, axes, norm)
    check(lib, result, NUMPY[name](widened(x).transpose(order), s, axes, norm), real)


@pytest.mark.parametrize("name", NUMPY)
@pytest.mark.parametrize("shape", [(3, 2, 4, 3, 6), (1 << 16,), (10007,), (2, 3, 2, 2, 3, 2, 4)])
def test_every_axis_by_default(lib, name, shape):
    x = draw(name, shape)
    check(lib, getattr(fp, name)(lib.put(x)), NUMPY[name](widened(x)))


def test_s_alone_names_the_last_axes(lib):
    x = draw("irfft", (3, 5, 4))
    check(lib, fp.irfft(lib.put(x), (-1, 7)), np.fft.irfftn(widened(x), (5, 7), (1, 2)))
    check(lib, fp.fft(lib.put(x), 6), np.fft.fft(widened(x), 6))


def test_irfft_ignores_the_imaginary_parts_that_numpy_ignores(lib):
    x = draw("irfft", (3, 12))
    expected = np.fft.irfft(widened(x))
    x.imag[:, [0, -1]] = math.nan
    given = lib.put(x)
    check(lib, fp.irfft(given, axes=-1), expected)
    np.testing.assert_array_equal(lib.get(given).view(np.uint32), x.view(np.uint32))


def test_result_types(lib):
    x = np.arange(6)
    check(lib, fp.fft(lib.put(x.astype(np.float16))), np.fft.fft(x))
    check(lib, fp.rfft(lib.put(x)), np.fft.rfft(x), np.float64)
    check(lib, fp.rfft(lib.put(x), post_ops=["abs"], dtype="f32"), abs(np.fft.rfft(x)))
    check(lib, fp.rfft(lib.put(x), post_ops=["abs2", ("mul", 1j)]), 1j * abs(np.fft.rfft(x)) ** 2, np.float64)


def test_a_power_spectrogram_is_one_call(lib):
    signal, window = draw("rfft", (1000,)), np.hanning(128).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(signal, 128)[::32]
    result = fp.rfft(lib.put(frames), axes=-1, window=lib.put(window), post_ops=["abs2"])
    check(lib, result, abs(np.fft.rfft(widened(frames) * window)) ** 2)


def test_filtering_in_place(lib):
    x, response = draw("fft", (4, 30)), draw("fft", (30,))
    array = lib.put(x)
    assert fp.ifft(array, axes=1, scales=2, post_ops=[("mul", lib.put(response))], out=array) is array
    check(lib, array, 2 * np.fft.ifft(widened(x)) * response)


def test_an_empty_batch(lib):
    assert tuple(fp.rfft(lib.put(np.zeros((0, 8), np.float32)), axes=1).shape) == (0, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": 2}, r"axis 2 is outside the shape \[4, 6\]"),
        ({"axes": ()}, "no axis to transform"),
        ({"s": (4,), "axes": (0, 1)}, "s has 1 lengths, but there are 2 axes"),
        ({"s": (4, 0)}, "axis 1 must be at least 1, got 0"),
        ({"s": (4, 4, 4)}, r"s has 3 lengths, but the shape is \[4, 6\]"),
        ({"s": 2**70}, "axis 1 must be below"),
        ({"norm": "unitary"}, "norm must be"),
        ({"window": np.ones(5)}, r"window \[5\] does not broadcast to src \[4, 6\]"),
        ({"out": np.empty((4, 3), np.complex64)}, r"shape \[4, 4\], but out has \[4, 3\]"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        fp.rfft(np.ones((4, 6), np.float32), **options)


@pytest.mark.parametrize("norm", ["backward", "ortho"])
def test_errors_number_post_ops_as_the_caller_does(lib, norm):
    x = lib.put(draw("fft", (8,)))
    for step, message in [
        (("add",), r"post-op 1 \(add\) takes"),
        (("add", lib.put(np.ones(3, np.float32))), "post-op 1 operand"),
        (("restore", 4), "names step 4, but the chain holds 1 so far"),
    ]:
        with pytest.raises(ValueError, match=message):
            fp.fft(x, norm=norm, post_ops=["conj", step])
