"""What a call needs before the graph runs, under state that Dynamo has already applied or does not see."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled, _storage_address  # type: ignore[attr-defined]
from torch._dynamo.exc import SkipFrame
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.fx import Graph, GraphModule
from torch.overrides import _pop_mode_temporarily

from fuseprim_torch._nodes import value


def check_tangents(captured: Graph) -> None:
    if forward_ad._current_level >= 0 and any("unpack_dual" in node.name for node in captured.nodes):
        raise SkipFrame("Dynamo has traced unpack_dual as if the inputs had no tangents")


def entry_point(
    compiled: Callable[..., Any], captured: GraphModule, written: Collection[int]
) -> Callable[..., Any]:
    """`written` holds the positions of the inputs that `compiled` writes."""
    fakes = map(value, captured.graph.find_nodes(op="placeholder"))
    tensors = [at for at, x in enumerate(fakes) if type(x) is FakeTensor and x.layout == torch.strided]

    def run(*inputs: Any) -> Any:
        if _is_torch_function_mode_enabled():
            with _pop_mode_temporarily():  # Dynamo has traced what each mode does into the graph.
                return run(*inputs)
        # Only PyTorch's operators carry tangents, or see a write to one input through another.
        if forward_ad._current_level >= 0 or (written and _overlap(inputs, tensors, written)):
            return captured(*inputs)
        return compiled(*inputs)

    return run


def _overlap(inputs: Sequence[Any], tensors: Sequence[int], written: Collection[int]) -> bool:
    """Whether another input lies between the first and the last element of a written one."""
    storages = [_storage_address(inputs[at]) for at in tensors]
    if len(set(storages)) == len(tensors):
        return False
    counts = Counter(storages)
    if all(counts[storage] == 1 for at, storage in zip(tensors, storages, strict=True) if at in written):
        return False
    end_of_any = end_of_written = 0
    for start, end, is_written in sorted((*_span(inputs[at]), at in written) for at in tensors):
        if start < min(end, end_of_any if is_written else end_of_written):
            return True
        end_of_any = max(end_of_any, end)
        end_of_written = max(end_of_written, end if is_written else 0)
    return False


def _span(x: Tensor) -> tuple[int, int]:
    last = sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    return x.data_ptr(), x.data_ptr() + (last + 1) * x.itemsize if x.numel() else 0
