"""What becomes one call, and what must not."""

import math
import re
from pathlib import Path

import pytest
import torch
from comparison import (
    assert_same,
    check_gradients,
    check_inference,
    compiled,
    left,
    library_calls,
    operators,
    taken,
)
from torch._inductor import list_mode_options
from torch.nn import functional as F


def test_a_product_takes_its_tail_across_the_flattening(device):
    def layer(x, w, bias, gate, skip):
        return torch.clamp(2 - F.gelu(F.linear(x, w, bias)) * gate + skip, -1, 3)

    shapes = (2, 5, 8), (24, 8), (24,), (2, 1, 24), (2, 5, 24)
    check_inference(layer, *(torch.randn(shape, device=device) for shape in shapes))
    assert taken() == ["matmul: addmm gelu mul rsub add clamp"]
    assert not left()


def test_scores_take_their_scale_and_mask(device):
    def scores(q, k, hidden):
        return (q @ k.transpose(2, 3) / 4).masked_fill(hidden, -math.inf).softmax(-1)

    q, k = torch.randn(2, 2, 5, 3, 8, device=device).transpose(2, 3)
    check_inference(scores, q, k, torch.ones(5, 5, device=device).triu(1).bool())
    assert taken() == ["matmul: bmm div masked_fill", "softmax: _softmax"]


def test_a_value_is_stored_where_it_is_needed(device):
    def function(x, w, large):
        shared = (x @ w).relu()
        return shared, (shared * 2 + large).tanh()

    check_inference(function, *(torch.randn(shape, device=device) for shape in ((3, 4), (4, 5), (2, 1, 5))))
    assert len(taken()) == 2 and library_calls() == 1


def test_pytorchs_operators_split_a_graph_only_where_they_must(device):
    def function(x, y):
        first = x.exp() + y.erfc()
        beside = first.erfc()
        return (first * 2).sin(), beside, (x.cos() + beside).tanh()

    check_inference(function, *torch.randn(2, 5, device=device))
    assert library_calls() == 2


def test_casts_that_round_are_kept(device):
    x = torch.randn(64, device=device)
    check_inference(lambda x: ((x * 3).bfloat16().float() + 1, x.half().double()), x, tolerance=0)


def test_a_cast_rounds_before_the_next_step(device):
    def function(x, y, counts):
        return (
            x.half().floor(),
            (x * 1).to(torch.bfloat16).floor(),
            x.bfloat16() - y.bfloat16(),
            x.half().bfloat16() + y.neg().bfloat16(),
            x.double().exp().float() - 2,
            counts.half() - 2048,
            counts.float().half() - 2048,
        )

    x, counts = torch.tensor([0.9999], device=device), torch.tensor([2049], device=device)
    results = check_inference(function, x, x.clone(), counts, tolerance=0)(x, x.clone(), counts)
    assert [float(each) for each in results[:4] + results[5:]] == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_steps_are_not_contracted(device, dtype):
    x = (1e12 * (1 + torch.rand(1000, device=device))).to(dtype)
    result = compiled(lambda x, s: ((x * s - x * s).exp(), (x * 0.18 - x * 0.18).exp()))(
        x, x.new_tensor(0.18)
    )
    assert_same(result, [torch.ones_like(x)] * 2, tolerance=0)
    assert not left()


def test_equal_16_bit_sides_cancel(device):
    def function(x, y, stored):
        return (
            x * 0.18 - stored,
            x * 0.18 + -(y * 0.18),
            torch.add(x * 0.18, y * 0.18, alpha=-1),
            torch.rsub(x * 0.18, y * 0.18),
            (x * 0.18).float() - (y * 0.18).float(),
            ((x * 0.18) / (y * 0.18)).log(),
            torch.maximum(x * 0.18, stored) - stored,
            torch.where(x * 0.18 == stored, x * 0.18, 1) - stored,
        )

    x = torch.randn(256, device=device).bfloat16()
    check_inference(function, x, x.clone(), x * 0.18, tolerance=0)
    assert not any(each.any() for each in function(x, x, x * 0.18))


def test_steps_are_not_merged(device):
    def function(x, y, one):
        return (
            x * 1e30 * 1e30 * 1e-30,
            x + 1e8 - 1e8,
            x * 0.1 * 0.3 + y,
            x * y + 0.7 - y / x,
            torch.addmm(y, x, one, alpha=2.0**100, beta=0) * 2.0**100 * 2.0**-100,
            (x @ one) * 0.1 + y,
        )

    x, y = torch.randn(2, 64, 64, device=device)
    check_inference(function, x, y, torch.eye(64, device=device), tolerance=0)


def gelu_by_erf(x):
    return x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0)))


def gelu_by_tanh(x):
    return 0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))


def gelu_factored(x):
    return x * (0.5 + 0.5 * (x * 0.7978845608 * (1 + 0.044715 * x * x)).tanh())


def rms_norm_by_rsqrt(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def rms_norm_by_sqrt(x):
    return x / (1e-6 + torch.mean(x * x, dim=(-2, -1), keepdim=True)).sqrt()


def test_formulas_are_recognized_in_both_passes(device):
    def function(x):
        return rms_norm_by_sqrt(rms_norm_by_rsqrt(gelu_factored(gelu_by_tanh(gelu_by_erf(x)))))

    check_gradients(function, torch.randn(2, 3, 16, device=device))
    assert operators("forward") == ["gelu"] * 3 + ["normalization"] * 2
    assert sorted(set(operators("backward")) - {"gelu"}) == ["gelu_backward", "normalization_backward"]


def test_formulas_are_recognized_where_autocast_widens_a_power(device):
    def function(x):
        with torch.autocast(device, torch.bfloat16):
            return gelu_by_tanh(x * 2) + rms_norm_by_rsqrt(x * 3)

    def widened_power(x, exponent):
        with torch.autocast("cpu", enabled=False):
            return x.float().pow(exponent)

    x = torch.randn(4, 32, device=device).bfloat16()
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("pow.Tensor_Scalar", widened_power, "AutocastCPU")  # as CUDA's is
        check_gradients(function, x, tolerance=2**-6)
        y = compiled(function)(x.requires_grad_())
    assert {"gelu", "normalization"} <= set(operators("forward")) and "pow" not in operators()
    assert y.dtype == torch.float32
    assert [each.dtype for each in y.grad_fn.saved_tensors if each.ndim == 2] == [torch.bfloat16] * 2


def test_rms_norm_takes_its_casts(device):
    x, weight = (torch.randn(shape, device=device).bfloat16() for shape in ((4, 32), (32,)))
    check_inference(lambda x, w: w * rms_norm_by_rsqrt(x.float()).to(x.dtype), x, weight, tolerance=2**-7)
    assert taken() == ["rms_norm: normalization _to_copy mul"]


def test_lookalikes_are_not_recognized(device):
    def function(x):
        changed = x.clone()
        gate = 1.0 + torch.erf(changed / math.sqrt(2.0))
        changed += 1
        return (
            0.5 * changed * gate,
            0.5 * x * (1.0 + torch.erf(x * 0.7)),
            (x * 2.0**30 + x - x * 2.0**30) * x.sigmoid(),
            x * 2.0**100 * 2.0**100 * 2.0**-100 * 2.0**-100 * x.sigmoid(),
            x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1e-6),
            x * torch.rsqrt((x + 1).pow(2).mean(-1, keepdim=True) + 1e-6),
        )

    check_inference(function, torch.randn(6, 6, device=device))
    assert not [call for call in taken() if re.search("gelu|silu|norm", call)]


def test_relu_stops_an_infinite_gradient(device):
    x = torch.tensor([-1.0, 0.0, 4.0], device=device, requires_grad=True)
    compiled(lambda x: x.relu().sqrt().sum())(x).backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_copies_stay_copies(device):
    x = torch.randn(4, 3, device=device)
    expected = x.clone()

    def function(x):
        old, product = x.clone(), x @ x.T
        x.add_(1)
        return old, product, product.clone()

    old, product, copy = compiled(function)(x)
    assert_same((old, x, copy), (expected, expected + 1, expected @ expected.T))
    assert product.data_ptr() != copy.data_ptr()


def test_the_rest_is_left_with_its_reason(device):
    def function(x, counts):
        return x.erfc().exp(), counts.short() * 3, F.avg_pool2d(x[None, None], 2, divisor_override=3)

    check_inference(function, torch.randn(4, 4, device=device), torch.arange(3, device=device))
    assert taken() == ["elementwise: exp"]
    assert left() == {
        "aten.erfc": "the backend has no rule for it",
        "aten._to_copy": "a tensor is torch.int16",
        "aten.mul": "a tensor is torch.int16",
        "aten.avg_pool2d": "it overrides the divisor",
    }


@pytest.mark.parametrize("mode", list_mode_options())
def test_every_mode_runs(device, mode):
    check_inference(lambda x: (x @ x).relu(), torch.randn(4, 4, device=device), mode=mode)
    assert taken() == ["matmul: mm relu"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "fastest"}, "no mode 'fastest'"),
        ({"options": {"pack": True}}, "no option 'pack'"),
        ({"options": {"nan": "drop"}}, "nan must be one of"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(Exception, match=message):
        compiled(torch.relu, **settings)(torch.ones(1))


def test_the_manual_runs(capsys):
    page = (Path(__file__).parents[3] / "docs/guide/pytorch.md").read_text()
    code, printed = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == printed
