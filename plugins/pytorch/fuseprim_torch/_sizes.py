"""Symbolic sizes, as expressions that Python and the library can both evaluate."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch.fx import Graph, Node

from fuseprim_torch._nodes import Declined, aten, estimate, is_tensor, value

QUERIES = (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default, aten.sym_storage_offset.default)
_OPERATIONS = {
    "Add": "add",
    "Mul": "mul",
    "FloorDiv": "floordiv",
    "CleanDiv": "floordiv",
    "Mod": "mod",
    "PythonMod": "mod",
    "Min": "min",
    "Max": "max",
}


@dataclass(frozen=True)
class Size:
    """A variable, whose operand is its number, or an operation on two sizes."""

    operation: str
    operands: tuple[Any, ...]
    example: int = field(compare=False)
    variables: frozenset[int] = field(compare=False)

    def __add__(self, other: "Dim") -> "Dim":
        return derive("add", self, other)

    def __mul__(self, other: "Dim") -> "Dim":
        return derive("mul", self, other)

    def __sub__(self, other: "Dim") -> "Dim":
        return derive("sub", self, other)

    def __rsub__(self, other: "Dim") -> "Dim":
        return derive("sub", other, self)

    def __floordiv__(self, other: "Dim") -> "Dim":
        return derive("floordiv", self, other)

    __radd__, __rmul__ = __add__, __mul__


Dim: TypeAlias = int | Size


def example(size: Dim) -> int:
    return size.example if isinstance(size, Size) else size


def derive(operation: str, x: Dim, y: Dim) -> Dim:
    result: int = _apply(operation, example(x), example(y))
    if variables := frozenset().union(*(each.variables for each in (x, y) if isinstance(each, Size))):
        return Size(operation, (x, y), result, variables)
    return result


def _apply(operation: str, x: Any, y: Any) -> Any:
    if operation not in ("min", "max"):
        return getattr(operator, operation)(x, y)
    if isinstance(x, int) and isinstance(y, int):
        return min(x, y) if operation == "min" else max(x, y)
    return getattr(y, operation)(x) if isinstance(x, int) else getattr(x, operation)(y)


def evaluate(size: Dim, variables: Mapping[int, Any]) -> Any:
    """The variables are ints, or a graph's symbols."""
    if not isinstance(size, Size):
        return size
    if size.operation == "variable":
        return variables[size.operands[0]]
    return _apply(size.operation, *(evaluate(each, variables) for each in size.operands))


class Sizes:
    """The variables of a traced graph. A size is one if it cannot be derived from the earlier ones."""

    def __init__(self, graph: Graph) -> None:
        self.sources: list[Node] = []  # the node that gives each variable
        self.examples: list[int] = []
        self._graph = graph
        self._known: dict[Any, Dim] = {}
        inputs = graph.find_nodes(op="placeholder")
        for node in inputs:
            self._note(value(node), node)
        for node in list(graph.nodes):
            self._note(value(node), node)
            if is_tensor(node) and value(node)._has_symbolic_sizes_strides:
                self._note_tensor(node, inputs[-1] if node.op == "placeholder" else node)

    def of(self, size: Any) -> Dim:
        return size if isinstance(size, int) else self._convert(size.node.expr)

    def stride_of(self, stride: Any) -> Dim:
        """PyTorch keeps an empty tensor's strides above 0, which would hide that the others are dense."""
        if isinstance(stride, int):
            return stride
        known = self._known.get(stride.node.expr)
        is_variable = isinstance(known, Size) and known.operation == "variable"
        return self._convert(stride.node.expr if is_variable else _unclamped(stride.node.expr))

    def detach_queries(self) -> None:
        """A tensor that is only asked for its size need not exist."""
        for node in list(self._graph.nodes):
            if node.target in QUERIES and node not in self.sources:
                size = self.of(value(node))
                numbers = size.variables if isinstance(size, Size) else ()
                node.target, node.args = evaluate, (size, {at: self.sources[at] for at in numbers})

    def _note_tensor(self, node: Node, place: Node) -> None:
        x = value(node)
        if x.layout != torch.strided or x.is_nested:
            return
        for query, sizes in ((aten.sym_size.int, x.shape), (aten.sym_stride.int, x.stride())):
            for axis, size in enumerate(sizes):
                if self._is_new(size):
                    with self._graph.inserting_after(place):
                        source = self._graph.call_function(query, (node, axis))
                    source.meta["val"] = size
                    self._note(size, source)

    def _is_new(self, size: Any) -> bool:
        if not isinstance(size, torch.SymInt):
            return False
        try:
            self.of(size)
        except Declined:
            return True
        return False

    def _note(self, size: Any, source: Node) -> None:
        if self._is_new(size):
            number = len(self.sources)
            self._known[size.node.expr] = Size("variable", (number,), estimate(size), frozenset([number]))
            self.sources.append(source)
            self.examples.append(estimate(size))

    def _convert(self, expression: Any) -> Dim:
        if expression.is_Integer:
            return int(expression)
        if expression not in self._known:
            operation, operands = _OPERATIONS.get(type(expression).__name__), expression.args
            if expression.is_Pow and operands[1].is_Integer and operands[1] > 0:
                operation, operands = "mul", [operands[0]] * int(operands[1])
            if operation is None:
                raise Declined(f"the size {expression} is not known before it runs")
            combine = functools.partial(derive, operation)
            self._known[expression] = functools.reduce(combine, map(self._convert, operands))
        return self._known[expression]


@functools.lru_cache(maxsize=1024)
def _unclamped(stride: Any) -> Any:
    return stride.replace(
        lambda part: type(part).__name__ == "Max" and len(part.args) == 2 and 1 in part.args,
        lambda part: part.args[0] * part.args[1],
    )
