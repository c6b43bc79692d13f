import fuseprim as fp
import numpy as np
import pytest
from libraries import f32, integers


def drawn(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("rows", [(), (1,), (2, 70)])
def test_a_gate_and_its_gradients_are_pytorchs(lib, rows):
    torch = pytest.importorskip("torch")
    *given, dy = drawn((*rows, 24), (24, 40), (24, 40), (*rows, 40))
    a, gate, up = leaves = [torch.tensor(each, requires_grad=True) for each in given]
    expected = torch.nn.functional.silu(a @ gate) * (a @ up)
    arrays = list(map(lib.put, given))
    y, *products = fp.gated_matmul(*arrays, "swish", return_products=True)
    lib.check(y, expected.detach().numpy(), rtol=1e-4)
    gradients = fp.gated_matmul_backward(*arrays, *products, lib.put(dy))
    for ours, theirs in zip(gradients, torch.autograd.grad(expected, leaves, torch.tensor(dy)), strict=True):
        lib.check(ours, theirs.numpy(), rtol=1e-3)


def test_a_gate_takes_the_halves_of_one_matrix_with_scales_and_biases(lib):
    a, both, bias = integers(5, 32), integers(48, 32, dtype=np.int8), integers(24)
    weights = lib.permute(lib.put(both), 1, 0)
    y = fp.gated_matmul(
        lib.put(a),
        weights[:, :24],
        weights[:, 24:],
        "relu",
        up_bias=lib.put(bias),
        gate_scale=2,
        up_scale=[0.5] * 24,
    )
    lib.check(y, np.maximum(2 * a @ both[:24].T, 0) * (a @ both[24:].T / 2 + bias))


def test_a_gate_takes_packed_weights(lib):
    a, gate, up = integers(5, 32), integers(32, 48), integers(32, 48, seed=1)
    packed = [fp.pack_weights(fp.matmul, lib.put(a), lib.put(each)) for each in (gate, up)]
    lib.check(fp.gated_matmul(lib.put(a), *packed, "relu"), np.maximum(a @ gate, 0) * (a @ up))


@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_multiplies_complex_numbers(lib, interleaved):
    x, angles = drawn((2, 7, 3, 16), (7, 1, 8))
    first, second = (np.s_[..., 0::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :8], np.s_[..., 8:])
    turned, expected = (x[first] + 1j * x[second]) * np.exp(1j * angles), np.empty_like(x)
    expected[first], expected[second] = turned.real, turned.imag
    tables, y = (lib.put(np.cos(angles)), lib.put(np.sin(angles))), lib.put(x)
    lib.check(fp.rotary(y, *tables, interleaved, out=y), expected, rtol=1e-5)
    lib.check(fp.rotary_backward(y, *tables, interleaved), x, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.rotary(f32([1, 2, 3]), f32([1]), f32([1])), "even size"),
        (
            lambda: fp.rotary(f32([1, 2]), f32([1, 1]), f32([1])),
            r"cos \[2\] does not broadcast to the pairs \[1\]",
        ),
        (lambda: fp.gated_matmul(f32([1]), f32([[1, 2]]), f32([[1]])), "same dims and type"),
        (lambda: fp.gated_matmul(f32([1]), f32([[1]]), f32([[1]]), "silu"), "silu"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
