"""With symbolic sizes, a new size only plans, and leaves nothing that grows."""

import gc

import fuseprim_torch
import torch
from comparison import compiled
from fuseprim_torch import _runtime
from torch import nn

LAYERS = 3


def images(device, height):
    return torch.randn(2, height, 9, 8, device=device).permute(0, 3, 1, 2)


def network(device):
    layers = [
        each for _ in range(LAYERS) for each in (nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
    ]
    return nn.Sequential(*layers, nn.MaxPool2d(2)).eval().to(device, memory_format=torch.channels_last)


@torch.no_grad()
def test_a_new_size_only_plans(device, monkeypatch):
    monkeypatch.setattr(_runtime, "_PLANS", 8)
    model = network(device)
    fast = compiled(model, dynamic=True)
    fast(images(device, 11))
    monkeypatch.setattr(_runtime, "follow", None)  # no further graph is built
    for height in (12, 16, 37):
        x = images(device, height)
        torch.testing.assert_close(fast(x), model(x))

    def live_objects_after(heights):
        for height in heights:
            fast(images(device, height))
        gc.collect()
        return len(gc.get_objects())

    early = live_objects_after(range(40, 50))
    assert live_objects_after(range(50, 150)) - early < 50
    assert len(fuseprim_torch.reports()) == 1
