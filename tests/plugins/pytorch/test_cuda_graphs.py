"""`mode="reduce-overhead"` replays a CUDA graph, and the caller cannot tell."""

import copy
from types import SimpleNamespace

import fuseprim as fp
import pytest
import torch
from comparison import assert_same, compiled, left, taken
from fuseprim_torch import _plans, _runtime
from torch import nn
from torch.nn import functional as F


@pytest.fixture
def device(device, monkeypatch):
    """The CPU poses as a device with streams, whose captures hold addresses as a CUDA graph does."""

    def capture(plan, addresses):
        return lambda: plan.native.execute(fp.Stream(plan.device.engine), addresses[:-1], addresses[-1])

    if device == "cpu":
        posing = copy.copy(_runtime.device_of(torch.device("cpu")))
        posing.streams = SimpleNamespace(current=lambda: 0)
        monkeypatch.setattr(_runtime, "device_of", lambda _: posing)
        monkeypatch.setattr(_plans, "capture", capture)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return device


@pytest.fixture
def replays(device, monkeypatch):
    counts, capture = [], _plans.capture

    def counting(*args):
        replay = capture(*args)
        return lambda: counts.append(1) or replay()

    monkeypatch.setattr(_plans, "capture", counting)
    return counts


@pytest.mark.parametrize("frozen", [False, True])
@torch.no_grad()
def test_results_are_the_callers_to_keep(device, replays, frozen):
    def step(model, cache, x, at):
        cache.index_copy_(0, at, model(x))
        return cache.sum(0).tanh()

    model, fast, outcomes = (
        nn.Linear(8, 8).to(device),
        compiled(step, options={"cuda_graphs": True, "pack_weights": frozen}),
        [],
    )
    inputs = [(torch.randn(1, 8, device=device), torch.tensor([at], device=device)) for at in range(10)]
    for run in (fast, step):
        own, cache, results = copy.deepcopy(model), torch.zeros(10, 8, device=device), []
        for x, at in inputs:
            results.append(run(own, cache, x, at))
            own.weight.mul_(1 if frozen else 0.9)
        outcomes.append((results, cache))
    assert_same(*outcomes)
    assert len(replays) == 7


def test_misaligned_inputs_are_copied_or_get_their_own_graph(device):
    def function(x, y):
        return x.add_(y).exp()

    fast, whole = compiled(function, mode="reduce-overhead"), torch.randn(2, 40, device=device)
    for first, second in [(0, 0), (0, 1), (1, 0)] * 4:
        x, y = whole[0, first : first + 8], whole[1, second : second + 8]
        expected = function(x.clone(), y)
        assert_same(fast(x, y), expected)
    assert taken() and not left()


def test_each_replay_draws_new_masks(cuda, replays):
    fast = compiled(lambda x: F.dropout(x, 0.5), mode="reduce-overhead")
    x, masks = torch.ones(256, device=cuda, requires_grad=True), set()
    for _ in range(12):
        y = fast(x)
        assert_same(torch.autograd.grad(y, x, x.detach())[0], y)
        masks.add(tuple(y.tolist()))
    assert len(masks) == 12 and replays


@torch.no_grad()
def test_the_callers_own_graph_draws_new_masks(cuda):
    fast, graph = compiled(lambda x: F.dropout(x, 0.5), mode="reduce-overhead"), torch.cuda.CUDAGraph()
    x, masks = torch.ones(256, device=cuda), set()
    fast(x)
    with torch.cuda.graph(graph):
        y = fast(x)
    for _ in range(3):
        graph.replay()
        masks.add(tuple(y.tolist()))
    assert len(masks) == 3


@torch.no_grad()
def test_a_replays_bad_index_is_reported(cuda, replays):
    fast, table = compiled(F.embedding, mode="reduce-overhead"), torch.randn(4, 1 << 19, device=cuda)
    for token in (0, 1, 2, 3, 4):
        fast(torch.tensor([token], device=cuda), table)
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="out of the range"):
        fast(torch.tensor([0], device=cuda), table)
    assert replays
