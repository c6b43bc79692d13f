from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import fuseprim as fp
import torch

from bench.operations.softmax import shrunk_shape
from bench.problem import Operands, Operation, Problem, Shape, Tensor

Indexing = Literal["slices", "elements"]
Spread = Literal["even", "zipf", "equal"]


@dataclass(frozen=True)
class _Indexed(Operation):
    """The inputs are the values and the indices. Indices of slices have one axis."""

    table: Shape
    axis: int = 0
    indexing: Indexing = "slices"
    spread: Spread = "even"

    def __str__(self) -> str:
        name = type(self).__name__.lower()
        return f"{name} of {self.indexing} along {self.axis} of {list(self.table)}, {self.spread} indices"

    def selected(self, indices: Shape) -> Shape:
        if self.indexing == "elements":
            return indices
        return (*self.table[: self.axis], *indices, *self.table[self.axis + 1 :])

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.table

    def prepare(self, operands: Operands) -> None:
        indices, size = operands.inputs[1], self.table[self.axis]
        drawn = torch.rand(indices.shape, device=indices.device, dtype=torch.float64)
        places = {"even": drawn * size, "zipf": (drawn * math.log(size)).expm1(), "equal": drawn * 0}
        indices.copy_(places[self.spread])

    def shrunk(self, problem: Problem) -> Problem:
        inputs = tuple(replace(each, shape=shrunk_shape(each.shape)) for each in problem.inputs)
        post_ops = tuple(
            (alg, replace(each, shape=shrunk_shape(each.shape)) if isinstance(each, Tensor) else each)
            for alg, each in problem.post_ops
        )
        smaller = replace(self, table=shrunk_shape(self.table))
        return replace(problem, inputs=inputs, post_ops=post_ops, operation=smaller)


@dataclass(frozen=True)
class Gather(_Indexed):
    def arguments(self) -> Sequence[int]:
        return fp.Arg.DST, fp.Arg.SRC, fp.Arg.INDICES

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return self.selected(inputs[1])

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.gather(engine, self.indexing, self.axis, inputs[0], inputs[1], dst, attr)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        take = torch.index_select if self.indexing == "slices" else torch.gather
        return take(inputs[0], self.axis, inputs[1].long())


@dataclass(frozen=True)
class Gradient(_Indexed):
    def arguments(self) -> Sequence[int]:
        return fp.Arg.DIFF_SRC, fp.Arg.DIFF_DST, fp.Arg.INDICES

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.gather_backward(
            engine, self.indexing, self.axis, fp.GatherParams(), inputs[1], inputs[0], dst, attr
        )

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        incoming, indices = inputs[0], inputs[1].long()
        if self.indexing == "elements":
            return incoming.new_zeros(self.table).scatter_add_(self.axis, indices, incoming)
        if self.axis == 0 and len(self.table) == 2:
            gradient: torch.Tensor = torch.ops.aten.embedding_dense_backward(
                incoming, indices, self.table[0], -1, False
            )
            return gradient
        return incoming.new_zeros(self.table).index_add_(self.axis, indices, incoming)


@dataclass(frozen=True)
class Scatter(_Indexed):
    """Its indices are a permutation, so that the whole result can be checked."""

    def arguments(self) -> Sequence[int]:
        return fp.Arg.DST, fp.Arg.SRC, fp.Arg.INDICES

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        return fp.PrimitiveDesc.scatter(
            engine, "assign", self.indexing, self.axis, inputs[0], inputs[1], dst, attr
        )

    def prepare(self, operands: Operands) -> None:
        indices = operands.inputs[1]
        axis = self.axis if self.indexing == "elements" else 0
        indices.copy_(torch.rand(indices.shape, device=indices.device).argsort(axis))

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        return self.eager(inputs)()

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        out, indices = torch.empty_like(inputs[0]), inputs[1].long()
        write = out.index_copy_ if self.indexing == "slices" else out.scatter_
        return lambda: write(self.axis, indices, inputs[0])


def gather(table: Tensor, indices: Shape, axis: int = 0, spread: Spread = "even") -> Problem:
    """Indices with the table's rank take elements, unless that is 1."""
    operation = Gather(table.shape, axis, _indexing(indices), spread)
    return Problem("gather", (table, Tensor("s64", indices)), operation=operation)


def gather_gradient(table: Tensor, indices: Shape, axis: int = 0, spread: Spread = "even") -> Problem:
    operation = Gradient(table.shape, axis, _indexing(indices), spread)
    inputs = (Tensor(table.dtype, operation.selected(indices)), Tensor("s64", indices))
    return Problem("gather_backward", inputs, operation=operation)


def scatter(table: Tensor, axis: int = 0, indexing: Indexing = "slices") -> Problem:
    indices = Tensor("s64", table.shape if indexing == "elements" else (table.shape[axis],))
    return Problem("scatter", (table, indices), operation=Scatter(table.shape, axis, indexing))


def _indexing(indices: Shape) -> Indexing:
    return "slices" if len(indices) == 1 else "elements"
