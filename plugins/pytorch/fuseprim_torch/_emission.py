"""Writes the graph that runs: straight-line Python, with one line for each call."""

import operator
from typing import Any

from torch.fx import Graph, Node

from fuseprim_torch._calls import Apply, Call
from fuseprim_torch._fusion import Fusion
from fuseprim_torch._layout import in_order
from fuseprim_torch._nodes import memory_order, value
from fuseprim_torch._rules.registry import aten

# A method costs a third of the host time of its operator.
_METHODS = {
    aten.view.default: "reshape",
    aten._unsafe_view.default: "reshape",
    aten.t.default: "t",
    aten.transpose.int: "transpose",
    aten.permute.default: "permute",
    aten.expand.default: "expand",
    aten.unsqueeze.default: "unsqueeze",
    aten.select.int: "select",
    aten.sym_size.int: "size",
    aten.sym_size.default: "size",
}


class Emitter:
    def __init__(self, fusion: Fusion, strict: set[Node], relaid: set[Node]) -> None:
        """`strict` nodes need eager's strides, and `relaid` inputs may come without them."""
        self._fusion, self._strict, self._relaid = fusion, strict, relaid
        self._graph = Graph()
        self._emitted: dict[Node | Apply, Node] = {}

    def emit(self, traced: Graph) -> Graph:
        """The graph empties its list of inputs, so that each is freed after its last use."""
        graph = self._graph
        box = graph.placeholder("inputs")
        placeholders = traced.find_nodes(op="placeholder")
        for index, node in enumerate(placeholders):
            self._emitted[node] = graph.call_function(operator.getitem, (box, index))
            self._emitted[node].meta["val"] = value(node)
        clear = graph.call_method("clear", (box,))
        for node in placeholders:
            if node in self._relaid:
                self._restore(node, self._emitted[node])
        starts = {call.covers[0] if call.sides else call.result: call for call in self._fusion.calls.values()}
        for node in traced.nodes:
            if node in starts:
                self._call(starts[node])
            elif node.op != "placeholder" and node not in self._fusion.covered:
                self._copy(node)
        graph.eliminate_dead_code(lambda node: node is clear or node.is_impure())
        return graph

    def _copy(self, node: Node) -> None:
        if node.target in _METHODS and not node.kwargs:
            self._emitted[node] = self._apply(node.target, node.args, {})
            self._emitted[node].meta["val"] = value(node)
        else:
            self._emitted[node] = self._graph.node_copy(node, self._emitted.__getitem__)

    def _apply(self, function: Any, args: Any, kwargs: Any) -> Node:
        if function in _METHODS:
            return self._graph.call_method(_METHODS[function], self._argument(args))
        return self._graph.call_function(function, self._argument(args), self._argument(kwargs))

    def _argument(self, given: Any) -> Any:
        if isinstance(given, Apply) and given not in self._emitted:
            self._emitted[given] = self._apply(given.function, given.args, given.kwargs)
        if isinstance(given, Node | Apply):
            return self._emitted[given]
        if isinstance(given, dict):
            return {key: self._argument(each) for key, each in given.items()}
        # Python builds a constant tuple once, and a list on every call.
        return tuple(map(self._argument, given)) if isinstance(given, list | tuple) else given

    def _call(self, call: Call) -> None:
        result = value(call.result)
        order = memory_order(result) if call.result in self._strict else call.order
        options = {"dtype": result.dtype, "order": order, "post_ops": call.post_ops}
        kwargs = call.kwargs | {name: given for name, given in options.items() if given}
        made = self._apply(call.function, call.args, kwargs)
        if not call.sides:
            self._emitted[call.result] = made
            return
        self._emitted[call.result] = self._graph.call_function(operator.getitem, (made, 0))
        for index, side in enumerate(call.sides, 1):
            if side:
                self._restore(side, self._graph.call_function(operator.getitem, (made, index)))

    def _restore(self, node: Node, made: Node) -> None:
        if node in self._strict and value(node).ndim > 1:
            made = self._graph.call_function(in_order, (made, memory_order(value(node))))
        self._emitted[node] = made
