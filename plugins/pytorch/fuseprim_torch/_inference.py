"""Traces a plain inference graph to ATen's operators, in a small part of AOTAutograd's time.

AOTAutograd runs the whole graph on fake tensors twice. Here each distinct call runs once, and layers that are
alike share its recording. Anything unusual raises `Declined`, and is left to AOTAutograd.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fuseprim_torch import _in_place
from fuseprim_torch._nodes import Declined, value, viewed


def check(captured: Graph) -> None:
    """Raises `Declined` for what is plain to see before tracing."""
    if torch._C._is_any_autocast_enabled():
        raise Declined("autocast is on")
    for node in captured.nodes:
        _check(node)


def trace(captured: Graph) -> Graph:
    """The same graph in functional operators, with the same inputs and outputs."""
    graph = Graph()
    traced: dict[Node, Any] = {}  # a node, or a sequence of them
    recordings: dict[str, Graph] = {}
    for node in captured.nodes:
        args, kwargs = map_arg((node.args, node.kwargs), traced.__getitem__)
        if node.op == "placeholder":
            traced[node] = graph.placeholder(node.name)
            traced[node].meta["val"] = value(node)
        elif node.op == "output":
            graph.output(*args)
        elif node.target is operator.getitem and not isinstance(args[0], Node):
            traced[node] = args[0][args[1]]
        else:
            inputs: dict[Node, int] = {}
            key = _signature(node, (args, kwargs), inputs)
            if key not in recordings:
                recordings[key] = _Recorder(list(inputs)).record(node, args, kwargs)
            slots = recordings[key].find_nodes(op="placeholder")
            traced[node] = graph.graph_copy(recordings[key], dict(zip(slots, inputs, strict=True)))
    _in_place.remove(graph)
    if any(viewed(result).op == "placeholder" for result in graph.output_node().all_input_nodes):
        raise Declined("a result is a view of an input")
    return graph


def _check(node: Node) -> None:
    if node.op == "output":
        return
    if node.op not in ("placeholder", "call_function", "call_method"):
        raise Declined("it has a subgraph or a constant")
    # That rules out sizes as values, and calls that switch a mode.
    results = value(node)
    for result in results if isinstance(results, list | tuple) else [results]:
        if type(result) is not FakeTensor or result.layout != torch.strided or result.is_nested:
            raise Declined("a value is no plain tensor")
        if result._has_symbolic_sizes_strides or result.is_conj() or result.is_neg():
            raise Declined("a size is symbolic, or a view is lazy")
        if result.requires_grad and torch.is_grad_enabled():
            raise Declined("it needs gradients")


def _signature(node: Node, arguments: Any, inputs: dict[Node, int]) -> str:
    """All that a call's recording depends on. Numbers the tensors in `inputs`."""

    def describe(given: Node) -> str:
        x = value(given)
        traits = (x.shape, x.stride(), x.storage_offset(), x.dtype, x.device, x.requires_grad)
        return f"tensor {inputs.setdefault(given, len(inputs))} {traits}"

    # As text, 1 differs from 1.0 and True, and 0.0 from -0.0.
    return f"{node.target if node.op == 'call_method' else id(node.target)} {map_arg(arguments, describe)}"


class _Recorder(TorchDispatchMode):
    """Writes down the operators that one call comes to."""

    def __init__(self, inputs: Sequence[Node]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._graph = Graph()
        self._nodes: dict[int, Node] = {}  # by the identity of their tensors
        self._tensors: dict[Node, Tensor] = {}
        for given in inputs:
            # Alike layers share their fake tensors, so one may stand for two inputs.
            x = value(given)
            self._tensors[given] = x.detach() if id(x) in self._nodes else x
            self._bind(self._graph.placeholder("x"), self._tensors[given])

    def record(self, node: Node, args: Any, kwargs: Any) -> Graph:
        args, kwargs = map_arg((args, kwargs), self._tensors.__getitem__)
        function: Any = node.target
        if node.op == "call_method":
            function, args = getattr(args[0], function), args[1:]
        fakes = tree_leaves(value(node))
        if not fakes:
            raise Declined("a call gives nothing")
        with fakes[0].fake_mode, enable_python_dispatcher(), self:
            results = function(*args, **kwargs)
        self._graph.output(
            self._node_of(results) if isinstance(results, Tensor) else tuple(map(self._node_of, results))
        )
        return self._graph

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim":  # a question such as the device
            return func(*args, **kwargs)
        # In inference mode composite operators arrive whole.
        with self:
            results = func.decompose(*args, **kwargs)
        if results is not NotImplemented:
            return results
        if func is torch.ops.aten.as_strided_.default and self._moves_nothing(*args):
            return func(*args, **kwargs)
        _in_place.check(func)
        node = self._graph.call_function(func, *tree_map_only(Tensor, self._node_of, (args, kwargs)))
        results = func(*args, **kwargs)
        self._bind(node, results)
        return results

    def _moves_nothing(self, x: Tensor, shape: Any, strides: Any, offset: int | None = None) -> bool:
        """Global average pooling marks its result as channels-last by the strides of its axes of size 1."""
        if self._node_of(x).op == "placeholder" or x.shape != tuple(shape) or offset is not None:
            return False
        return all(size == 1 or old == new for size, old, new in zip(shape, x.stride(), strides, strict=True))

    def _bind(self, node: Node, results: Any) -> None:
        node.meta["val"] = results
        if isinstance(results, Tensor):
            self._nodes[id(results)] = node
        elif isinstance(results, list | tuple):
            for index, result in enumerate(results):
                if result is not None:
                    self._bind(self._graph.call_function(operator.getitem, (node, index)), result)
        else:
            raise Declined("an operator gives no tensor")

    def _node_of(self, x: Tensor) -> Node:
        if id(x) not in self._nodes:
            raise Declined("a tensor comes from outside the graph")
        return self._nodes[id(x)]
