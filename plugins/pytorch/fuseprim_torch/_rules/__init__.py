"""Translates single nodes."""

import functools
from collections.abc import Callable
from typing import Any

import fuseprim as fp
import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.node import map_arg

from fuseprim_torch._builder import Builder, Number
from fuseprim_torch._nodes import FLOATS, Declined, arguments, is_dense, is_tensor, operator_name, part, value
from fuseprim_torch._recipe import Value
from fuseprim_torch._rules import (  # noqa: F401
    composites,
    elementwise,
    fills,
    indexed,
    losses,
    movement,
    pooling,
    products,
    quantized,
    reductions,
    views,
)
from fuseprim_torch._rules.registry import RULES, VIEWS, WRITES, overloads

_MAX_RANK = 12
# The arguments that may be tensors of rank 0 on the host, while the others are on a GPU.
_NUMBERS = {
    **dict.fromkeys(overloads("add sub mul div", "Tensor"), slice(0, 2)),
    **dict.fromkeys(overloads("fill fill_", "Tensor"), slice(1, 2)),
    **dict.fromkeys(overloads("index_put index_put_ masked_fill", "default", "Tensor"), slice(2, 3)),
}
_TYPES = (
    *FLOATS,
    *(torch.float8_e4m3fn, torch.float8_e5m2),
    *(torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool),
)


@functools.cache
def _has_cuda() -> bool:
    return fp.Engine.count("cuda") > 0


def check_tensors(tensors: list[torch.Tensor]) -> None:
    """Raises `Declined` unless one of the library's graphs can hold them all."""
    device = tensors[0].device
    if not (device.type == "cpu" or (device.type == "cuda" and _has_cuda())):
        raise Declined(f"fuseprim has no engine for {device}")
    for tensor in tensors:
        if tensor.device != device:
            raise Declined("its tensors are on different devices")
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Declined(f"a tensor is {'nested' if tensor.is_nested else tensor.layout}")
        if tensor.dtype not in _TYPES:
            raise Declined(f"a tensor is {tensor.dtype}")
        if tensor.is_neg():
            raise Declined("a tensor is negated lazily")
        if tensor.ndim > _MAX_RANK:
            raise Declined(f"a tensor has more than {_MAX_RANK} dimensions")


def results_of(node: Node) -> list[torch.Tensor]:
    results = value(node) if isinstance(value(node), list | tuple) else [value(node)]
    return [each for each in results if isinstance(each, torch.Tensor)]


def _has_symbolic_scalar(node: Node) -> bool:
    if not isinstance(node.target, OpOverload):
        return False
    given = zip(node.target._schema.arguments, arguments(node), strict=True)
    return any(isinstance(each, Node) and "number" in str(formal.type) for formal, each in given)


def _is_number(given: Node, reader: Node) -> bool:
    is_on_host = value(given).is_cpu and value(given).ndim == 0 and reader.target in _NUMBERS
    return bool(is_on_host and value(reader).is_cuda and given in reader.args[_NUMBERS[reader.target]])


def check(node: Node) -> None:
    """Raises `Declined` for what no rule needs to look at."""
    if not (node.target in RULES or node.target in VIEWS or node.target in WRITES):
        raise Declined(composites.reason_for(node) or "the backend has no rule for it")
    results = results_of(node)
    if not results:
        raise Declined("it gives no tensor")
    check_tensors(
        [
            *results,
            *(value(each) for each in node.all_input_nodes if is_tensor(each) and not _is_number(each, node)),
        ]
    )
    if node.target not in RULES:
        return
    if node.kwargs.get("pin_memory"):
        raise Declined("it pins memory")
    if not all(is_dense(each) and each.storage_offset() == 0 for each in results):
        raise Declined("its result has gaps")
    if results[0].dtype == torch.float16 and _has_symbolic_scalar(node):
        raise Declined("PyTorch checks that a number fits f16, and this one may change")


def translate(b: Builder, node: Node, tensor_of: Callable[[Node], Value]) -> Any:
    """The node's result, or a list of them. Raises `Declined`."""

    def argument(given: Node) -> Any:
        known = value(given)
        if isinstance(known, torch.Tensor):
            return Number(given) if _is_number(given, node) else tensor_of(given)
        if isinstance(known, torch.SymInt):
            return b.size(known)
        if isinstance(known, torch.SymFloat | torch.SymBool):
            return Number(given)
        if not isinstance(known, int | float):
            raise Declined("an argument is neither a tensor nor a number")
        return known

    given: Any = map_arg(arguments(node), argument)
    rule = RULES.get(node.target) or VIEWS.get(node.target) or WRITES[node.target]
    b.begin(node, rule.function, operator_name(node))
    results = rule.translate(b, *given)
    if node.target not in RULES:
        return results
    if isinstance(results, Value):
        return b.finish(results, value(node))
    return [x and part(node, at) and b.finish(x, value(node)[at]) for at, x in enumerate(results)]
