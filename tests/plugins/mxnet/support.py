"""Runs a symbol in stock MXNet and with the extension."""

from __future__ import annotations

import json
import re
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray
from random_models import random_parameter

SUBGRAPH = "_fuseprim_subgraph"
STATIC = {"static_alloc": True, "static_shape": True}
# Only with the last does MXNet keep an operator from call to call.
ALLOCATIONS = [{}, {"static_alloc": True}, STATIC]
Arrays = dict[str, NDArray[Any]]


def operators(symbol: Any) -> list[str]:
    """What MXNet itself sees in the graph."""
    return [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


def primitives(report: str) -> list[str]:
    """The nodes that each planned step stands for. BatchNorm's vectors are left out."""
    steps = re.findall(r"^fuseprim:   .*?: (?!the scales)(.*)", report, re.MULTILINE)
    return [re.sub(r", output \d+", "", step) for step in steps]


def packed(report: str) -> list[str]:
    return re.findall(r"froze the weights of (.*)", report)


def random_arrays(symbol: Any, **shapes: tuple[int, ...]) -> Arrays:
    """Variables with a given shape get normal values, and the others are parameters."""
    random = np.random.default_rng(0)
    arguments, _, auxiliaries = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    return {
        name: random.standard_normal(shape, np.float32)
        if name in shapes
        else random_parameter(name, shape, random)
        for name, shape in zip(names, arguments + auxiliaries, strict=True)
    }


def to_mxnet(arrays: Arrays) -> dict[str, Any]:
    return {name: mx.nd.array(array, dtype=array.dtype) for name, array in arrays.items()}


def partition(symbol: Any, arrays: Arrays, **options: Any) -> Any:
    given = to_mxnet(arrays)
    arguments = {name: given[name] for name in symbol.list_arguments()}
    auxiliaries = {name: given[name] for name in symbol.list_auxiliary_states()}
    return symbol.optimize_for("fuseprim", arguments, auxiliaries, **options)


def cached_op(symbol: Any, allocation: dict[str, bool]) -> Any:
    return mx.nd.CachedOp(symbol, list(allocation.items()))


def call(operator: Any, symbol: Any, given: dict[str, Any]) -> list[NDArray[Any]]:
    outputs = operator(*(given[name] for name in symbol.list_inputs()))
    return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]


def evaluate(symbol: Any, arrays: Arrays) -> list[NDArray[Any]]:
    return call(mx.nd.CachedOp(symbol), symbol, to_mxnet(arrays))


def assert_close(actual: Any, expected: Any, tolerance: float = 1e-5) -> None:
    """Each pair agrees within the tolerance, relative to its largest finite value."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        largest = np.abs(theirs[np.isfinite(theirs)]).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)


def check(
    symbol: Any, arrays: Arrays, left: tuple[str, ...] = (), tolerance: float = 1e-5, **options: Any
) -> Any:
    """Partitions the symbol, and checks which operators are left and that the results are stock's."""
    partitioned = partition(symbol, arrays, **options)
    assert sorted(op for op in operators(partitioned) if op != SUBGRAPH) == sorted(left)
    assert_close(evaluate(partitioned, arrays), evaluate(symbol, arrays), tolerance)
    return partitioned
