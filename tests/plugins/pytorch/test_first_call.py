"""The short cuts to a first result: tracing without AOTAutograd, and the disk cache."""

import fuseprim as fp
import fuseprim_torch
import pytest
import torch
from comparison import assert_same, check_inference, compiled, taken
from fuseprim_torch import _backend
from torch import nn


@pytest.fixture
def slow_traces(monkeypatch):
    calls, trace = [], _backend.aot_autograd
    monkeypatch.setattr(_backend, "aot_autograd", lambda **kwargs: calls.append(1) or trace(**kwargs))
    return calls


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1))

    def forward(self, x):
        y = self.branch(x)
        y += x
        return y * self.gate(y)


def blocks(device):
    model = nn.Sequential(Block(), Block(), nn.Linear(5, 4), nn.SiLU(inplace=True), nn.LayerNorm(4))
    return model.to(device).eval(), torch.randn(2, 5, 5, 8, device=device).permute(0, 3, 1, 2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_plain_inference_is_traced_directly(device, mode, slow_traces):
    with mode():
        check_inference(*blocks(device))
    assert sum(step.startswith("conv: convolution normalization relu add") for step in taken()) == 2
    assert not slow_traces


@torch.no_grad()
def test_symbolic_floats_are_settled_before_the_slow_trace(slow_traces):
    model, x = nn.Sequential(nn.Embedding(9, 4), nn.LayerNorm(4), nn.Dropout()).eval(), torch.arange(6)
    fast = compiled(lambda x, factor: model(x) * factor, dynamic=True)
    for factor in (0.5, 1.5, 2.5):
        torch.testing.assert_close(fast(x, factor), model(x) * factor)
    assert len(slow_traces) == 1


def test_calls_share_a_recording_only_if_they_are_alike(slow_traces):
    def function(x, y, counts):
        first, second, old = x.exp(), y.exp(), x * 2
        kept = old + 0
        old.mul_(kept)
        signs = 1 / (first * 0.0), 1 / (first * -0.0)
        return (
            first - second,
            first - first,
            x.t().exp(),
            old,
            kept,
            signs,
            counts * 1,
            counts * 1.0,
            x.max(1),
        )

    check_inference(function, *torch.randn(2, 3, 3), torch.arange(3))
    assert not slow_traces


def through_a_view(x):
    y = x * 2
    y[0].relu_()
    return y


def beside_a_view(x):
    y = x * 2
    column = y[:, 0]
    y.relu_()
    return column + 1


def to_the_input(x):
    return x.contiguous().relu_() + 1


@pytest.mark.parametrize("function", [through_a_view, beside_a_view, to_the_input])
@torch.no_grad()
def test_writes_that_others_see_go_through_aot_autograd(function, slow_traces):
    x = -torch.rand(3, 3)
    same = x.clone()
    assert_same((compiled(function)(x), x), (function(same), same))
    assert slow_traces


@pytest.mark.parametrize(("needs_gradients", "dynamic"), [(False, False), (True, False), (False, True)])
def test_a_program_comes_back_from_the_disk(needs_gradients, dynamic, monkeypatch, tmp_path):
    def function(x, counter):
        if needs_gradients or dynamic:
            counter += 1
        return model(x).erfinv() * counter

    def outcome(run):
        counter = torch.ones(())
        y = run(x, counter)
        return y, counter, torch.autograd.grad(y.sum(), x) if needs_gradients else ()

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch._functorch.config, "enable_autograd_cache", True)
    emitted, emit = [], _backend.Emitter.emit
    monkeypatch.setattr(_backend.Emitter, "emit", lambda *args: emitted.append(1) or emit(*args))
    model = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.Softmax(1)).requires_grad_(False)
    x, seen = torch.randn(3, 4, requires_grad=needs_gradients), []
    for options in ({}, {}, {"nan": "any"}):
        torch.compiler.reset()
        fuseprim_torch.clear_reports()
        emitted.clear()
        assert_same(outcome(compiled(function, dynamic=dynamic, options=options)), outcome(function))
        seen.append((len(emitted), fuseprim_torch.reports()))
    assert [count for count, _ in seen] == [1 + needs_gradients, 0, 1 + needs_gradients]
    assert seen[0][1] == seen[1][1] and taken()


@torch.no_grad()
def test_a_model_computes_while_preparing():
    model, x = nn.Linear(256, 256).eval(), torch.randn(16, 256)
    fast = torch.compile(model, backend="fuseprim")
    with fp.preparing():
        first = fast(x)
    for result in (first, fast(x)):
        torch.testing.assert_close(result, model(x))
