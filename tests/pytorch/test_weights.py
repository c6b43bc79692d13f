"""Packed weights and folded batch norms follow every change to the model."""

import copy
import gc

import fuseprim_torch
import pytest
import torch
from comparison import assert_same, check_inference, compiled
from fuseprim_torch import _weights
from torch import nn


def small_network(device):
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(64, 32)
    return nn.Sequential(*layers).to(device).eval()


@pytest.fixture
def packings(monkeypatch):
    calls, keep = [], _weights._Copy
    monkeypatch.setattr(_weights, "_Copy", lambda *args: calls.append(1) or keep(*args))
    return calls


@torch.no_grad()
def test_changes_reach_the_compiled_model(device, packings):
    model, x = small_network(device), torch.randn(8, 3, 4, 4, device=device)
    fast = check_inference(model, x, options={"pack_weights": True})
    fast(x)
    assert len(packings) == 2

    def update_statistics():
        model.train()(x + 3)
        model.eval()

    changes = [
        lambda: model[3].weight[5, 7].add_(9),
        lambda: model.load_state_dict(small_network(device).state_dict()),
        lambda: model.load_state_dict(small_network(device).state_dict(), assign=True),
        lambda: setattr(model[0].weight, "data", model[0].weight * 2),
        lambda: model[1].weight.data.mul_(3),
        update_statistics,
        lambda: (model[3].weight.data[5, 7].add_(9), fuseprim_torch.forget_packed_weights()),
    ]
    if device == "cpu":
        changes += [lambda: model[3].weight.data.mul_(2), lambda: model[0].weight.data.mul_(0.999)]
    for change in changes:
        before = fast(x)
        change()
        assert not torch.equal(fast(x), before)
        assert_same(fast(x), model(x))


@torch.no_grad()
def test_models_share_a_graph_but_not_their_weights(packings):
    fuseprim_torch.forget_packed_weights()
    models, x = [nn.Linear(128, 128) for _ in range(2)], torch.randn(8, 128)
    run = compiled(lambda model, x: model(x))
    for index in (0, 1, 0, 1):
        assert_same(run(models[index], x), models[index](x))
    assert (len(fuseprim_torch.reports()), len(packings), len(_weights._packed)) == (1, 2, 2)
    models.pop()
    gc.collect()
    assert len(_weights._packed) == 1


def test_weights_without_a_version_or_against_the_option_are_not_packed(packings):
    model, x = nn.Linear(128, 128), torch.randn(8, 128)
    check_inference(model, x, options={"pack_weights": False})
    with torch.inference_mode():
        model = copy.deepcopy(model)
        fast = compiled(model)
        fast(x)
        model.weight[0, 0] += 1
        assert_same(fast(x), model(x))
    assert not packings
