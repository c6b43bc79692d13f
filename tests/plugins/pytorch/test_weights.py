"""A compiled model reads its weights in place, unless the caller declares them frozen."""

import copy
import gc
import weakref

import fuseprim_torch
import pytest
import torch
from comparison import assert_same, check_inference, compiled, executed, largest_copy, library_calls
from fuseprim_torch import _runtime
from torch import nn

FROZEN = {"pack_weights": True}


def network(device):
    layers = nn.Conv2d(32, 64, 3), nn.BatchNorm2d(64), nn.Flatten(), nn.Linear(256, 128)
    return nn.Sequential(*layers).to(device).eval(), torch.randn(8, 32, 4, 4, device=device)


@pytest.fixture
def packings(monkeypatch):
    """Lists the sets of frozen weights that have compiled graphs."""
    monkeypatch.setattr(_runtime, "_with_frozen_weights", weakref.WeakSet())
    return lambda: [each for runner in _runtime._with_frozen_weights for each in runner.frozen.values()]


@torch.no_grad()
def test_every_change_reaches_the_compiled_model(device, packings):
    model, x = network(device)
    fast = check_inference(model, x)

    def fused_step():
        for parameter in model.parameters():
            parameter.grad = torch.zeros_like(parameter)
        model[3].weight.grad[:, 40:] = 1
        torch.optim.Adam(model.parameters(), 0.1, fused=True).step()

    def update_statistics():
        model.train()(x + 3)
        model.eval()

    changes = [
        fused_step,
        lambda: model[3].weight.data[5, 40].fill_(9),
        lambda: model[0].weight.data[5, 20, 1, 1].fill_(9),
        lambda: model[3].weight[5, 7].add_(9),
        lambda: model.load_state_dict(network(device)[0].state_dict()),
        lambda: model.load_state_dict(network(device)[0].state_dict(), assign=True),
        lambda: setattr(model[0].weight, "data", model[0].weight * 2),
        lambda: model[1].weight.data[3].mul_(3),
        lambda: model[1].running_var.data[3].mul_(3),
        update_statistics,
    ]
    for change in changes:
        before = fast(x)
        change()
        assert not torch.equal(fast(x), before)
        assert_same(fast(x), model(x))
    assert len(fuseprim_torch.reports()) == 1
    assert not packings()


@torch.no_grad()
def test_weights_are_handed_over_as_they_are(device):
    model, x = network(device)
    del model[1]
    fast = check_inference(model, x)
    before = library_calls()
    assert largest_copy(fast, x) == 0
    assert library_calls() - before == 1


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_frozen_weights_are_packed_until_forgotten(device, packings, mode):
    with mode():
        model, x = network(device)
        fast = check_inference(model, x, options=FROZEN)
        first = packings()
        fast(x)
        assert len(first) == 1 and packings() == first
        assert len(first[0].constants) == 8 and "derived constants 0 " not in executed[-1]

        model.load_state_dict(network(device)[0].state_dict())
        fuseprim_torch.forget_packed_weights()
        assert not packings()
        assert_same(fast(x), model(x))


@torch.no_grad()
def test_models_share_a_graph_but_not_their_weights(device, packings):
    models, x = [nn.Linear(128, 128).to(device) for _ in range(2)], torch.randn(8, 128, device=device)
    run = compiled(lambda model, x: model(x), options=FROZEN)
    for index in (0, 1, 0, 1):
        assert_same(run(models[index], x), models[index](x))
    assert (len(fuseprim_torch.reports()), len(packings())) == (1, 2)
    del models[0]
    gc.collect()
    assert len(packings()) == 1


@torch.no_grad()
def test_what_the_graph_writes_is_neither_frozen_nor_folded_early(device, packings):
    def function(model, x):
        first = model[1](model[0](x))
        model[1].weight[3] += 1
        model[3].weight[5] += 1
        return model[3](model[1](first).flatten(1))

    model, x = network(device)
    fast, same = compiled(function, options=FROZEN), copy.deepcopy(model)
    for _ in range(2):
        assert_same(fast(model, x), function(same, x))
    assert [len(each.constants) for each in packings()] == [6]


@torch.no_grad()
def test_a_static_cache_is_not_frozen(device):
    model, cache = nn.Linear(4, 4).to(device), torch.zeros(3, 4, device=device)
    torch._dynamo.mark_static_address(cache)
    fast = compiled(lambda x: model(cache) + x, options=FROZEN)
    for _ in range(2):
        x = torch.randn(4, device=device)
        assert_same(fast(x), model(cache) + x)
        cache.normal_()
