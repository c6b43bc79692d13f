"""Times whole models on sizes that they have not seen, as a server meets them, from empty disk caches."""

from __future__ import annotations

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import starmap

import fuseprim_torch
import torch

from bench import models, workloads
from bench.driver import positive

MODELS = {"resnet50": "one:resnet50", "bert_base": "one:bert"}
_STALL_MS = 100
# The largest batch, and the range of tokens or of an image's sides. Dynamo would trace anew for a batch of 1.
_RANGES = {
    ("bert_base", "cuda"): (32, 8, 512),
    ("resnet50", "cuda"): (16, 160, 640),
    ("bert_base", "cpu"): (4, 8, 128),
    ("resnet50", "cpu"): (4, 96, 224),
}
_REHEARSED = (4, 70, 100)


def _parser() -> argparse.ArgumentParser:
    parser = models.shared_parser("./dev bench new_sizes", __doc__, MODELS)
    parser.add_argument("--count", type=positive, default=60, help="how many sizes (default: 60)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inductor", action="store_true", help="add default torch.compile, which is slow")
    return parser


def _inputs(name: str, settings: argparse.Namespace) -> list[torch.Tensor]:
    """One for the first call, and then the new sizes."""
    batch, low, high = _REHEARSED if settings.rehearse else _RANGES[name, settings.device]
    draw = random.Random(settings.seed).randint

    def make(count: int, height: int, width: int) -> torch.Tensor:
        if name == "bert_base":
            return torch.randint(workloads.VOCABULARY, (count, width))
        return torch.randn(count, height, width, 3).permute(0, 3, 1, 2)

    # Dynamo assumes that sizes which are equal in the first call always are.
    sizes = [(batch, (low + high) // 2, (low + high) // 2 + 1)]
    sizes += [(draw(2, batch), draw(low, high), draw(low, high)) for _ in range(settings.count)]
    setup = models.setup_of(settings)
    return [
        x.to(setup.device, setup.dtype if x.is_floating_point() else x.dtype) for x in starmap(make, sizes)
    ]


def _milliseconds(model: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> float:
    start = time.perf_counter()
    model(x)
    if x.is_cuda:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3


@torch.no_grad()
def _measure(name: str, settings: argparse.Namespace) -> bool:
    """Prints a line for each contender, and returns whether fuseprim's result is right at the last size."""
    setup = models.setup_of(settings)
    model, inputs = workloads.prepare(MODELS[name], setup).model, _inputs(name, settings)
    versions: dict[str, Callable[..., torch.Tensor]] = {
        "eager": model,
        "fuseprim": torch.compile(model, backend="fuseprim", dynamic=True, options=settings.options),
    }
    if settings.inductor:
        versions["inductor"] = torch.compile(model, dynamic=True)
    for key, version in versions.items():
        first = _milliseconds(version, inputs[0])
        times = [(_milliseconds(version, x), _milliseconds(version, x)) for x in inputs[1:]]
        new, again = zip(*times, strict=True)
        stalls = sum(each > _STALL_MS + repeated for each, repeated in times)
        figures = (first, statistics.median(new), max(new), sum(new), sum(again))
        print(f"{name:10} {key:9}", *(f"{each:10.1f}" for each in figures), f"{stalls:7}", flush=True)
    print(f"{name:10} fuseprim compiled {len(fuseprim_torch.reports())} graph(s)")
    results = (workloads.main_result(versions[key](inputs[-1])) for key in ("fuseprim", "eager"))
    return models.is_right(models.error(*results), setup)


def main(arguments: Sequence[str] | None = None) -> int:
    columns = ("first ms", "median", "worst", "all new", "all again")
    heading = " ".join((f"{'model':20}", *(f"{each:>10}" for each in columns), f"{'stalls':>7}"))
    return models.run(_parser(), arguments, dict.fromkeys(("cpu", "cuda"), MODELS), heading, _measure)
