"""Attention and its gradients, against NumPy and against PyTorch's autograd."""

import fuseprim as fp
import numpy as np
import pytest
from libraries import f32


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def expected_attention(q, k, v):
    scores = q.astype(np.float64) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    log_sum_exp = np.log(np.exp(scores).sum(-1))
    return np.exp(scores - log_sum_exp[..., None]) @ v, log_sum_exp


def test_the_result_and_the_log_sum_exp(lib):
    q, k, v = normal(2, 3, 20, 8), normal(2, 3, 9, 8, seed=1), normal(2, 3, 9, 5, seed=2)
    arrays = [lib.put(each) for each in (q, k, v)]
    result, log_sum_exp = fp.attention(*arrays, return_log_sum_exp=True)
    for got, wanted in zip((result, log_sum_exp), expected_attention(q, k, v), strict=True):
        np.testing.assert_allclose(lib.get(got), wanted, atol=1e-5)
    lib.check(fp.attention(*arrays), lib.get(result))


@pytest.mark.parametrize(("causal", "expected"), [(None, 2.5), ("top_left", 1), ("bottom_right", 2.5)])
def test_causal_corners_with_post_ops(lib, causal, expected):
    q, k, v = np.zeros((1, 1, 1, 2), np.float32), normal(1, 1, 4, 2), f32([1, 2, 3, 4]).reshape(1, 1, 4, 1)
    result = fp.attention(lib.put(q), lib.put(k), lib.put(v), causal=causal, scales=2.0, post_ops=["neg"])
    lib.check(result, f32([[[[-2 * expected]]]]))


def test_one_primitive_serves_a_growing_cache(lib):
    q, k, v = normal(1, 4, 1, 16), normal(1, 2, 40, 16, seed=1), normal(1, 2, 40, 16, seed=2)
    fp.clear_cache()
    for length in (1, 17, 40):
        unused = np.where(np.arange(40) < length, 0, np.nan).astype(np.float32)[:, None]
        lengths = lib.put(np.array([length], np.int32))
        result = fp.attention(lib.put(q), lib.put(k + unused), lib.put(v + unused), kv_lengths=lengths)
        wanted, _ = expected_attention(q, *(each[:, :, :length].repeat(2, 1) for each in (k, v)))
        np.testing.assert_allclose(lib.get(result), wanted, atol=1e-5)
    assert fp.cache_info().misses == 1


def test_a_captured_decode_step_follows_the_lengths(gpu):
    q, k, v = normal(1, 2, 1, 16), normal(1, 2, 600, 16, seed=1), normal(1, 2, 600, 16, seed=2)
    arrays = [gpu.put(each) for each in (q, k, v)]
    lengths, out = gpu.put(np.array([1], np.int32)), gpu.put(np.zeros_like(q))
    fp.attention(*arrays, kv_lengths=lengths, out=out)
    _, replay = gpu.capture(lambda: fp.attention(*arrays, kv_lengths=lengths, out=out))
    for length in (5, 600):
        lengths[0] = length
        gpu.synchronize()
        replay()
        wanted, _ = expected_attention(q, k[:, :, :length], v[:, :, :length])
        np.testing.assert_allclose(gpu.get(out), wanted, atol=1e-5)


def test_the_result_keeps_interleaved_heads():
    q = normal(2, 7, 3, 8).swapaxes(1, 2)
    assert fp.attention(q, q, q).strides == q.strides


def compare_with_autograd(torch, device, dtype, tolerance, sizes, causal, masking, lengths):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    torch.manual_seed(0)
    batch, heads, key_heads, queries, keys, depth, value_depth = sizes
    rows, cache = (batch, heads, queries), (batch, key_heads, keys)
    shapes = [(*rows, depth), (*cache, depth), (*cache, value_depth), (*rows, value_depth)]
    q, k, v, grad = (torch.randn(shape, device=device).to(getattr(torch, dtype)) for shape in shapes)
    counted = torch.tensor(lengths or [keys] * batch).view(batch, 1, 1, 1)
    row, column = torch.arange(queries)[:, None], torch.arange(keys)
    last = {None: counted, "top_left": row, "bottom_right": row + counted - queries}[causal]
    added = torch.where((column < counted) & (column <= last), 0, -torch.inf).double()
    mask = None
    if masking is not None:
        mask = torch.rand(heads, queries, keys) < 0.7 if masking == "bool" else torch.randn(batch, 1, 1, keys)
        added = added + (mask.double().log() if masking == "bool" else mask)
        mask = mask.to(device)

    leaves = [each.double().requires_grad_() for each in (q.clone(), k.clone(), v.clone())]
    expected = torch.nn.functional.scaled_dot_product_attention(
        *leaves, added.to(device), scale=0.25, enable_gqa=True
    )
    expected_gradients = torch.autograd.grad(expected, leaves, grad.double())
    rules = (mask, causal, 0.25, lengths and torch.tensor(lengths, device=device))
    y, log_sum_exp = fp.attention(q, k, v, *rules, return_log_sum_exp=True)
    gradients = fp.attention_backward(q, k, v, y, grad, log_sum_exp, *rules)
    for got, wanted in zip((y, *gradients), (expected, *expected_gradients), strict=True):
        assert got.dtype == q.dtype
        torch.testing.assert_close(got.double(), wanted, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 2e-5), ("bfloat16", 6e-2)])
@pytest.mark.parametrize(
    ("queries", "keys", "causal", "masking", "lengths"),
    [
        (70, 130, None, None, None),
        (150, 150, "top_left", None, None),
        (33, 110, "bottom_right", "bool", [110, 47]),
        (1, 300, None, "additive", [299, 64]),
    ],
)
def test_gradients_agree_with_autograd(
    torch, device, dtype, tolerance, queries, keys, causal, masking, lengths
):
    sizes = (2, 4, 2, queries, keys, 24, 40)
    compare_with_autograd(torch, device, dtype, tolerance, sizes, causal, masking, lengths)


@pytest.mark.parametrize(
    ("dtype", "sizes", "causal", "masking", "lengths"),
    [
        ("float16", (2, 96, 96, 500, 500, 64, 64), None, None, None),
        ("float16", (2, 48, 48, 1100, 1100, 128, 128), "top_left", None, None),
        ("float16", (4, 98, 14, 300, 900, 80, 96), "bottom_right", None, [900, 333, 0, 641]),
        ("float16", (2, 24, 12, 700, 700, 256, 256), "top_left", None, None),
        ("float16", (3, 120, 120, 380, 400, 32, 32), "top_left", None, [400, 17, 257]),
        ("float16", (2, 40, 40, 450, 600, 64, 64), None, "bool", None),
        ("float16", (3, 600, 150, 1, 700, 128, 128), None, None, [700, 1, 385]),
        ("float16", (1, 2, 1, 150, 9000, 72, 72), "bottom_right", None, [8001]),
        ("float32", (2, 40, 40, 450, 600, 64, 48), "bottom_right", None, None),
    ],
)
def test_many_tiles_agree_with_autograd(torch, dtype, sizes, causal, masking, lengths):
    tolerance = 2e-2 if dtype == "float16" else 1e-4
    compare_with_autograd(torch, "cuda", dtype, tolerance, sizes, causal, masking, lengths)


@pytest.mark.parametrize(
    ("changed", "kind", "message"),
    [
        ({"causal": "left"}, ValueError, "causal must be None, a bool, 'top_left' or 'bottom_right'"),
        ({"scale": "1"}, TypeError, "scale must be a number"),
        ({"q": normal(4, 8)}, ValueError, r"query must have the 4 dims .* got \[4, 8\]"),
        ({"v": normal(8)}, ValueError, "value must have the 4 dims"),
        ({"mask": np.ones((3, 3), bool)}, ValueError, r"mask \[3, 3\] does not broadcast"),
        ({"kv_lengths": [2]}, TypeError, "expected an array"),
    ],
)
def test_errors_name_the_cause(changed, kind, message):
    x = normal(1, 2, 4, 8)
    with pytest.raises(kind, match=message):
        fp.attention(**({"q": x, "k": x, "v": x} | changed))


def test_the_f64_log_sum_exp_of_no_keys(lib):
    q, none = lib.put(np.ones((1, 2, 3, 4))), lib.put(np.ones((1, 2, 0, 4)))
    lib.check(fp.attention(q, none, none, return_log_sum_exp=True)[1], np.full((1, 2, 3), -np.inf))
