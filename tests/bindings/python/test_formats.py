"""The formats' layouts, restated in NumPy. `slow/test_checkpoints.py` holds them to their own packages."""

import re

import fuseprim as fp
import ml_dtypes
import numpy as np
import pytest
from libraries import f32, integers
from nibbles import VALUES, codes, packed, spread

K, N, SIZE = 80, 16, 32
X = integers(3, K)
EVEN = np.arange(K, dtype=np.int32) // SIZE
SHUFFLED = np.random.default_rng(0).permutation(EVEN)


def as_bytes(values, bits):
    return np.ascontiguousarray(packed(values) if bits == 4 else values)


def words(values, bits):
    """Along the last axis."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % (32 // bits))]
    return as_bytes(np.pad(values, padding), bits).view(np.int32)


class Layer:
    """As [..., K, N]."""

    def __init__(self, *stack, bits=4, seed=0):
        self.bits = bits
        self.q, self.zeros = (codes(*stack, rows, N, below=1 << bits, seed=seed) for rows in (K, 3))
        self.zeros[..., 0, :2] = 0, (1 << bits) - 1
        self.scales = np.float16(codes(*stack, 3, N, seed=seed + 1) / 4)

    def values(self, g_idx=EVEN, zeros=None):
        each = np.broadcast_to(g_idx[..., None], self.q.shape)
        zeros = np.take_along_axis(self.zeros, each, -2) if zeros is None else zeros
        return (f32(self.q) - zeros) * np.take_along_axis(self.scales, each, -2)

    def gptq(self, version=2):
        stored = self.zeros - np.uint8(version == 1)
        return words(self.q.mT, self.bits).mT, words(stored, self.bits), self.scales


def check(lib, w, values):
    lib.check(fp.reorder(w), values)
    if values.ndim == 2:
        lib.check(fp.matmul(lib.put(X[:, : len(values)]), w), X[:, : len(values)] @ values)
        lib.check(fp.gather(w.T, lib.put([3, -1])), values.T[[3, -1]])
    else:
        result = fp.grouped_matmul(lib.put(X), w, lib.put(np.int32([1, 3])))
        lib.check(result, np.concatenate([X[:1] @ values[0], X[1:] @ values[1]]))


def address(array):
    host = isinstance(array, np.ndarray)
    return array.ctypes.data if host else array.data_ptr() if hasattr(array, "data_ptr") else array.data.ptr


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("version", [1, 2])
def test_gptq(lib, stack, bits, version):
    layer = Layer(*stack, bits=bits)
    w = fp.formats.from_gptq(*map(lib.put, layer.gptq(version)), bits=bits, version=version)
    check(lib, w, layer.values())


@pytest.mark.parametrize(
    ("stack", "g_idx", "is_sorted"),
    [
        ((), EVEN, False),
        ((), SHUFFLED, True),
        ((), np.int32(codes(K, below=3)), False),
        ((2,), np.stack([SHUFFLED, SHUFFLED]), True),
        ((2,), np.stack([SHUFFLED, EVEN]), False),
    ],
)
def test_g_idx(lib, stack, g_idx, is_sorted):
    layer = Layer(*stack)
    w = fp.formats.from_gptq(*map(lib.put, (*layer.gptq(), g_idx)), version=2)
    assert (w.permutation is not None) == is_sorted
    check(lib, w, layer.values(g_idx))


@pytest.mark.parametrize("of_up", [SHUFFLED, SHUFFLED[::-1], EVEN])
def test_a_gate_with_g_idx(lib, of_up):
    layers = (Layer(), SHUFFLED), (Layer(seed=2), of_up)
    gate, up = (
        fp.formats.from_gptq(*map(lib.put, (*each.gptq(), g_idx)), version=2) for each, g_idx in layers
    )
    assert (gate.permutation is up.permutation) == (of_up is SHUFFLED)
    g, u = (X @ each.values(g_idx) for each, g_idx in layers)
    lib.check(fp.gated_matmul(lib.put(X), gate, up, "relu"), np.maximum(g, 0) * u, rtol=1e-6)


def test_g_idx_with_packing_and_with_quantized_activations(lib):
    layer, scales = Layer(), f32(codes(3, 5))
    w = fp.formats.from_gptq(*map(lib.put, (*layer.gptq(), SHUFFLED)), version=2)
    x, values = lib.put(X), layer.values(SHUFFLED)
    lib.check(
        fp.matmul(x, fp.pack_weights(fp.matmul, x, w), src_scale=[1, 2, 4]), f32([[1], [2], [4]]) * X @ values
    )
    lib.check(
        fp.matmul(x, w, src_scale=lib.put(scales), src_groups=16), X * spread(scales, [16], X.shape) @ values
    )


@pytest.mark.parametrize("stack", [(), (2,)])
def test_awq(lib, stack):
    layer = Layer(*stack)
    columns = (np.arange(0, N, 8)[:, None] + [0, 2, 4, 6, 1, 3, 5, 7]).ravel()
    arrays = words(layer.q[..., columns], 4), words(layer.zeros[..., columns], 4), layer.scales
    check(lib, fp.formats.from_awq(*map(lib.put, arrays)), layer.values())


@pytest.mark.parametrize("stack", [(), (2,)])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed", "plain"])
def test_compressed_tensors(lib, stack, bits, zero_points):
    layer, middle = Layer(*stack, bits=bits), 1 << bits - 1
    stored, scales = lib.put(words(layer.q.mT, bits)), lib.put(layer.scales.mT)
    forms = {
        "packed": words(layer.zeros, bits).mT,
        "plain": (layer.zeros.mT - np.int16(middle)).astype(np.int8),
    }
    zeros = zero_points and lib.put(forms[zero_points])
    w = fp.formats.from_compressed_tensors(stored, scales, np.array([N, K]), zeros, bits=bits)
    check(lib, w, layer.values(zeros=None if zero_points else middle))
    assert address(getattr(w.data, "bytes", w.data)) == address(stored) and address(w.scales) == address(
        scales
    )


@pytest.mark.parametrize("scales", [f32([2]), f32(codes(N, 1))])
def test_compressed_tensors_with_an_odd_k_and_no_groups(lib, scales):
    q = codes(N, 77)
    w = fp.formats.from_compressed_tensors(lib.put(words(q, 4)), lib.put(scales), (N, 77))
    check(lib, w, ((f32(q) - 8) * scales).T)


def test_compressed_tensors_of_floats(lib):
    if lib.missing_types:
        pytest.skip("not every CuPy has these types of scales")
    q, exponents, scales = codes(N, K), codes(N, 3, below=4), codes(N, 5, seed=1)
    stored, values = lib.put(packed(q)), f32(VALUES["f4_e2m1"][q])
    mx = fp.formats.from_compressed_tensors(stored, lib.put(exponents + 127))
    check(lib, mx, (values * spread(1 << exponents, [32], q.shape)).T)
    parameters = {"weight_scale": scales.astype(ml_dtypes.float8_e4m3fn), "weight_global_scale": f32([4])}
    nv = fp.formats.from_compressed_tensors(
        stored, **{name: lib.put(each) for name, each in parameters.items()}
    )
    check(lib, nv, (values * spread(scales, [16], q.shape) / 4).T)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
def test_matmul_nbits(lib, bits, zero_points):
    layer = Layer(bits=bits)
    b = lib.put(as_bytes(np.pad(layer.q.T, [(0, 0), (0, 3 * SIZE - K)]), bits).reshape(N, 3, -1))
    forms = {"packed": as_bytes(layer.zeros.T, bits).ravel(), "float": np.float16(layer.zeros.T)}
    zeros = zero_points and lib.put(forms[zero_points])
    w = fp.formats.from_matmul_nbits(b, lib.put(layer.scales.T.ravel()), zeros, k=K, bits=bits)
    check(lib, w, layer.values(zeros=None if zero_points else 1 << bits - 1))
    assert address(getattr(w.data, "bytes", w.data)) == address(b)


def gguf_blocks(name):
    """Those of weights [N, 256], and their values."""
    count = N if name.endswith("K") else 8 * N
    d, m = (np.float16(integers(count, 1, seed=seed) / 2) for seed in (1, 2))
    # Powers of two, so that a minimum over a step is exact.
    d[abs(d) == 1.5] = 0
    q = codes(count, 256 * N // count, below={"Q8_0": 256, "Q6_K": 64}.get(name, 16))

    def halves(values, run):
        return packed(values.reshape(count, -1, 2, run).swapaxes(2, 3)).reshape(count, -1)

    if name == "Q4_0":
        fields, values = [d, halves(q, 16)], f32(d) * (f32(q) - 8)
    elif name == "Q4_1":
        fields, values = [d, m, halves(q, 16)], f32(d) * q + m
    elif name == "Q8_0":
        fields, values = [d, q], f32(d) * q.view(np.int8)
    elif name == "MXFP4":
        exponents = codes(count, 1, below=4)
        fields, values = [exponents + 127, halves(q, 16)], VALUES["f4_e2m1"][q] * (1 << exponents)
    elif name == "Q4_K":
        steps, lows = np.uint8([0, 1, 2, 4, 8, 16, 32])[codes(count, 8, below=7)], codes(count, 8, below=64)
        first = [each[:, :4] | each[:, 4:] >> 4 << 6 for each in (steps, lows)]
        fields = [d, m, *first, steps[:, 4:] & 15 | lows[:, 4:] << 4, halves(q, 32)]
        values = f32(d) * steps.repeat(32, 1) * q - f32(m) * lows.repeat(32, 1)
    else:
        steps = integers(count, 16, dtype=np.int8)
        high = ((q >> 4).reshape(count, 2, 4, 32) << np.uint8([[0], [2], [4], [6]])).sum(2, np.uint8)
        fields, values = (
            [halves(q, 64), high.reshape(count, 64), steps, d],
            f32(d) * steps.repeat(16, 1) * (f32(q) - 32),
        )
    return np.hstack([each.view(np.uint8) for each in fields]).reshape(N, -1), f32(values).reshape(N, 256)


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q8_0", "Q4_K", "Q6_K", "MXFP4"])
def test_gguf(lib, name):
    if name == "MXFP4" and lib.missing_types:
        pytest.skip("not every CuPy has e8m0")
    (raw, values), x = gguf_blocks(name), integers(2, 256)
    w = fp.formats.from_gguf(lib.put(raw), name, (N, 256))
    lib.check(fp.reorder(w), values.T)
    lib.check(fp.matmul(lib.put(x), w), x @ values.T)
    with fp.preparing():
        experts = fp.formats.from_gguf(lib.put(raw.ravel()), name, (2, N // 2, 256))
    lib.check(fp.reorder(experts), values.reshape(2, -1, 256).mT)


QWEIGHT, QZEROS, SCALES = Layer().gptq()
BLOCKS = np.zeros((N, 3, 16), np.uint8)
BROKEN_RULES = {
    "from_gptq: in GPTQ, qweight is int32, got float16": lambda: fp.formats.from_gptq(SCALES, QZEROS, SCALES),
    "qweight is a NumPy, PyTorch or CuPy array, got list": lambda: fp.formats.from_gptq([1], QZEROS, SCALES),
    "qweight has the shape [K / 8, N]": lambda: fp.formats.from_gptq(QWEIGHT[0], QZEROS, SCALES),
    "scales has the shape [groups, N], here [16, 16]": lambda: fp.formats.from_gptq(
        QWEIGHT, QZEROS, SCALES.T
    ),
    "qzeros has the shape [groups, N / 4] with 8 bits": lambda: fp.formats.from_gptq(
        QWEIGHT, QZEROS, SCALES, bits=8
    ),
    "bits is one of 4, 8, got 3": lambda: fp.formats.from_gptq(QWEIGHT, QZEROS, SCALES, bits=3),
    "got 3 with K 80 and group_size 16": lambda: fp.formats.from_gptq(QWEIGHT, QZEROS, SCALES, group_size=16),
    "2 groups with K 80 do not tell group_size": lambda: fp.formats.from_gptq(
        QWEIGHT, QZEROS[:2], SCALES[:2]
    ),
    "g_idx names one of the 3 groups": lambda: fp.formats.from_gptq(QWEIGHT, QZEROS, SCALES, EVEN + 1),
    "g_idx has the shape [K]": lambda: fp.formats.from_gptq(QWEIGHT, QZEROS, SCALES, EVEN[1:]),
    "in AWQ, scales has the shape [groups, N] beside": lambda: fp.formats.from_awq(QWEIGHT, QZEROS, SCALES),
    "weight_packed has the shape [N, K / 8] with 4 bits, here [16, 5]": lambda: (
        fp.formats.from_compressed_tensors(QWEIGHT.T, SCALES.T, (N, 40))
    ),
    "weight_scale has the shape [N, groups]": lambda: fp.formats.from_compressed_tensors(QWEIGHT.T, SCALES),
    "[N, K / 32] for MXFP4": lambda: fp.formats.from_compressed_tensors(BLOCKS[:, 0], BLOCKS[:, 0]),
    "got 3 of 32 with k 64": lambda: fp.formats.from_matmul_nbits(BLOCKS, SCALES.T, k=64),
    "zero_points has the shape [N, ceil(blocks * bits / 8)]": lambda: fp.formats.from_matmul_nbits(
        BLOCKS, SCALES.T, BLOCKS[:, :, 0]
    ),
    "tensor_type is one of Q4_0,": lambda: fp.formats.from_gguf(BLOCKS, "Q2_K", (N, 256)),
    "K a multiple of 256": lambda: fp.formats.from_gguf(BLOCKS, "Q4_K", (N, 32)),
    "18 bytes for each block of 32 in Q4_0": lambda: fp.formats.from_gguf(BLOCKS, "Q4_0", (N, 32)),
}


@pytest.mark.parametrize("message", BROKEN_RULES)
def test_an_error_names_the_rule(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        BROKEN_RULES[message]()
