"""`fp.fuse` gives what the function does."""

import threading
from types import SimpleNamespace

import fuseprim as fp
import numpy as np
import pytest
from libraries import integers


def steps(text):
    return [line.split()[0] for line in text.splitlines()[1:]]


def agree(lib, function, *hosts, **options):
    """Returns the plan's steps."""
    fused, arrays = fp.fuse(function, **options), [lib.put(each) for each in hosts]
    wanted = function(*arrays)
    for _ in range(2):
        got = fused(*arrays)
        for mine, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, wanted)), strict=True):
            lib.check(mine, lib.get(theirs), rtol=1e-5)
    return steps(fused.plan(*arrays))


def test_a_layer_is_one_step(lib):
    def layer(x, w, residual):
        return fp.binary("add", fp.eltwise("relu", fp.matmul(x, w.T)).reshape(2, -1, 16), residual)

    assert agree(lib, layer, integers(6, 8), integers(16, 8), integers(2, 3, 16)) == ["matmul"]


def test_the_function_runs_once_for_each_signature(lib):
    calls = []

    @fp.fuse
    def scaled(x, factor=2):
        calls.append((x.shape, x.dtype, factor))
        return {"y": fp.binary("mul", x, factor), "name": "y"}

    for rows, factor in [(2, 2), (2, 2), (3, 2), (2, 5), (3, 2)]:
        host = integers(rows, 4, seed=len(calls))
        result = scaled(lib.put(host), factor=factor)
        lib.check(result["y"], host * factor)
    assert calls == [((2, 4), "f32", 2), ((3, 4), "f32", 2), ((2, 4), "f32", 5)] and result["name"] == "y"


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1, ::2],
        lambda x: x[..., None, ::-1],
        lambda x: x.transpose(2, 0, 1).reshape(-1, 3),
        lambda x: x.T.mT[-1],
        lambda x: x[:, 5:],
        lambda x: list(x)[1].swapaxes(0, 1),
    ],
)
def test_views(view):
    x = integers(2, 3, 4)
    of_argument, of_result = fp.fuse(lambda x: (view(x), view(fp.eltwise("neg", x))))(x)
    np.testing.assert_array_equal(of_argument, view(x), strict=True)
    np.testing.assert_array_equal(of_result, view(-x), strict=True)


def test_writes_reach_the_arguments_in_order(lib):
    @fp.fuse
    def step(cache, new, position):
        before = fp.reduce("sum", cache)
        fp.scatter(cache[1], position, new)
        fp.reorder(cache[0, :-1], out=cache[0, 1:])
        return cache, before, fp.reduce("sum", cache)

    host, new = integers(2, 4, 3), integers(1, 3)
    cache, total = lib.put(host), host.sum()
    same, before, after = step(cache, lib.put(new), lib.put(np.array([2])))
    host[1, 2], host[0, 1:] = new[0], host[0, :-1].copy()
    assert same is cache
    for got, wanted in ((cache, host), (before, total), (after, host.sum())):
        lib.check(got, wanted)


def test_stores_go_to_new_arrays(lib):
    @fp.fuse
    def residual_step(x, z):
        total = x.new_empty(x.shape)
        return fp.rms_norm(x, eps=1, pre_ops=[("add", z), ("store", total)]), total

    x, z = integers(3, 8), integers(3, 8, seed=1)
    y, total = residual_step(lib.put(x), lib.put(z))
    lib.check(total, x + z)
    lib.check(y, (x + z) / np.sqrt(((x + z) ** 2).mean(1, keepdims=True) + 1), rtol=1e-5)


@pytest.mark.parametrize("frozen", [False, True])
def test_captured_arrays(frozen):
    w, count, x = integers(8, 32), np.zeros((), np.int64), integers(6, 8)

    def heads(x):
        fp.binary("add", count, 1, out=count)
        return tuple(fp.eltwise("abs", fp.matmul(x, w[:, at : at + 16])[:, :2]) for at in (0, 16))

    fused = fp.fuse(heads, frozen=frozen)
    assert steps(fused.plan(x)).count("matmul") == (1 if frozen else 2) and count == 0
    np.testing.assert_array_equal(fused(x)[1], abs(x @ w[:, 16:18]))
    if not frozen:
        w += 1
    np.testing.assert_array_equal(fused(x)[0], abs(x @ w[:, :2]))
    assert count == 2


def test_a_captured_array_need_not_be_aligned():
    bias = integers(9)[1:]
    np.testing.assert_array_equal(
        fp.fuse(lambda x: fp.binary("add", x, bias))(integers(8)), integers(8) + bias
    )


def test_a_captured_tensor_may_get_other_storage(torch):
    w = torch.ones(2, 2)
    fused = fp.fuse(lambda x: fp.matmul(x, w))
    assert fused(torch.ones(2)).tolist() == [2, 2]
    w.data = torch.ones(2, 3)
    assert fused(torch.ones(2)).tolist() == [2, 2, 2]


def test_quantized_and_packed_weights():
    x, w = integers(5, 64), integers(64, 16)
    narrow = fp.Quantized(*fp.quantize(w, "s4", (32, 1)), groups=(32, 1))
    for weights in (narrow, fp.pack_weights(fp.matmul, x, w), fp.pack_weights(fp.matmul, x, narrow)):
        wanted = fp.matmul(x, weights)
        np.testing.assert_allclose(fp.fuse(fp.matmul)(x, weights), wanted, atol=1e-4)
        for frozen in (False, True):
            captured = fp.fuse(lambda x, weights=weights: fp.matmul(x, weights), frozen=frozen)
            np.testing.assert_allclose(captured(x), wanted, atol=1e-4)


def test_results_of_4_bits():
    x = integers(3, 5)
    (got, scales), (wanted, wanted_scales) = (
        f(x, "s4", (1, -1)) for f in (fp.fuse(fp.quantize), fp.quantize)
    )
    np.testing.assert_array_equal(got.bytes, wanted.bytes)
    np.testing.assert_array_equal(scales, wanted_scales)


# Their planners prepare arguments, or see them in their own way. Together they make every kind of primitive.
CALLS = {
    "scales": lambda x: fp.matmul(x[0, 0], x[0, 1].T, src_scale=0.5, weights_scale=[1, 2, 3, 4], scales=2.0),
    "numbers": lambda x: fp.select(fp.binary("gt", x, 0), fp.binary("mul", x, 1j), 2),
    "argmax": lambda x: fp.reduce("argmax", x.swapaxes(1, 2)),
    "fft": lambda x: fp.irfft(fp.rfft(x, 10), 4),
    "conv": lambda x: fp.conv_transpose(fp.conv(x, x[:, :, :2, :2]), x[:, :, :2, :2], stride=2),
    "conv_data": lambda x: fp.conv_backward_data(x, x[:, :, :1, :1], x.shape),
    "conv_weights": lambda x: fp.conv_backward_weights(x, x, (2, 2, 1, 1)),
    "pool": lambda x: fp.resample("linear", fp.pool("max", x, 2), (3, 5)),
    "pad": lambda x: fp.concat([fp.pad(x, 1), fp.pad(x, 1, "wrap")], 1),
    "attention": lambda x: fp.attention(x, x, x, kv_lengths=3, dropout=(0.5, 7, 1), slopes=x[0, :, 0, 0]),
    "norm": lambda x: fp.group_norm(fp.softmax(x), 2),
    "scan": lambda x: fp.top_k(fp.scan("sum", x, 1), 2),
    "rotary": lambda x: fp.rotary_backward(fp.rotary(x, x[..., :3], x[..., 3:]), x[..., 3:], x[..., :3]),
    "gate": lambda x: fp.gated_matmul_backward(x[0, 0, :, :4], *[x[0, 1, :, :4]] * 2, *[x[1, 0, :, :4]] * 3),
    "loss": lambda x: fp.cross_entropy(x[0, 0], fp.reduce("argmin", x[0, 1], 1)),
    "dropout": lambda x: fp.reorder(x, post_ops=[("dropout", 0.5, 3)], order=(3, 0, 1, 2)),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_functions(lib, name):
    agree(lib, CALLS[name], integers(2, 2, 4, 6))


def test_an_order_is_kept():
    assert fp.fuse(lambda x: fp.reorder(x, order=(1, 0)))(integers(2, 3)).strides == (4, 8)


def test_fused_functions_nest():
    inner = fp.fuse(lambda x: fp.eltwise("neg", x))
    outer = fp.fuse(lambda x: fp.eltwise("relu", inner(x)))
    np.testing.assert_array_equal(outer(integers(5)), np.maximum(-integers(5), 0))
    assert steps(outer.plan(integers(5))) == ["map"]


def test_threads():
    fused, failures = fp.fuse(lambda x: fp.reduce("sum", fp.matmul(x, x.T), 0)), []

    def work(number):
        for count in range(100):
            x = integers(1 + count, 4, seed=number)
            if not np.array_equal(fused(x), (x @ x.T).sum(0)):
                failures.append((number, count))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_capture_replays(gpu):
    fused = fp.fuse(lambda x, w: fp.softmax(fp.binary("mul", fp.matmul(x, w), 0.25)))
    x, w = gpu.put(integers(4, 8)), gpu.put(integers(8, 8))
    fused(x, w)
    result, replay = gpu.capture(lambda: fused(x, w))
    fp.fill(x, 0)
    gpu.synchronize()
    replay()
    gpu.check(result, np.full((4, 8), 0.125, np.float32), rtol=1e-6)


@pytest.mark.parametrize("misuse", [lambda x: x + 1, np.exp, np.asarray, bool, lambda x: x == 0, float])
def test_a_recorded_array_has_no_values(misuse):
    with pytest.raises(TypeError):
        fp.fuse(misuse)(integers(1))
    assert fp.eltwise("abs", np.array([-1.0])) == 1


@pytest.mark.parametrize("options", [{}, {"order": "K"}, {"order": (1, 0)}, {"order": (0, 1)}])
def test_a_reshape_of_a_result_is_a_view_where_it_would_be(options):
    def write(x):
        y = fp.eltwise("neg", x.T, **options)
        by_rows, by_columns = y.reshape(-1), y.T.reshape(-1)
        fp.fill(by_rows[:1], 7)
        fp.fill(by_columns[-1:], 9)
        return y, by_rows, by_columns

    x = integers(2, 3)
    np.testing.assert_equal(fp.fuse(write)(x), write(x))


def test_misuse():
    leaked, x = [], integers(4)
    fp.fuse(leaked.append)(x)
    with pytest.raises(ValueError, match="no meaning outside"):
        fp.eltwise("relu", leaked[0])
    with pytest.raises(ValueError, match="overlaps another"):
        fp.fuse(lambda x, y: fp.reorder(x, out=y))(x[:3], x[1:])
    with pytest.raises(ValueError, match="no operation has written"):
        fp.fuse(lambda x: x.new_empty((2,)))(x)
    with pytest.raises(ValueError, match=r"matmul: .* has K = 4"):
        fp.fuse(fp.matmul)(x, integers(3, 3))
    with pytest.raises(TypeError, match="no argument is an array"):
        fp.fuse(abs)(1)
    with pytest.raises(TypeError, match="returned a SimpleNamespace"):
        fp.fuse(lambda x: SimpleNamespace(y=fp.eltwise("neg", x)))(x)
    with pytest.raises(TypeError, match="keys must be strings, got int"):
        fp.fuse(lambda layers: layers[0])({0: x})
    with pytest.raises(TypeError, match="a bool is no basic index"):
        fp.fuse(lambda x: x[True])(x)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_write_to_what_the_function_has_captured_is_refused(frozen):
    w, x = integers(4, 4), integers(4)
    fused = fp.fuse(lambda x, out: fp.matmul(x, w, out=out), frozen=frozen)
    np.testing.assert_array_equal(fused(x, np.empty_like(x)), x @ w)
    with pytest.raises(ValueError, match="overlaps another"):
        fused(x, w[0])


def test_pytorch_sees_writes_and_gradients(torch):
    x, fused = torch.zeros(2), fp.fuse(lambda x: fp.fill(x[:1], 1))
    fused(x)
    assert x._version == 1 and x.tolist() == [1, 0]
    with pytest.raises(ValueError, match="requires grad"):
        fused(torch.zeros(2, requires_grad=True))
