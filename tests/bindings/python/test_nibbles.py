import fuseprim as fp
import nibbles
import numpy as np
import pytest
from libraries import f32, integers
from nibbles import VALUES, codes

BYTES = np.zeros((4, 6), np.uint8)


@pytest.mark.parametrize("dtype", VALUES)
def test_the_even_element_is_the_low_half(lib, dtype):
    x = fp.Nibbles(lib.put(np.array([[0x21, 0xF8]], np.uint8)), dtype)
    assert (x.shape, x.ndim, x.dtype, x.T.shape, x.T.bytes.shape) == ((1, 4), 2, dtype, (4, 1), (2, 1))
    lib.check(fp.reorder(x, dtype="f32"), f32([VALUES[dtype][[1, 2, 8, 15]]]))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x.swapaxes(0, -1)[2:5],
        lambda x: x[1],
        lambda x: x[None, ..., 4:],
        lambda x: x[::2, 1, :3],
        lambda x: x[:, :, 5:5],
    ],
)
def test_views(lib, view):
    host = codes(3, 4, 9)
    lib.check(fp.reorder(view(nibbles.put(lib, host, "u4")), dtype="u8"), view(host))


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_4_bit_result_is_nibbles_whose_spare_halves_are_zero(lib, order):
    host = integers(3, 5)
    for _ in range(2):
        result = fp.reorder(lib.put(host), dtype="s4", order=order)
        assert (type(result), result.shape, result.axis) == (fp.Nibbles, (3, 5), order[-1])
        stored = nibbles.packed(host.astype(np.int8).view(np.uint8).transpose(order))
        lib.check(result.bytes, stored.transpose(order))


def test_a_result_of_rank_0(lib):
    total = fp.reduce("sum", lib.put(f32([1, 2, 3])), dtype="u4")
    assert total.shape == ()
    lib.check(total.bytes, np.uint8(6))
    lib.check(fp.binary("add", lib.put(f32([1])), total), f32([7]))


def test_out_is_returned_and_keeps_the_half_that_is_not_its_own(lib):
    whole = lib.put(np.full((2, 2), 0xAA, np.uint8))
    out = fp.Nibbles(whole, "u4", size=3)
    assert fp.eltwise("abs", lib.put(f32([[1, -2, 99], [4, 5, -6]])), out=out) is out
    lib.check(whole, np.array([[0x21, 0xAF], [0x54, 0xA6]], np.uint8))


def test_out_may_overlap_an_input(lib):
    host = codes(8, 8, below=15)
    x = nibbles.put(lib, host, "u4")
    fp.binary("add", x, 1, out=x)
    fp.reorder(x.T, out=x)
    np.testing.assert_array_equal(nibbles.get(lib, x), host.T + 1)
    # The same address, shape and strides in bytes, but not the same elements.
    before = lib.get(x.bytes).copy()
    fp.reorder(x[:, :4], out=x.bytes)
    lib.check(x.bytes, host.T[:, :4] + 1)
    assert (before != lib.get(x.bytes)).any()
    with pytest.raises(ValueError, match="may overlap"):
        fp.reorder(x.T, out=x, post_ops=[("store", x.T)])


def test_other_functions_take_them(lib):
    host = codes(2, 4, 6)
    x, values = nibbles.put(lib, host, "s4"), VALUES["s4"][host]
    lib.check(fp.reduce("sum", x, 1), values.sum(1))
    lib.check(fp.eltwise("neg", nibbles.put(lib, host, "u4")), -host.astype(np.int8))
    lib.check(fp.matmul(x, x.mT), (values @ values.swapaxes(1, 2)).astype(np.int32))
    lib.check(fp.reorder(lib.put(f32(values)), post_ops=[("mul", x)]), f32(values**2))
    for result, wanted in (
        (fp.concat([x, x[:, :, :3]], 2), np.concatenate([values, values[:, :, :3]], 2)),
        (fp.gather(x, lib.put([5, 0, 3]), 2), values[:, :, [5, 0, 3]]),
        (fp.top_k(x, 1)[0], values.max(-1, keepdims=True)),
    ):
        assert result.dtype == "s4"
        np.testing.assert_array_equal(nibbles.get(lib, result), wanted)


def test_no_other_type_widens_to_4_bits(lib):
    mask = lib.put(np.array([True, False]))
    lib.check(fp.binary("min", mask, nibbles.put(lib, np.array([15, 3]), "s4")), np.int8([-1, 0]))


def test_the_cache_tells_types_axes_and_sizes_apart(lib):
    whole = lib.put(np.full((1, 1), 0x9F, np.uint8))
    for _ in range(2):
        misses = fp.cache_info().misses
        for x, wanted in (
            (fp.Nibbles(whole, "u4"), [[15, 9]]),
            (fp.Nibbles(whole, "s4"), [[-1, -7]]),
            (fp.Nibbles(whole, "u4", axis=0), [[15], [9]]),
            (fp.Nibbles(whole, "u4", size=1), [[15]]),
            (whole, [[0x9F]]),
        ):
            lib.check(fp.reorder(x, dtype="f32"), f32(wanted))
    assert fp.cache_info().misses == misses


def test_pytorch_pairs_are_taken_once_wrapped(torch):
    pairs = torch.tensor([0x72], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert fp.reorder(fp.Nibbles(pairs, "f4_e2m1"), dtype="f32").tolist() == [1, 6]


def test_memory_wraps_them():
    x = fp.Nibbles(BYTES, "s4").T
    assert fp.Memory.from_array(fp.Engine(), x).desc == fp.MemoryDesc((12, 4), "s4", (1, 12))


@pytest.mark.parametrize(
    ("kind", "message", "work"),
    [
        (TypeError, "one of s4, u4, f4_e2m1", lambda: fp.Nibbles(BYTES, "u8")),
        (TypeError, "must be uint8", lambda: fp.Nibbles(BYTES.view(np.int16), "u4")),
        (TypeError, "got list", lambda: fp.Nibbles([1], "u4")),
        (ValueError, "axis 2 is outside", lambda: fp.Nibbles(BYTES, "u4", axis=2)),
        (ValueError, "size must be 12", lambda: fp.Nibbles(BYTES, "u4", size=13)),
        (ValueError, "must be dense along axis 1", lambda: fp.Nibbles(BYTES.T, "u4")),
        (IndexError, "from an even place", lambda: fp.Nibbles(BYTES, "u4")[:, 1:]),
        (IndexError, "from an even place", lambda: fp.Nibbles(BYTES, "u4")[:, 2]),
        (IndexError, "too many", lambda: fp.Nibbles(BYTES, "u4")[0, :, 0]),
    ],
)
def test_misuse(kind, message, work):
    with pytest.raises(kind, match=message):
        work()


def test_bytes_that_were_reshaped_are_refused():
    whole = BYTES.copy()
    x = fp.Nibbles(whole, "u4")
    whole.resize(24, refcheck=False)
    with pytest.raises(ValueError, match="changed their type or their shape"):
        fp.reorder(x)
