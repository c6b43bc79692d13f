"""Attention's options, against the formula in PyTorch's f64 and its autograd."""

import itertools
import math

import fuseprim as fp
import numpy as np
import pytest
from libraries import DTYPES, f32


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def assert_close(lib, result, expected):
    np.testing.assert_allclose(lib.get(result), expected, atol=2e-5, rtol=2e-5)


def formula(torch, q, k, v, causal, mask=0, window=(None, None), softcap=0, slopes=None, sinks=None, kept=1):
    k, v = (each.repeat_interleave(q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    queries, keys = q.shape[-2], k.shape[-2]
    distance = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    scores = (softcap * torch.tanh(scores / softcap) if softcap else scores) + mask
    if slopes is not None:
        scores = scores - slopes[..., None, None] * distance.abs()
    left, right = (math.inf if side is None else side for side in window)
    terms = scores.exp() * ((distance <= left) & (-distance <= (0 if causal else right)))
    total = terms.sum(-1, keepdim=True) + (0 if sinks is None else sinks.exp()[..., None, None])
    return (terms / total * kept) @ v


@pytest.mark.parametrize(
    ("causal", "numbers", "shapes"),
    [
        (None, {"window": (3, 2)}, {}),
        ("bottom_right", {"window": (5, None), "softcap": 1.5}, {"sinks": (4,)}),
        (None, {"window": (None, 0)}, {"mask": (4, 1, 40)}),
        (None, {"softcap": 2}, {"slopes": (4,), "sinks": (2, 4), "mask": (2, 4, 9, 40)}),
        ("bottom_right", {"dropout": (0.25, 7, 3)}, {"mask": (9, 40), "slopes": (2, 1)}),
    ],
)
def test_both_passes_agree_with_autograd(torch, lib, causal, numbers, shapes):
    shapes = {"q": (2, 4, 9, 8), "k": (2, 2, 40, 8), "v": (2, 2, 40, 5), **shapes}
    host = {name: normal(*shape, seed=len(name)) for name, shape in shapes.items()}
    if "slopes" in host:
        host["slopes"] /= 8
    given, dy = {name: lib.put(each) for name, each in host.items()}, normal(2, 4, 9, 5)
    y, log_sum_exp = fp.attention(**given, **numbers, causal=causal, return_log_sum_exp=True)
    gradients = fp.attention_backward(
        **given,
        **numbers,
        y=y,
        diff_dst=lib.put(dy),
        log_sum_exp=log_sum_exp,
        causal=causal,
        extra_gradients=list(given)[3:],
    )

    rules = dict(numbers)
    if dropout := rules.pop("dropout", None):
        # With equal weights and the identity for values, the result shows what is kept.
        zeros, identity = np.zeros((2, 4, 40, 1)), np.broadcast_to(np.eye(40), (2, 4, 40, 40))
        rules["kept"] = torch.tensor(40 * fp.attention(zeros[:, :, :9], zeros, identity, dropout=dropout))
    leaves = {name: torch.tensor(each).double().requires_grad_() for name, each in host.items()}
    expected = formula(torch, **leaves, **rules, causal=causal)
    expected_gradients = torch.autograd.grad(expected, list(leaves.values()), torch.tensor(dy).double())
    for got, wanted in zip((y, *gradients), (expected, *expected_gradients), strict=True):
        assert got.shape == wanted.shape
        assert_close(lib, got, wanted.detach().numpy())


def test_packed_sequences_agree_with_autograd(torch, lib):
    ends = [5, 5, 6, 40]
    host = [normal(43, heads, 8, seed=seed) for seed, heads in enumerate((4, 2, 2, 4))]
    q, k, v, dy = map(lib.put, host)
    on_device = lib.put(np.array(ends, np.int32))
    options = {"causal": True, "window": (20, None)}
    y, log_sum_exp = fp.packed_attention(q, k, v, on_device, on_device, return_log_sum_exp=True, **options)
    gradients = fp.packed_attention_backward(q, k, v, on_device, on_device, y, dy, log_sum_exp, **options)

    leaves = [torch.tensor(each).double().requires_grad_() for each in host[:3]]
    expected = torch.zeros(43, 4, 8).double()
    for start, end in itertools.pairwise([0, *ends]):
        own = [each[start:end].transpose(0, 1) for each in leaves]
        expected[start:end] = formula(torch, *own, **options).transpose(0, 1)
    expected_gradients = torch.autograd.grad(expected, leaves, torch.tensor(host[3]).double())
    for got, wanted in zip((y, *gradients), (expected, *expected_gradients), strict=True):
        assert_close(lib, got, wanted.detach().numpy())
    assert log_sum_exp.shape == (43, 4)


def in_pages(cache, table, page_size):
    batch, heads, _, depth = cache.shape
    pages = np.full((table.size + 1, heads, page_size, depth), np.nan, cache.dtype)
    pages[table] = cache.reshape(batch, heads, -1, page_size, depth).swapaxes(1, 2)
    return pages


@pytest.mark.parametrize("page_size", [1, 3, 12, None])
def test_a_prompt_and_single_tokens_over_a_cache(torch, lib, page_size):
    q, k, v = normal(9, 4, 8), normal(3, 2, 24, 8), normal(3, 2, 24, 8, seed=1)
    ends, lengths = [1, 8, 9], [24, 10, 1]
    caches, options = (k, v), {}
    if page_size:
        table = np.random.default_rng(0).permutation(3 * 24 // page_size).reshape(3, -1)
        caches = [in_pages(each, table, page_size) for each in caches]
        table[2, 1:] = -1
        options["page_table"] = lib.put(table)
    arrays = map(lib.put, (q, *caches, np.array(ends)))
    y = fp.packed_attention(*arrays, None, causal="bottom_right", kv_lengths=lib.put(lengths), **options)
    for entry, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        own = q[start:end].swapaxes(0, 1), k[entry, :, : lengths[entry]], v[entry, :, : lengths[entry]]
        assert_close(lib, y[start:end], formula(torch, *map(torch.tensor, own), True).transpose(0, 1).numpy())


@pytest.mark.parametrize("dtype", ["s8", "f8_e4m3"])
@pytest.mark.parametrize(
    ("shape", "broadcast"),
    [((), ()), ((2,), (2, 1, 1)), ((2, 2, 6), (2, 2, 6, 1)), ((2, 1, 6), (2, 1, 6, 1)), ((2, 1, 1, 1),) * 2],
)
def test_scales_of_a_cache(lib, dtype, shape, broadcast):
    lib.dtype(dtype)
    q, cache = normal(2, 4, 3, 8), (4 * normal(2, 2, 6, 8)).astype(DTYPES[dtype])
    scales = np.exp(normal(*shape)) / 8
    real = cache.astype(np.float32) * np.reshape(scales, broadcast)
    stored = lib.put(cache)
    y = fp.attention(lib.put(q), stored, stored, key_scale=lib.put(scales), value_scale=scales.tolist())
    assert_close(lib, y, fp.attention(q, real, real))


def test_scales_of_packed_tokens(lib):
    q, cache, scales = normal(2, 2, 8), (4 * normal(2, 2, 8)).astype(np.int8), f32([[1, 2], [3, 4]]) / 8
    ends = np.array([2])
    for given, broadcast in ((scales, scales[..., None]), (scales[0], scales[0, :, None])):
        arrays = map(lib.put, (q, cache, cache, ends, ends))
        y = fp.packed_attention(*arrays, key_scale=lib.put(given), value_scale=lib.put(given))
        assert_close(lib, y, fp.packed_attention(q, cache * broadcast, cache * broadcast, ends, ends))


def test_a_summary_is_shared_and_renewed_in_place(lib):
    q, k = lib.put(normal(1, 2, 70, 8)), lib.put(normal(1, 2, 100, 8))
    causal, band = (lib.put(each) for each in (np.tri(70, 100, 30, bool), ~np.tri(70, 100, -1, bool)))
    summary = fp.mask_summary(causal)
    y, log_sum_exp = fp.attention(q, k, k, causal, mask_summary=summary, return_log_sum_exp=True)
    assert_close(lib, y, lib.get(fp.attention(q, k, k, causal="bottom_right")))
    with_it, without = (
        fp.attention_backward(q, k, k, y, y, log_sum_exp, causal, mask_summary=each)
        for each in (summary, None)
    )
    for got, wanted in zip(with_it, without, strict=True):
        lib.check(got, lib.get(wanted))
    assert fp.mask_summary(band, out=summary) is summary
    lib.check(fp.attention(q, k, k, band, mask_summary=summary), lib.get(fp.attention(q, k, k, band)))


def test_a_new_int_length_is_not_planned_again(lib):
    q, k = lib.put(normal(2, 2, 2, 8)), lib.put(normal(2, 2, 40, 8))
    lengths = (3, 17, 17, np.int64(40), 0, -5, 1 << 70)
    fp.clear_cache()
    results = [fp.attention(q, k, k, causal="bottom_right", kv_lengths=length) for length in lengths]
    assert fp.cache_info().misses == 1
    for length, result in zip(lengths, results, strict=True):
        own = k[:, :, : min(max(length, 0), 40)]
        assert_close(lib, result, lib.get(fp.attention(q, own, own, causal="bottom_right")))


def test_a_new_seed_or_offset_is_not_planned_again(lib):
    x = lib.put(normal(1, 2, 40, 8))
    numbers = [(1, 0), (1, 1), (2, 1), ((1 << 62) + 1, -1), ((1 << 64) - 3, (1 << 53) + 1)]
    fp.clear_cache()
    results = [lib.get(fp.attention(x, x, x, dropout=(0.5, *each))) for each in numbers]
    assert fp.cache_info().misses == 1
    assert len({each.tobytes() for each in results}) == len(numbers)
    for pair, result in zip(numbers, results, strict=True):
        arrays = (lib.put(np.array(each % (1 << 64), np.uint64).view(np.int64)) for each in pair)
        lib.check(fp.attention(x, x, x, dropout=(0.5, *arrays)), result)
    lib.check(fp.attention(x, x, x, dropout=(0.5, 1)), results[0])
    with pytest.raises(ValueError, match=r"attention: the offset is \d+, which does not fit in 64 bits"):
        fp.attention(x, x, x, dropout=(0.5, 1, 1 << 64))


def test_a_graph_keeps_the_int_that_it_captured(gpu):
    q, k = gpu.put(normal(1, 2, 1, 8)), gpu.put(normal(1, 2, 40, 8))
    out = gpu.put(normal(1, 2, 1, 8))
    _, replay = gpu.capture(lambda: fp.attention(q, k, k, kv_lengths=7, out=out))
    fp.attention(q, k, k, kv_lengths=30, out=out)
    replay()
    gpu.check(out, gpu.get(fp.attention(q, k, k, kv_lengths=7)))


def test_causal_may_be_a_bool_where_the_corners_agree():
    q, k, ends = normal(1, 2, 4, 8), normal(1, 2, 6, 8), np.array([1, 4])
    square = fp.attention(q, k[:, :, :4], k[:, :, :4], causal="top_left")
    np.testing.assert_array_equal(fp.attention(q, k[:, :, :4], k[:, :, :4], causal=True), square)
    np.testing.assert_allclose(fp.attention(q, k, k, causal=True, kv_lengths=4), square, atol=1e-6)
    np.testing.assert_array_equal(fp.attention(q, k, k, causal=False), fp.attention(q, k, k))
    tokens = normal(4, 2, 8)
    for call in (
        lambda: fp.attention(q, k, k, causal=True),
        lambda: fp.attention(q, k, k, causal=True, kv_lengths=5),
        lambda: fp.attention(k, q, q, causal=True, kv_lengths=6),
        lambda: fp.attention(q, q, q, causal=True, kv_lengths=np.array([4])),
        lambda: fp.attention(q, q, q, causal=True, page_table=np.zeros((1, 2), int)),
        lambda: fp.packed_attention(tokens, tokens, tokens, ends, ends.copy(), causal=True),
        lambda: fp.packed_attention(tokens, tokens, tokens, ends, ends, causal=True, kv_lengths=2),
    ):
        with pytest.raises(ValueError, match=r"causal=True needs as many keys as queries.*bottom_right"):
            call()


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"window": 3}, TypeError, r"window must be \(left, right\)"),
        ({"window": (1.5, 0)}, TypeError, "each an int or None"),
        ({"window": (4, -1)}, ValueError, "None leaves it open"),
        ({"softcap": "1"}, TypeError, "softcap must be a number"),
        ({"softcap": -1}, ValueError, "softcap must be 0 for none"),
        ({"slopes": [1.0, 2.0]}, TypeError, "expected an array for slopes"),
        ({"sinks": normal(3)}, ValueError, r"sinks \[3\] does not broadcast"),
        ({"dropout": 0.1}, TypeError, r"dropout must be \(p, seed\)"),
        ({"dropout": (2, 1)}, ValueError, "p must be from 0 to 1"),
        ({"dropout": (0.5, 1.5)}, TypeError, "the seed must be an int or an array"),
        ({"key_scale": normal(4)}, ValueError, r"key_scale must be .* each head \[2\], .* token \[2, 2, 4\]"),
        ({"value_scale": normal(2, 1, 1)}, ValueError, r"value_scale must be .* got the shape \[2, 1, 1\]"),
        ({"key_scale": normal(2, 2, 4, 8)}, ValueError, r"\[2, 2, 4, 1\] with 1 along any axes"),
        ({"page_table": np.zeros(2, int)}, ValueError, "page_table must have the 2 dims"),
        ({"page_table": np.array([[0], [2]])}, ValueError, "2 in page_table is out of the range 0 to 1"),
        ({"mask_summary": np.zeros(4, np.int32)}, ValueError, "needs the mask too"),
        ({"extra_gradients": ["mask"]}, TypeError, "unexpected keyword argument 'extra_gradients'"),
    ],
)
def test_errors_name_the_rule(options, kind, message):
    x = normal(2, 2, 4, 8)
    with pytest.raises(kind, match=message):
        fp.attention(x, x, x, **options)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"extra_gradients": "mask"}, TypeError, "must be a list of names"),
        ({"extra_gradients": ["bias"]}, ValueError, "may name 'mask', 'slopes' and 'sinks'"),
        ({"extra_gradients": ["sinks"]}, ValueError, "names 'sinks', which is not given"),
        ({"extra_gradients": ["mask"], "mask": np.ones(4, bool)}, NotImplementedError, "mask .* got bool"),
        ({"key_scale": 2.0}, NotImplementedError, "no gradient"),
    ],
)
def test_errors_of_the_gradient(options, kind, message):
    x = normal(2, 2, 4, 8)
    with pytest.raises(kind, match=message):
        fp.attention_backward(x, x, x, x, x, x[..., 0], **options)


def test_a_bad_end_is_reported(lib):
    x, good, bad = lib.put(normal(4, 2, 8)), lib.put(np.array([1, 4])), lib.put(np.array([1, 5]))
    with pytest.raises(ValueError, match="5 in key_ends is out of the range"):
        fp.synchronize(fp.packed_attention(x, x, x, good, bad))
