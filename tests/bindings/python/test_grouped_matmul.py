import fuseprim as fp
import nibbles
import numpy as np
import pytest
from libraries import f32, integers
from nibbles import VALUES, codes, spread

ENDS = np.array([2, 2, 5], np.int32)
# The last row is past the last end.
GROUPS = [0, 0, 2, 2, 2]
A, B, DY = integers(6, 20), integers(3, 20, 7), integers(6, 7)
INDICES = np.array([3, 0, 3, 1, 0, 99])


def by_row(rows, weights):
    return np.pad(np.einsum("mk,mkn->mn", rows[:5], weights[GROUPS]), [(0, 1), (0, 0)])


def weights_gradient(rows):
    result = np.zeros_like(B)
    np.add.at(result, GROUPS, rows[:5, :, None] * DY[:5, None, :])
    return result


def test_forward(lib):
    a, b, bias = lib.put(A), lib.put(B), integers(3, 7)
    lib.check(fp.grouped_matmul(a, b, lib.put(ENDS)), by_row(A, B))
    result = fp.grouped_matmul(a[:4], b, lib.put(ENDS), lib.put(bias), lib.put(INDICES), post_ops=["abs"])
    lib.check(result, abs(by_row(A[INDICES[:5]], B) + np.pad(bias[GROUPS], [(0, 1), (0, 0)])))


def test_ends_are_read_at_each_call(lib):
    a, b = lib.put(A), lib.put(B)
    fp.grouped_matmul(a, b, lib.put(ENDS))
    misses = fp.cache_info().misses
    lib.check(fp.grouped_matmul(a, b, lib.put(np.int32([0, 6, 6]))), A @ B[1])
    assert fp.cache_info().misses == misses


def test_gradient_of_the_data(lib):
    dy, b, ends = lib.put(DY), lib.put(B), lib.put(ENDS)
    terms = by_row(DY, B.swapaxes(1, 2))
    lib.check(fp.grouped_matmul_backward_data(dy, b, ends), terms)
    wanted = np.zeros((4, 20), np.float32)
    np.add.at(wanted, INDICES[:5], terms[:5])
    lib.check(fp.grouped_matmul_backward_data(dy, b, ends, lib.put(INDICES), 4), wanted)
    out = lib.put(np.ones_like(wanted))
    lib.check(
        fp.grouped_matmul_backward_data(dy, b, ends, lib.put(INDICES), out=out, post_ops=["sum"]), wanted + 1
    )


def test_gradient_of_the_weights(lib):
    a, dy, ends = lib.put(A), lib.put(DY), lib.put(ENDS)
    out = lib.put(np.full_like(B, np.nan))
    lib.check(fp.grouped_matmul_backward_weights(a, dy, ends, out=out), weights_gradient(A))
    of_weights, of_bias = fp.grouped_matmul_backward_weights(
        a[:4], dy, ends, lib.put(INDICES), bias_gradient=True
    )
    lib.check(of_weights, weights_gradient(A[INDICES[:5]]))
    lib.check(of_bias, f32([DY[:2].sum(0), np.zeros(7), DY[2:5].sum(0)]))


def test_narrow_experts(lib):
    q, scales = codes(3, 7, 20), f32(codes(3, 2, 7))
    w = fp.Quantized(nibbles.put(lib, q, "s4").mT, lib.put(scales), groups=(16, 1))
    values = f32(VALUES["s4"][q]).swapaxes(1, 2) * spread(scales, [16, 1], B.shape)
    a, ends = lib.put(A), lib.put(ENDS)
    for weights in (w, fp.pack_weights(fp.grouped_matmul, a, w, ends)):
        lib.check(fp.grouped_matmul(a, weights, ends), by_row(A, values))
    lib.check(fp.grouped_matmul_backward_data(lib.put(DY), w, ends), by_row(DY, values.swapaxes(1, 2)))


@pytest.mark.parametrize(
    ("message", "work"),
    [
        (r"b must have the shape \[E, K, N\]", lambda: fp.grouped_matmul(A, B[0], ENDS)),
        (r"a must have the shape \[M, K\]", lambda: fp.grouped_matmul(A[0], B, ENDS)),
        (r"ends must have the dims \[3\]", lambda: fp.grouped_matmul(A, B, ENDS[:2])),
        ("the same N", lambda: fp.grouped_matmul_backward_data(A, B, ENDS)),
        ("give rows", lambda: fp.grouped_matmul_backward_data(DY, B, ENDS, INDICES)),
        ("one entry for each row", lambda: fp.grouped_matmul_backward_data(DY, B, ENDS, INDICES[:2], 4)),
    ],
)
def test_bad_calls(message, work):
    with pytest.raises(ValueError, match=message):
        work()


def test_integers_give_the_f32_that_they_are_summed_in(lib):
    a, b, dy = (lib.put(each.astype(np.int8)) for each in (A, B, DY))
    lib.check(fp.grouped_matmul(a, b, lib.put(ENDS)), by_row(A, B))
    lib.check(fp.grouped_matmul_backward_data(dy, b, lib.put(ENDS)), by_row(DY, B.swapaxes(1, 2)))


def test_messages_name_the_rule():
    with pytest.raises(ValueError, match="ends are cumulative and must not fall"):
        fp.grouped_matmul(A, B, np.int32([3, 1, 2]))
    with pytest.raises(TypeError, match="only for the weights of matmul, gated_matmul, grouped_matmul, conv"):
        fp.grouped_matmul_backward_data(DY, fp.pack_weights(fp.grouped_matmul, A, B, ENDS), ENDS)
