"""The post-ops `("round", dtype)` and `("store", array)`."""

from dataclasses import astuple

import fuseprim as fp
import numpy as np
import pytest
from libraries import DTYPES, f32, integers


def test_round_takes_a_dtype_and_is_the_function_without(lib):
    x = lib.put(f32([2.5, 2049]))
    for dtype in ("f16", "float16", np.float16, lib.dtype("f16")):
        lib.check(fp.reorder(x, post_ops=[("round", dtype)]), f32([2.5, 2048]))
    for entry in ("round", ("round",), ("round", None), ("round", {})):
        lib.check(fp.reorder(x, post_ops=[entry]), f32([2, 2049]))
    lib.check(fp.matmul(x, lib.put(f32([1, 0])), post_ops=[("round", "s8")]), f32(2))


@pytest.mark.parametrize(
    ("own", "rounded", "result"),
    [
        ("f32", "s8", "f32"),
        ("f16", "f64", "f16"),
        ("s32", "s8", "s32"),
        ("s32", "f16", "f32"),
        ("s8", "f64", "f64"),
        ("f32", "c64", "c64"),
    ],
)
def test_the_type_of_a_round_counts_like_an_operands(lib, own, rounded, result):
    x = lib.put(np.array([3], DTYPES[own]))
    lib.check(fp.reorder(x, post_ops=[("round", rounded)]), np.array([3], DTYPES[result]))


def test_a_number_is_as_precise_as_a_round_makes_t(lib):
    never = lib.put(np.array([False]))
    chain = [("select", never, 1 + 2**-40), ("round", "f64"), ("sub", 1)]
    lib.check(fp.reorder(lib.put(f32([0])), post_ops=chain), f32([2**-40]))


def test_stores_have_their_own_types_and_layouts_and_leave_the_results(lib):
    host = integers(3, 4)
    half, wide = lib.put(np.zeros((4, 3), np.float16)), lib.put(np.zeros((3, 8), np.int8))
    chain = [("store", half.T), ("mul", 100), ("store", wide[:, 1::2])]
    lib.check(fp.binary("div", lib.put(host), 2, post_ops=chain), host * 50)
    lib.check(half, np.float16(host.T / 2))
    expected = np.zeros((3, 8), np.int8)
    expected[:, 1::2] = np.clip(host * 50, -128, 127)
    lib.check(wide, expected)


def test_every_map_stores_and_nothing_else_does(lib):
    x, stored = lib.put(f32([1, 2])), lib.put(f32([0, 0]))
    for call in (
        lambda **options: fp.reorder(x, scales=3, **options),
        lambda **options: fp.fill(lib.put(f32([0, 0])), 7, **options),
        lambda **options: fp.concat([x[1:], x[:1]], **options),
        lambda **options: fp.eltwise("neg", x, **options),
        lambda **options: fp.softmax(x, **options),
        lambda **options: fp.eltwise_backward("square", x, x, **options),
        lambda **options: fp.binary("sub", 9, x, **options),
        lambda **options: fp.select(lib.put(np.array([True, False])), x, 5, **options),
    ):
        expected = lib.get(call())
        lib.check(call(post_ops=[("store", stored), "neg"]), -expected)
        lib.check(stored, expected)


def test_a_cached_store_takes_any_alignment(lib):
    x = lib.put(integers(64))
    for offset in (0, 1, 4):
        stored = lib.put(np.zeros(68, np.float32))[offset : offset + 64]
        fp.reorder(x, post_ops=[("store", stored)])
        lib.check(stored, integers(64))


def test_two_arrays_swap_in_place(lib):
    a, b = lib.put(integers(64, 64)), lib.put(integers(64, 64, seed=1))
    fp.reorder(a, out=a, post_ops=[("store", b), ("select", False, b)])
    lib.check(a, integers(64, 64, seed=1))
    lib.check(b, integers(64, 64))


OVERLAPS = {
    "same view": lambda x: (x, x),
    "transposed": lambda x: (x.T, x),
    "shifted": lambda x: (x[:-1], x[1:]),
    "own first row": lambda x: (x[0], x),
    "interleaved": lambda x: (x[:, ::2], x[:, 1::2]),
}


@pytest.mark.parametrize("views", OVERLAPS.values(), ids=OVERLAPS)
def test_inputs_under_a_store_are_read_as_they_were(lib, views):
    expected = integers(64, 64)
    x = lib.put(expected)
    source, stored = views(x)
    # The same call without overlap is in the cache first.
    for target in (views(lib.put(expected))[1], stored):
        result = fp.binary(
            "add", source, stored, scales=source, post_ops=[("store", target), ("sub", source)]
        )
    source, stored = views(expected)
    t = (source + stored) * source
    lib.check(result, t - source)
    stored[...] = t
    lib.check(x, expected)


def test_a_store_may_hold_the_sources_of_a_concat(lib):
    x = lib.put(f32([1, 2, 3]))
    fp.concat([x[1:], x[:1]], post_ops=[("store", x)])
    lib.check(x, f32([2, 3, 1]))


def test_written_arrays_must_not_overlap(lib):
    x, both = lib.put(integers(4, 4)), lib.put(np.zeros((4, 8), np.float32))
    left, right = both[:, :4], both[:, 4:]
    for write in (
        lambda other: fp.reorder(x, out=left, post_ops=[("store", other)]),
        lambda other: fp.reorder(x, post_ops=[("store", left), ("store", other)]),
    ):
        write(right)
        for other in (left, both[:, 2:6]):
            with pytest.raises(ValueError, match="overlap another array that the call writes"):
                write(other)
    lib.check(both, np.tile(integers(4, 4), 2))


def test_a_prepared_call_stores_nothing(lib):
    x, stored = lib.put(f32([1, 2])), lib.put(f32([0, 0]))
    fp.clear_cache()
    with fp.preparing():
        fp.reorder(x, post_ops=[("store", stored)])
    lib.check(stored, f32([0, 0]))
    fp.reorder(x, post_ops=[("store", stored)])
    lib.check(stored, f32([1, 2]))
    assert astuple(fp.cache_info())[:2] == (1, 1)


def test_a_store_is_on_the_calls_device(gpu):
    host = f32([1, 2])
    for x, stored in ((gpu.put(host), host), (host, gpu.put(host))):
        with pytest.raises(ValueError, match="different devices"):
            fp.reorder(x, post_ops=[("store", stored)])


def test_pytorch_learns_of_a_store_whichever_library_comes_first(torch):
    for x in (torch.ones(2), f32([1, 1])):
        stored = torch.zeros(2)
        for version in (1, 2):
            assert type(fp.reorder(x, post_ops=[("store", stored)])) is type(x)
            assert stored._version == version
        with pytest.raises(ValueError, match="requires grad"):
            fp.reorder(x, post_ops=[("store", stored.requires_grad_())])
    assert fp.reorder(torch.ones(2), post_ops=[("store", f32([0, 0]))])._version == 0


BAD_ENTRIES = [
    (("store",), ValueError, "takes array"),
    (("store", 1.0), TypeError, "must be an array, got float"),
    (("store", np.broadcast_to(f32([0, 0]), (2,))), ValueError, r"post-op 0 \(store\) is read-only"),
    (("store", f32([0])), ValueError, "same dims"),
    (("store", f32([0, 0]), {"scale": 2}), TypeError, "no keyword 'scale'"),
    (("round", "f17"), TypeError, "unsupported dtype f17"),
    (("round", "f16", 1), ValueError, "takes dtype"),
]


@pytest.mark.parametrize(("entry", "error", "message"), BAD_ENTRIES)
def test_bad_entries(entry, error, message):
    with pytest.raises(error, match=message):
        fp.reorder(f32([1, 2]), post_ops=[entry])
