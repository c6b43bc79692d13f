"""A compiled function runs, refuses, lays out and draws what eager does, under the settings of each call."""

import copy
import math

import fuseprim as fp
import pytest
import torch
from comparison import (
    assert_same,
    assert_same_strides,
    check_gradients,
    check_inference,
    compiled,
    fallbacks,
    left,
    library_calls,
    operators,
    taken,
)
from fuseprim_torch import _runtime, _schedule
from torch import nn
from torch._dynamo.exc import TorchRuntimeError
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


@pytest.mark.parametrize("momentum", [1.0, 1 - 2**-10, 0.5, 0.1, 0.0])
def test_running_statistics_do_not_cancel(device, momentum):
    x = torch.tensor([[1e-4, 1, 1e4], [-1e-4, 2, -3e4]])
    eager = nn.BatchNorm1d(3, momentum=momentum)
    eager.running_var[1] = math.inf if momentum < 1 else 1
    norm = copy.deepcopy(eager).to(device)
    compiled(norm)(x.to(device))
    eager(x)
    torch.testing.assert_close(norm.cpu().state_dict(), eager.state_dict(), rtol=1e-6, atol=0)
    assert momentum < 1 or norm.running_var[0].item() == pytest.approx(2e-8, rel=1e-6)


@pytest.mark.parametrize("training", [False, True])
def test_a_batch_norm_of_a_transposed_tensor_can_be_viewed(device, training):
    norm, x = (
        nn.BatchNorm1d(2).to(device).train(training),
        torch.randn(2, 3, 2, device=device).transpose(1, 2),
    )
    check_gradients(norm, x)
    y = check_inference(norm, x)(x)
    assert x.is_cuda or y.view(-1).shape == (12,)


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_real_strides(device, dynamic):
    def function(x, ones, w):
        return (
            F.batch_norm(x, ones, ones).relu(),
            torch.native_batch_norm(x, None, None, None, None, True, 0.1, 1e-5)[0] * 2,
            F.group_norm(x, 2),
            F.instance_norm(x),
            F.layer_norm(x, x.shape[3:]),
            F.rms_norm(x, x.shape[3:]),
            F.scaled_dot_product_attention(x, x, x),
            F.conv1d(x[0], w),
            F.max_pool2d(x, 2),
            F.logsigmoid(x).neg(),
            F.logsigmoid(x).contiguous(),
            x.softmax(1),
            x.sum(0) + x,
        )

    x = torch.randn(3, 12, 10, 4, device=device).permute(0, 3, 2, 1)
    check_inference(function, x, x.new_ones(4), torch.randn(5, 10, 1, device=device), dynamic=dynamic)


def test_a_write_keeps_its_tensors_strides(device):
    def function(x, at):
        return (x * 2).cumsum_(0).exp(), (x * 2).index_copy_(0, at, x[:1]), x.index_fill(0, at, 1).exp()

    check_inference(function, torch.randn(3, 4, device=device).T, torch.tensor([2], device=device))


def test_draws_have_eagers_strides(device):
    def function(x):
        return (
            F.rrelu(x) * 2,
            F.rrelu(x, training=True),
            torch.normal(x, x.abs()) * 2,
            torch.poisson(x.abs()) + 1,
        )

    x, outcomes = torch.randn(4, 6, device=device).T, []
    for run in (compiled(function), function):
        torch.manual_seed(1)
        outcomes.append(run(x))
    assert_same(*outcomes)
    assert_same_strides(*outcomes)


class NoisyGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * torch.rand(4, device=gradient.device)


@pytest.mark.parametrize(
    ("layout", "needs_gradients"),
    [(torch.contiguous_format, False), (torch.channels_last, False), (torch.contiguous_format, True)],
)
def test_random_draws_are_eagers(device, layout, needs_gradients):
    def function(x, w):
        def y():
            return F.conv2d(x, w).relu()

        torch.rand_like(y()), F.dropout(y(), 0.5)
        return (
            torch.randn_like(F.conv2d(x, w)).contiguous(),
            (y() + torch.randn_like(y()[:, 1:2] * 2)).sum(0),
            torch.rand_like(F.conv1d(x[..., 0], w[..., 0])).flatten(),
            torch.randint_like(y(), 9).flatten(),
            torch.empty_like(y()).uniform_().flatten(),
            torch.bernoulli(y().detach() * 0 + 0.5).flatten(),
            F.dropout(y(), 0.5).flatten(),
            F.dropout(y() * 2, 0.5, inplace=True),
            y().detach()[:, :2].normal_(),
            NoisyGradient.apply(y()),
        )

    x = torch.randn(2, 8, 6, 6, device=device).contiguous(memory_format=layout)
    w = torch.randn(8, 8, 3, 3, device=device, requires_grad=needs_gradients)
    outcomes = []
    for run in (compiled(function, options={"dropout": "eager"}), function):
        torch.manual_seed(1)
        results = run(x, w)
        gradients = torch.autograd.grad(results[-1].sum(), w) if needs_gradients else ()
        outcomes.append((results, [each.flatten() for each in gradients], torch.rand(3, device=device)))
    assert_same(*outcomes)
    assert_same_strides(*outcomes)


def check_outcome(function, *inputs):
    """Gives whether eager runs it. PyTorch's own kernels differ in that from device to device."""
    try:
        function(*inputs)
    except RuntimeError as error:
        with pytest.raises(RuntimeError) as caught:
            compiled(function)(*inputs)
        # Dynamo finds some errors before any backend runs, and words them itself.
        assert isinstance(caught.value, TorchRuntimeError) or str(caught.value) == str(error)
        return False
    check_inference(function, *inputs)
    return True


UNUSUAL = {
    "weight of rank 4": lambda x, w: F.batch_norm(x, None, None, w.view(3, 1, 1, 1), training=True),
    "the same in inference": lambda x, w: F.batch_norm(x, w, w, w.view(3, 1, 1, 1)),
    "window in the padding": lambda x, w: F.max_pool2d(x[:1, :1, :1], 2, 1, 1, 2),
    "infinite eps": lambda x, w: F.layer_norm(x, (4,), eps=math.inf) + 1,
    "infinite eps in training": lambda x, w: F.batch_norm(x, None, None, training=True, eps=math.inf),
    "infinite eps in inference": lambda x, w: F.batch_norm(x, w, w, eps=math.inf),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_what_eager_runs_runs(device, name, falls_back):
    inputs = torch.randn(2, 3, 4, 4, device=device), torch.rand(3, device=device)
    if check_outcome(lambda x, w: (UNUSUAL[name](x, w), x.tanh()), *inputs):
        assert "tanh" in operators()
    else:
        assert device == "cuda"


def refuse(*_):
    raise NotImplementedError("not today")


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            *(nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(nn.GroupNorm(2, 4), nn.BatchNorm2d(4).eval()),
        )
        self.text = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8), nn.RMSNorm(8))

    def forward(self, x):
        y = self.text(self.image(x))
        hidden = y[:, :1, :, :4] > 1
        y = F.scaled_dot_product_attention(y, y[:, :2], y[:, 2:], is_causal=True, enable_gqa=True)
        return F.scaled_dot_product_attention(y, y, y, ~hidden).softmax(2).transpose(1, 2) * 2


@pytest.mark.parametrize("stage", [_schedule, _runtime], ids=["operation", "region"])
def test_pytorch_runs_whatever_the_library_refuses(device, stage, monkeypatch, falls_back):
    monkeypatch.setattr(stage, "follow", refuse)
    check_gradients(Everything().to(device), torch.randn(2, 3, 10, 10, device=device), tolerance=1e-4)
    assert not taken()
    assert left()["aten.convolution"] == "the library refused it: not today"


@torch.no_grad()
def test_a_refusal_may_come_with_a_later_size(device, monkeypatch, falls_back):
    def function(x, w):
        return (x.float() * 1e5).sum(0), (x @ w).relu()

    w = torch.eye(4, device=device).half()
    fast = check_inference(function, torch.ones(2, 3, 4, device=device).half(), w, dynamic=True)
    assert not fallbacks()
    monkeypatch.setattr(fp.Graph, "plan", refuse)
    x = torch.randn(5, 6, 4, device=device).half()
    assert_same(fast(x, w), function(x, w))
    assert not taken()


def test_a_graph_that_cannot_be_traced_runs_in_pytorch(device, falls_back):
    check_inference(lambda x: x.exp().polygamma_(1), torch.rand(2, 3, device=device))
    assert left()["exp"].startswith("the whole graph is left: ")


def test_a_later_backward_pass_may_retain_its_graph(device):
    fast, x = compiled(lambda x: x.exp().sin().sum()), torch.randn(3, device=device, requires_grad=True)
    expected, y = torch.autograd.grad(fast(x), x), fast(x)
    for _ in range(2):
        assert_same(torch.autograd.grad(y, x, retain_graph=True), expected)


REFUSED = {
    "product": lambda h, f: h @ f,
    "batched product": lambda h, f: h.expand(2, 20, 20) @ f,
    "bias": lambda h, f: F.linear(h, h, f[0]),
    "convolution": lambda h, f: F.conv1d(h[None], h[..., None], f[0]),
    "fill": lambda h, f: h.masked_fill(f > 0, -1e9),
    "fill in place": lambda h, f: (h * 2).masked_fill_(f > 0, -1e9),
    "unused": lambda h, f: (h.masked_fill(f > 0, -1e9), f + 1)[1],
    "constant": lambda h, f: h + torch.full((20,), 1e9, dtype=h.dtype, device=h.device),
    "bound": lambda h, f: F.hardtanh(h, -1e9, 1e9),
    "weight": lambda h, f: F.layer_norm(f, (20,), h[0]),
    "statistics": lambda h, f: F.batch_norm(f, h[0], f[0].abs()),
    "mask": lambda h, f: F.scaled_dot_product_attention(f, f, f, h),
    "heads": lambda h, f: F.scaled_dot_product_attention(f.view(1, 4, 5, 20), *f.view(2, 1, 2, 5, 20)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_is_refused_with_its_error(device, name, falls_back):
    inputs = torch.randn(20, 20, device=device).half(), torch.randn(20, 20, device=device)
    assert not check_outcome(REFUSED[name], *inputs) or (device == "cuda" and name in ("bound", "statistics"))


def test_a_number_that_changes_is_checked_in_each_call(device):
    fast = compiled(lambda x, n: x.masked_fill(x > 0, n), dynamic=True)
    x = torch.ones(4, device=device).half()
    assert fast(x, 5).tolist() == [5] * 4
    with pytest.raises(RuntimeError, match="without overflow"):
        fast(x, 70_000)


def test_a_widened_tensor_takes_a_large_fill(device):
    x = torch.randn(4, 4, device=device).half()
    check_inference(lambda x: x.float().masked_fill(x > 0, -1e9), x)
    assert taken() == ["elementwise: _to_copy gt masked_fill"]


@pytest.mark.parametrize("needs_gradients", [False, True])
def test_tangents_are_kept(device, needs_gradients):
    model = (
        nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.LayerNorm(4)).to(device).requires_grad_(needs_gradients)
    )
    x, tangent = torch.randn(2, 3, 4, device=device).unbind()
    fast = compiled(model)
    fast(x)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), tangent)
        assert_same(*(tuple(forward_ad.unpack_dual(run(dual))) for run in (fast, model)))
    before = library_calls()
    fast(x)
    assert library_calls() > before


def test_a_gradient_keeps_its_tangent(device, falls_back):
    model, x = Everything().to(device), torch.randn(2, 3, 10, 10, device=device, requires_grad=True)
    y, leaves = compiled(model)(x), [x, *model.parameters()]
    gradient, tangent = torch.randn(2, *y.shape, device=device).unbind()
    # The backward pass is linear in its gradient.
    expected = [torch.autograd.grad(y, leaves, each, retain_graph=True) for each in (gradient, tangent)]
    with forward_ad.dual_level():
        duals = torch.autograd.grad(y, leaves, forward_ad.make_dual(gradient.clone(), tangent))
        assert_same(list(zip(*map(forward_ad.unpack_dual, duals), strict=True)), expected, 1e-4)


def test_a_compiled_function_sees_its_inputs_tangents(device):
    fast, x = (
        torch.compile(lambda x: forward_ad.unpack_dual(x * 2).tangent, backend="fuseprim"),
        torch.ones(3, device=device),
    )
    assert fast(x) is None
    with forward_ad.dual_level():
        assert_same(fast(forward_ad.make_dual(x, x * 3)), x * 6)


@pytest.mark.parametrize("needs_gradients", [False, True])
def test_a_torch_function_mode_applies_once(device, needs_gradients):
    class Doubling(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result * 2 if function in (torch.Tensor.t, torch.Tensor.transpose) else result

    def function(x):
        return x.t() @ x.transpose(0, 1).relu() + torch.ones(3)

    x = torch.randn(3, 3, device=device, requires_grad=needs_gradients)
    with torch.device(device), Doubling(), Doubling():
        results = compiled(function)(x), function(x), x.t()
    assert_same(results[0], results[1])
    assert_same(results[2], x.t() * 4)
    assert taken()


def test_tf32_follows_the_switches_of_each_call(cuda, monkeypatch):
    def function(x, w):
        return F.conv2d(x, w[..., None, None]).view(-1, 64) @ w

    fast, w, used = compiled(function), torch.eye(64, device=cuda), []
    x = torch.full((8, 64, 32, 32), 1024.5, device=cuda, requires_grad=True)
    follow = _runtime.follow
    monkeypatch.setattr(_runtime, "follow", lambda *args: used.append(args[2].math) or follow(*args))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    torch.autograd.grad(fast(x, w), x, x.detach().view(-1, 64))
    for convolutions, products in ((False, True), (True, True), (True, False), (False, False)):
        torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = convolutions, products
        y = fast(x, w)
        [gradient] = torch.autograd.grad(y, x, x.detach().view(-1, 64))
        modes = {"convolution": convolutions, "product": products}
        assert used.count({name: "tf32" if each else "strict" for name, each in modes.items()}) >= 2
    assert (y == 1024.5).all() and (gradient == 1024.5).all()


def test_a_scaled_gradient_leaves_the_others_in_float16(device):
    def function(x, weight):
        return torch.nn.functional.layer_norm(x * 0.5, (8,), weight)

    x, weight = (torch.randn(shape, device=device).half().requires_grad_() for shape in ((4, 8), (8,)))
    result = compiled(function)(x, weight)
    # Called directly, the node's results miss the cast that autograd's engine would add.
    with torch.no_grad():
        gradients = result.grad_fn.apply(torch.ones_like(result))
    assert {each.dtype for each in gradients if each is not None} == {torch.float16}
