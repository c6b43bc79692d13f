"""Gather, scatter and their gradients, against NumPy and PyTorch's autograd."""

import fuseprim as fp
import numpy as np
import pytest
from libraries import DTYPES, f32, integers


def places(size, *shape, dtype=np.int64):
    return np.random.default_rng([size, *shape]).integers(-size, size, shape).astype(dtype)


def at_axis(axis, indices):
    return (*[slice(None)] * axis, indices)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(), (0,), (9,), (2, 3)])
def test_gather_is_take(lib, axis, shape):
    x = integers(5, 6, 8)
    indices = places(x.shape[axis], *shape, dtype=np.int32)
    lib.check(fp.gather(lib.put(x), lib.put(indices), axis), np.take(x, indices, axis))


@pytest.mark.parametrize(("shape", "axis"), [((5, 9, 1), 1), ((1, 6, 3), -1), ((2, 6, 4), 0)])
def test_gather_along_is_take_along_axis(lib, axis, shape):
    x = integers(5, 6, 1, dtype=np.int64) + 2**60
    indices = places(x.shape[axis], *shape)
    lib.check(fp.gather_along(lib.put(x), lib.put(indices), axis), np.take_along_axis(x, indices, axis))


def test_quantized_embedding_and_position(lib):
    table, scales = integers(50, 32, dtype=np.int8), 2.0 ** integers(50, 1)
    tokens, position = places(50, 3, 7), integers(7, 32)
    result = fp.gather(
        lib.put(table),
        lib.put(tokens),
        src_scale=lib.put(scales),
        src_zero_point=1,
        post_ops=[("add", lib.put(position))],
    )
    lib.check(result, ((table - 1) * scales)[tokens] + position)


def test_gather_into_its_own_table(lib):
    x, order = integers(300, 4), np.arange(300)[::-1]
    array = lib.put(x)
    lib.check(fp.gather(array, lib.put(order), out=array), x[order])


@pytest.mark.parametrize("axis", [0, 1])
def test_gradient_with_padding_and_into_an_old_one(lib, axis):
    shape, indices = (11, 11, 16), places(11, 4, 30)
    dy = integers(*np.take(np.empty(shape), indices, axis).shape)
    expected = np.zeros(shape, np.float32)
    np.add.at(expected, at_axis(axis, indices), dy)
    gradient = fp.gather_backward(lib.put(dy), lib.put(indices), shape, axis)
    lib.check(gradient, expected)
    padded = expected.copy()
    padded[at_axis(axis, -2)] = 0
    fp.gather_backward(
        lib.put(dy), lib.put(indices), shape, axis, padding_index=-2, out=gradient, scales=2, post_ops=["sum"]
    )
    lib.check(gradient, expected + 2 * padded)


@pytest.mark.parametrize("alg", ["assign", "add"])
@pytest.mark.parametrize("axis", [0, 1])
def test_scatter_in_place(lib, alg, axis):
    x, indices = integers(20, 20), places(20, 2, 25)
    updates = integers(*np.take(x, indices, axis).shape)
    out = lib.put(x)
    assert fp.scatter(out, lib.put(indices), lib.put(updates), axis, alg) is out
    if alg == "add":
        np.add.at(x, at_axis(axis, indices), updates)
    else:
        x[at_axis(axis, indices)] = updates
    lib.check(out, x)


def test_scatter_a_number(lib):
    labels = places(7, 40, 1)
    one_hot = fp.scatter_along(lib.put(np.zeros((40, 7), np.float32)), lib.put(labels), 1, axis=1)
    lib.check(one_hot, np.eye(7, dtype=np.float32)[labels[:, 0]])
    counts = fp.scatter(lib.put(np.zeros(7, np.int64)), lib.put(labels), 1, alg="add")
    lib.check(counts, np.bincount(labels[:, 0] % 7, minlength=7))


def test_write_a_cache_row_with_a_cast_and_a_scale(lib):
    cache, keys, scales = (
        integers(2, 3, 9, 16, dtype=np.int8),
        integers(2, 3, 1, 16),
        f32([[[2]], [[8]], [[50]]]),
    )
    lengths = np.array([4, 7]).reshape(2, 1, 1, 1)
    written = fp.scatter_along(lib.put(cache), lib.put(lengths), lib.put(keys), 2, scales=lib.put(scales))
    np.put_along_axis(cache, lengths, (keys * scales).clip(-128, 127), 2)
    lib.check(written, cache)


def test_add_weighted_rows(lib):
    rows, weights, tokens = integers(64, 8), 2.0 ** integers(64, 1), places(10, 64)
    out = lib.put(np.ones((10, 8), np.float32))
    fp.scatter(out, lib.put(tokens), lib.put(rows), alg="add", src_scale=lib.put(weights))
    expected = np.ones((10, 8), np.float32)
    np.add.at(expected, tokens, rows * weights)
    lib.check(out, expected)


def test_sums_are_wide_and_repeat_their_bits(lib):
    lib.dtype("bf16")
    dy = np.random.default_rng(0).uniform(1, 2, (20000, 8)).astype(DTYPES["bf16"])
    indices = lib.put(np.minimum(places(100, 20000) % 100, 3))
    first, second = (fp.gather_backward(lib.put(dy), indices, (4, 8), dtype="f32") for _ in range(2))
    expected = np.zeros((4, 8))
    np.add.at(expected, lib.get(indices), dy.astype(np.float64))
    lib.check(first, expected.astype(np.float32), rtol=1e-5)
    lib.check(second, lib.get(first))


def test_gradients_match_autograd(torch):
    x = torch.randn(6, 1, 9, dtype=torch.float64, requires_grad=True)
    indices = torch.randint(9, (6, 4, 20))
    dy = torch.randn(6, 4, 20, dtype=torch.float64)
    [expected] = torch.autograd.grad(torch.take_along_dim(x, indices, 2), x, dy)
    torch.testing.assert_close(fp.gather_along_backward(dy, indices, x.shape, 2), expected)


@pytest.mark.parametrize("alg", ["assign", "add"])
def test_the_manuals_gradients_of_scatter(torch, alg):
    out, updates = torch.randn(7, 3, requires_grad=True), torch.randn(12, 3, requires_grad=True)
    indices, dy = torch.randint(5, (12,)), torch.randn(7, 3)
    # One update at a time, since PyTorch does not define which of equal indices wins.
    y = out.clone()
    for index, update in zip(indices, updates, strict=True):
        y[index] = update + (y[index] if alg == "add" else 0)
    expected = torch.autograd.grad(y, (out, updates), dy)

    if alg == "add":
        gradients = dy, fp.gather(dy, indices)
    else:
        positions = torch.arange(12)
        winners = fp.scatter(torch.empty(7, dtype=torch.int64), indices, positions)
        has_won = fp.gather(winners, indices, post_ops=[("eq", positions)], dtype="bool")
        gradients = (
            fp.scatter(fp.reorder(dy), indices, 0),
            fp.gather(dy, indices, post_ops=[("select", has_won[:, None], 0)]),
        )
    torch.testing.assert_close(gradients, expected)


def test_a_bad_index_raises_once(lib):
    x = lib.put(integers(5, 2))
    with pytest.raises(ValueError, match=r"gather.*: -6 in indices is out of the range -5 to 4"):
        fp.synchronize(fp.gather(x, lib.put(np.array([0, -6]))))
    fp.synchronize(x)
    lib.check(fp.gather(x, lib.put(np.array([-5]))), integers(5, 2)[:1])


def test_a_bad_index_fails_the_next_call_on_its_stream(gpu):
    x, bad = gpu.put(integers(5, 2)), gpu.put(np.array([5]))
    stream, _ = gpu.new_stream()
    gpu.synchronize()
    fp.scatter(x, bad, 1, stream=stream)
    gpu.synchronize()
    fp.synchronize(fp.reorder(x))
    with pytest.raises(ValueError, match="reorder: an earlier scatter failed: 5 in indices"):
        fp.reorder(x, stream=stream)
    fp.synchronize(x, stream)
    gpu.check(x, integers(5, 2))


def test_a_bad_index_in_a_replay(gpu):
    x, indices = gpu.put(integers(5, 2)), gpu.put(np.array([1]))
    result, replay = gpu.capture(lambda: fp.gather(x, indices))
    fp.fill(indices, 9)
    replay()
    with pytest.raises(ValueError, match="a CUDA graph's gather failed: 9 in indices"):
        fp.synchronize(x)
    fp.fill(indices, 3)
    replay()
    fp.synchronize(x)
    gpu.check(result, integers(5, 2)[3:4])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x, i: fp.gather(x, x), NotImplementedError, "indices must be s32 or s64, got f32"),
        (lambda x, i: fp.gather(x, [0]), TypeError, "expected an array"),
        (lambda x, i: fp.gather(x, i, 2), ValueError, "axis 2 is outside"),
        (lambda x, i: fp.gather_along(x, i), ValueError, "must have the rank of src"),
        (lambda x, i: fp.gather_backward(x, i, (4, 2)), ValueError, r"diff_dst must have the dims \[3, 2\]"),
        (lambda x, i: fp.gather_backward(x[:3], i, (4, 2), out=x), ValueError, "but out has the shape"),
        (lambda x, i: fp.scatter(x, i, x), ValueError, "does not broadcast"),
        (lambda x, i: fp.scatter(x, i, 1, alg="max"), ValueError, "max"),
        (lambda x, i: fp.scatter(None, i, 1), TypeError, "out must be an array"),
    ],
)
def test_errors(call, kind, message):
    with pytest.raises(kind, match=message):
        call(integers(5, 2), places(4, 3))


def test_a_whole_float_adds_to_integers_exactly(lib):
    out = fp.scatter(lib.put(np.array([123456789])), lib.put(np.array([0])), 1.0, alg="add")
    lib.check(out, np.array([123456790]))
