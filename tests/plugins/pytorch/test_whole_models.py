"""What language models are made of besides products: indices, masks, dropout, rotations and losses."""

import math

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
from fuseprim_torch import _partition, _schedule
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def test_integers_wrap_and_truncate(device):
    def function(x, small, real):
        return (
            x * 2**40 + 1,
            small * 3,
            -small.to(torch.uint8),
            ~small,
            x.to(torch.int8),
            (x.int() << 28) >> 2,
            (real * 100).long(),
            (x // 7, x % -5, torch.div(x, -4, rounding_mode="trunc")),
            (x > 2.5, real.bfloat16() == 0.1, (x < 0) + (x > 100), x.clamp(-3, 50)),
            (small.cumsum(0, dtype=torch.int8), (x > 0).sum(), x / 4),
        )

    x = torch.tensor([-300, -9, 0, 2, 3, 127, 2**24 + 1], device=device)
    real = torch.tensor([-1.999, -0.004, 0.1, 0.996], device=device)
    check_inference(function, x, x.to(torch.int8), real, tolerance=0)
    assert not left()


def test_advanced_indexing(device):
    def function(x, rows, columns):
        written = x * 2
        written[:, rows[:2], columns[0, :2]] = x[:, 0, :2]
        written[x > 1] = 7
        return x[rows, :, columns], x[:, rows, columns], x[rows], written

    rows, columns = (
        torch.tensor([0, -1, 2], device=device),
        torch.tensor([[4, -5, 1], [0, 0, 3]], device=device),
    )
    check_inference(function, torch.randn(3, 4, 5, device=device), rows, columns, tolerance=0)
    assert set(left()) <= {"aten.lift_fresh_copy"}  # the 7, which is on the host


def test_gradients_of_views(device):
    check_gradients(
        lambda x: x[1, 2:] * x[:, 1::2][-1].sum() + x[-2:, :3].sum(0), torch.randn(3, 5, device=device)
    )
    assert not left()


BAD_INDICES = {
    "negative token": lambda x, at: F.embedding(at - 2, x),
    "one axis of two": lambda x, at: x[at * 0, at + 3],
    "label": lambda x, at: F.cross_entropy(x[:2], at + 3),
    "write": lambda x, at: x.index_copy_(0, at + 3, x[:2] * 2),
}


@pytest.mark.parametrize("name", BAD_INDICES)
def test_a_bad_index_is_eagers_error(name):
    for run in (BAD_INDICES[name], compiled(BAD_INDICES[name])):
        with pytest.raises(IndexError):
            run(torch.randn(4, 4), torch.tensor([0, 1]))


@torch.library.custom_op("fuseprim_tests::mislaid", mutates_args=())
def mislaid(x: torch.Tensor, kind: str) -> torch.Tensor:
    return x.T.contiguous().T if kind == "order" else x.repeat(1, 2)[:, ::2] if kind == "gaps" else x.double()


mislaid.register_fake(lambda x, kind: torch.empty_like(x))


@pytest.mark.parametrize("kind", ["order", "gaps", "type"])
def test_pytorchs_results_may_differ_from_their_fakes(device, kind, falls_back):
    x = torch.randn(3, 5, device=device)
    assert_same(compiled(lambda x: mislaid(x, kind).exp().float())(x), mislaid(x, kind).exp().float())
    assert bool(taken()) == (kind != "type")


def halves(x, angles):
    doubled = torch.cat((angles, angles), -1)
    low, high = x.chunk(2, -1)
    return x * doubled.cos()[None] + torch.cat((-high, low), dim=-1) * doubled.sin()[None]


def interleaved(x, angles):
    cos, sin = (each.repeat_interleave(2, -1) for each in (angles.cos(), angles.sin()))
    return torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin + cos * x


def joined(x, angles):
    cos, sin, low, high = angles.cos(), angles.sin(), x[..., :4], x[..., 4:]
    return torch.cat([low * cos - high * sin, low * sin + high * cos], 3)


def in_pairs(x, angles):
    table, pairs = torch.stack((angles.cos(), angles.sin()), -1), x.contiguous().reshape(2, 3, 5, -1, 2)
    return torch.stack(
        [
            pairs[..., 0] * table[..., 0] - pairs[..., 1] * table[..., 1],
            pairs[..., 1] * table[..., 0] + pairs[..., 0] * table[..., 1],
        ],
        -1,
    ).flatten(3)


@pytest.mark.parametrize("rotate", [halves, interleaved, joined, in_pairs])
def test_rotations_are_recognized(device, rotate):
    angles = torch.randn(5, 4, device=device)
    check_gradients(lambda x: rotate(x.transpose(1, 2), angles), torch.randn(2, 5, 3, 8, device=device))
    assert operators().count("rotary") == 2 and not left()


def test_other_mixtures_of_halves_are_no_rotations(device):
    def function(x, angles):
        doubled, low, high = torch.cat((angles, angles), -1), x[:, :4], x[:, 4:]
        changed, turned = doubled.cos(), torch.cat((-high, low), -1)
        changed[:, 0] = 3
        cos, sin = angles.cos(), angles.sin()
        return (
            x * changed + turned * doubled,
            x * x.exp() + torch.cat((-high, low), -1) * doubled,
            x * doubled + torch.cat((-low, high), -1) * doubled,
            x * doubled + torch.cat((-high, x[:, 1:5]), -1) * doubled,
            torch.cat((low * cos - high * sin, high * sin + low * cos), -1),
        )

    check_inference(function, torch.randn(5, 8, device=device), torch.randn(5, 4, device=device))
    assert "rotary" not in operators()


@pytest.mark.parametrize("heads", [1, 2])
def test_repeated_heads_are_grouped(device, heads):
    def function(q, k, v, bias):
        repeated = k[:, :, None].expand(-1, -1, 4 // heads, -1, -1).flatten(1, 2)
        return F.scaled_dot_product_attention(q, repeated, v.repeat_interleave(4 // heads, 1), bias)

    shapes = (2, 4, 5, 8), (2, heads, 7, 8), (2, heads, 7, 8), (5, 7)
    check_gradients(function, *(torch.randn(shape, device=device) for shape in shapes))
    assert taken("forward") == ["attention: attention"] and "sum" not in operators()


def with_two_biases(q, k, v, bias):
    scores = (q * 0.3) @ k.mT + bias
    scores = (scores.view(2, 2, 3, 5, 5) + bias[:2, None, :, :] * 2).view(4, 3, 5, 5)
    return F.dropout(scores.softmax(-1), 0.5, False) @ v


def with_a_causal_mask(q, k, v, bias):
    scores = torch.matmul(q, k.transpose(2, 3)) / math.sqrt(8)
    hidden = torch.ones(5, 5, dtype=torch.bool, device=q.device).triu(1)
    return (
        torch.matmul(
            F.softmax(scores.masked_fill(hidden, -math.inf), dim=-1, dtype=torch.float32).to(q.dtype), v
        )
        + bias.sum()
    )


@pytest.mark.parametrize("attend", [with_two_biases, with_a_causal_mask])
def test_spelled_out_attention_is_recognized(device, attend):
    check_gradients(attend, *torch.randn(3, 4, 3, 5, 8, device=device), torch.randn(3, 5, 5, device=device))
    assert {"attention", "attention_backward"} <= set(operators()) and "_softmax" not in operators()


def test_other_uses_of_scores_are_no_attention(device):
    def function(q, bias):
        weights = (q @ q.mT).softmax(-1)
        return weights, weights @ q, ((q @ q.mT + bias) * 2).softmax(-1) @ q, (q @ q.mT).softmax(-2) @ q

    check_inference(function, torch.randn(2, 3, 5, 8, device=device), torch.randn(5, 5, device=device))
    assert "attention" not in operators()


def dropping(x):
    y = F.dropout(x, 0.25) + F.dropout(x, 0.25) * 2
    ones = torch.ones_like(x)
    return F.scaled_dot_product_attention(ones, ones, y, dropout_p=0.5)


def test_dropout_follows_the_seed(device):
    fast, x = (
        compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25))),
        torch.ones(100, 100, device=device),
    )
    draws = []
    for seed in (1, None, 1):
        if seed:
            torch.manual_seed(seed)
        draws.append(fast(x))
    assert_same(draws[0], draws[2], 0)
    masks = [*draws[0], *draws[1]]
    for index, mask in enumerate(masks):
        assert_same(mask.unique(), x.new_tensor([0, 4 / 3]))
        # The shares of equal choices are 7 standard deviations from these bounds.
        assert 0.72 < mask.bool().float().mean() < 0.78
        assert 0.59 < (mask == masks[index - 1]).float().mean() < 0.66
    assert list(left()) == ["aten.randint"]


@pytest.mark.parametrize("where", ["nowhere", "inside", "outside", "reentrant"])
def test_dropouts_gradient_has_the_same_masks(device, where):
    run = {
        "nowhere": compiled(dropping),
        "inside": compiled(lambda x: checkpoint(dropping, x, use_reentrant=False)),
        "outside": lambda x: checkpoint(compiled(dropping), x, use_reentrant=False),
        "reentrant": lambda x: checkpoint(compiled(dropping), x, use_reentrant=True),
    }[where]
    x, gradient = torch.rand(2, 2, 3, 16, 8, device=device).unbind()
    y = run(x.requires_grad_())
    y.backward(gradient)
    # The function is linear, so the gradient is its transpose.
    assert_same((x.grad * x).sum(), (y * gradient).sum())
    assert "dropout" in operators("backward") and list(left()) == ["aten.randint"]


def test_pytorch_knows_dropouts_masks_for_a_tangent(device):
    x, gradient = torch.rand(2, 2, 3, 16, 8, device=device).unbind()
    y = compiled(dropping)(x.requires_grad_())
    expected = torch.autograd.grad(y, x, gradient, retain_graph=True)
    with forward_ad.dual_level():
        assert_same(torch.autograd.grad(y, x, gradient), expected)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_cross_entropy_keeps_only_the_narrow_logits(device, reduction):
    def function(logits):
        wide = logits.float().view(-1, 50)
        return F.cross_entropy(wide, labels, weights, reduction=reduction, label_smoothing=0.1)

    labels, weights = torch.tensor([3, -100, 49, 0, 7, 7], device=device), torch.rand(50, device=device)
    logits = torch.randn(2, 3, 50, device=device).bfloat16()
    check_gradients(function, logits, tolerance=2**-7)
    result = compiled(function)(logits.requires_grad_())
    saved = result.grad_fn.saved_tensors
    assert [each.data_ptr() for each in saved if each.numel() >= 300] == [logits.data_ptr()]


def test_ignoring_every_row_gives_no_gradient(device):
    labels = torch.full((3,), -100, device=device)
    check_gradients(lambda x: F.cross_entropy(x, labels), torch.randn(3, 5, device=device))


def test_cheap_values_are_recomputed(device):
    def function(x):
        wide = (x * 2).float()
        normalized = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
        y = weight * normalized.to(x.dtype)
        return F.dropout(F.silu(y @ gate) * (y @ up), 0.1) @ gate.T

    weight, gate, up = (
        torch.randn(shape, device=device).bfloat16().requires_grad_() for shape in (16, (16, 48), (16, 48))
    )
    x = torch.randn(10, 16, device=device).bfloat16().requires_grad_()
    result = compiled(function)(x)
    saved = result.grad_fn.saved_tensors
    # The norm's input and result; both products, and the last product's input.
    rows = sorted(each.nbytes // 10 for each in saved if each.ndim == 2 and len(each) == 10)
    assert rows == [32, 32, 96, 96, 96]


def test_an_input_may_change_where_eager_saved_only_what_came_of_it(device):
    def function(x):
        return (x + 1).sin() + F.layer_norm(x.float(), (8,)).exp()

    x, gradients = torch.randn(8, device=device).half().requires_grad_(), []
    for run in (compiled(function), function):
        given = x * 1
        y = run(given)
        given.zero_()
        gradients.append(torch.autograd.grad(y.sum(), x))
    assert_same(*gradients, tolerance=2**-8)


def test_a_backward_graph_is_cut_to_free_what_it_has_read(device, monkeypatch):
    monkeypatch.setattr(_schedule, "_LEAST_BYTES_OF_A_REGION", 0)
    monkeypatch.setattr(_partition, "_LARGE_WEIGHTS", 0)
    layers = [each for _ in range(3) for each in (nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8))]
    check_gradients(nn.Sequential(*layers).to(device), torch.randn(2, 3, 8, device=device))
    assert library_calls() > 3


@pytest.mark.parametrize("normalizes_first", [False, True])
def test_the_fast_path_of_a_transformer(device, normalizes_first):
    layer = (
        nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=normalizes_first).to(device).eval()
    )
    padding = torch.arange(5, device=device) >= torch.tensor([[5], [3], [4]], device=device)

    def function(x):
        y = layer(x, src_key_padding_mask=padding)
        weights = layer.self_attn.parameters()
        return y, torch._native_multi_head_attention(x, x, x, 16, 2, *weights, padding, mask_type=1), layer(y)

    check_inference(function, torch.randn(3, 5, 16, device=device))
    assert operators().count("attention") == 2 and not left()


@pytest.mark.parametrize("dynamic", [False, True])
def test_interpolation(device, dynamic):
    def function(x):
        y = F.interpolate(x, scale_factor=2) + F.interpolate(
            x, [2 * each for each in x.shape[2:]], mode="bilinear"
        )
        return F.interpolate(y, (7, 9), mode="bilinear", align_corners=True)

    x = torch.randn(2, 5, 6, 3, device=device).permute(0, 3, 1, 2)
    check_gradients(function, x, dynamic=dynamic)
    assert operators().count("resample") == 6 and not left()


def test_nearest_neighbours_are_pytorchs_own_at_any_ratio(device):
    x = torch.randn(1, 2, 14, device=device)
    check_inference(
        lambda x: (F.interpolate(x, 46), F.interpolate(x, 41, mode="nearest-exact")), x, tolerance=0
    )
    assert not left()


def test_a_mixture_of_experts(device):
    def function(x, router, experts):
        weights, chosen = (x @ router).float().softmax(-1).topk(2)
        chosen, order = chosen.flatten().sort(stable=True)
        ends = torch.histc(chosen.float(), 4, 0, 3).cumsum(0, dtype=torch.int32)
        y = torch._grouped_mm(x[order // 2], experts.mT, ends) * weights.flatten()[order, None]
        return torch.zeros(8, 24, device=x.device).index_add(0, order // 2, y)

    x, experts = (torch.randn(shape, device=device).bfloat16() for shape in ((8, 16), (4, 24, 16)))
    x[:, :4] = torch.stack([torch.randperm(4) for _ in range(8)])  # no ties
    check_gradients(function, x, torch.eye(16, 4, device=device).bfloat16(), experts, tolerance=2**-6)
    assert not left()


@pytest.mark.parametrize(("columns", "frozen"), [(144, False), (64, True)])
def test_products_of_4_bit_weights(device, columns, frozen):
    class Layer(nn.Module):
        def forward(self, x):
            product = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
            return product(x, self.packed, 32, self.scales)

    layer, q = Layer(), torch.randint(16, (columns, 128), dtype=torch.int32, device=device)
    if device == "cuda":
        packed = torch._convert_weight_to_int4pack((q[:, ::2] << 4 | q[:, 1::2]).to(torch.uint8), 4)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(q, 1)
    layer.register_buffer("packed", packed)
    layer.register_buffer("scales", torch.randn(4, columns, 2, device=device).bfloat16())
    layer.scales[1, :, 0] = 0
    x = torch.randn(3 if frozen else 40, 128, device=device).bfloat16()
    check_inference(layer, x, tolerance=2**-6, options={"pack_weights": frozen})
    assert not left()


def test_products_of_8_bit_tensors(device):
    def function(x, w, of_rows, of_columns):
        a, b = ((each * 4).clamp(-448, 448).to(torch.float8_e4m3fn) for each in (x, w))
        whole = [(each * 20).to(torch.int8) for each in (x, w)]
        return (
            torch._scaled_mm(a, b.T, of_rows[0, 0], of_columns[0, 0], out_dtype=torch.bfloat16),
            torch._scaled_mm(a, b.T, of_rows, of_columns, out_dtype=torch.bfloat16),
            torch._int_mm(whole[0], whole[1].T),
            torch._weight_int8pack_mm(x, whole[1], of_columns[0]),
        )

    shapes = (32, 64), (48, 64), (32, 1), (1, 48)
    results = [torch.randn(shape, device=device) for shape in shapes]
    check_inference(function, *results, tolerance=2**-7)
    assert not left()
