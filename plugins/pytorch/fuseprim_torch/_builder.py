"""What rules write a recipe with: views, operations, and arithmetic with PyTorch's conversions."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fuseprim._core import binary_algorithms, eltwise_algorithms
from torch.fx import Node

from fuseprim_torch._nodes import Declined, part, value, wide
from fuseprim_torch._recipe import Definition, Operation, Origin, Recipe, Value
from fuseprim_torch._sizes import Dim, Size, Sizes, example

_LARGEST_EXACT = 2**53  # the library's constants are doubles
_ELEMENTWISE = ("reorder", "fill", "iota", "eltwise", "eltwise_backward", "binary", "select")
_KEEPING_THE_TYPE = ("min", "max", "bitwise_and", "bitwise_or", "bitwise_xor")


@dataclass(frozen=True)
class Number:
    """A float or a bool that the host computes in each call."""

    node: Node


def broadcast_shape(*tensors: Value) -> tuple[Dim, ...]:
    columns = itertools.zip_longest(*(reversed(x.shape) for x in tensors), fillvalue=1)
    return tuple(max(sizes, key=lambda size: (example(size) != 1, size != 1)) for sizes in columns)[::-1]


def is_integer(dtype: torch.dtype) -> bool:
    return not dtype.is_floating_point and dtype != torch.bool


class Builder:
    """Arithmetic gives f32, f64 or s64 unless it is told otherwise, so only a rule's result is rounded."""

    def __init__(self, sizes: Sizes, device: torch.device) -> None:
        self.recipe, self.device = Recipe(), device
        self.numbers: dict[tuple[Node, torch.dtype], Value] = {}
        self.frozen: set[Value] = set()
        self.node: Node  # that is being translated
        self._sizes = sizes
        self._origin = -1
        self._latest: Value | None = None

    def begin(self, node: Node, function: str, name: str) -> None:
        self.node, self._origin, self._latest = node, len(self.recipe.origins), None
        self.recipe.origins.append(Origin("elementwise", name, self._origin))
        self.report_as(function)

    def report_as(self, function: str) -> None:
        """For the node's operations from here on, but for the elementwise ones."""
        self.recipe.origins.append(self.recipe.origins[-1]._replace(function=function))

    # Sizes and tensors

    def size(self, size: Any, *, is_stride: bool = False) -> Dim:
        converted = self._sizes.stride_of(size) if is_stride else self._sizes.of(size)
        if isinstance(converted, Size):
            self.recipe.variables.update({at: self._sizes.examples[at] for at in converted.variables})
        return converted

    def shape_of(self, fake: torch.Tensor) -> tuple[Dim, ...]:
        return tuple(map(self.size, fake.shape))

    def strides_of(self, fake: torch.Tensor) -> tuple[Dim, ...]:
        return tuple(self.size(each, is_stride=True) for each in fake.stride())

    def input(self, fake: torch.Tensor) -> Value:
        x = Value(self.shape_of(fake), fake.dtype)
        self.recipe.inputs[x] = self.strides_of(fake)
        return x

    def tensor(self, shape: Sequence[Dim], dtype: Any) -> Value:
        return self._define(Value(tuple(shape), dtype, self._origin, is_view=False), "add_tensor")

    def fake(self, index: int | None = None) -> Any:
        """The node's result as it was traced, or one of several."""
        return value(self.node) if index is None else value(self.node)[index]

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.fake().dtype
        return dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.shape_of(self.fake())

    def result(self, index: int | None = None) -> Value:
        return self.tensor(self.shape_of(self.fake(index)), self.fake(index).dtype)

    def result_if_used(self, index: int) -> Value | None:
        return self.result(index) if part(self.node, index) else None

    def _define(self, result: Value, method: str, *args: Any) -> Value:
        self.recipe.steps.append(Definition(result, method, args))
        return result

    # Views

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        if tuple(shape) == x.shape:
            return x
        return self._define(Value(tuple(shape), x.dtype, x.maker), "reshape", x, tuple(shape))

    def permute(self, x: Value, axes: Sequence[int]) -> Value:
        axes = tuple(axis % x.ndim for axis in axes)
        if axes == tuple(range(x.ndim)):
            return x
        return self._define(
            Value(tuple(x.shape[axis] for axis in axes), x.dtype, x.maker), "permute", x, axes
        )

    def transpose(self, x: Value, one: int = -2, other: int = -1) -> Value:
        axes = list(range(x.ndim))
        axes[one], axes[other] = axes[other], axes[one]
        return self.permute(x, axes)

    def slice(self, x: Value, axis: int, begin: Dim, size: Dim, step: int = 1) -> Value:
        if (begin, size, step) == (0, x.shape[axis], 1):
            return x
        shape = list(x.shape)
        shape[axis] = size
        return self._define(Value(tuple(shape), x.dtype, x.maker), "slice", x, axis, begin, size, step)

    def unsqueeze(self, x: Value, axis: int) -> Value:
        axis %= x.ndim + 1
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def squeeze(self, x: Value, axis: int) -> Value:
        axis %= x.ndim
        return self.reshape(x, (*x.shape[:axis], *x.shape[axis + 1 :]))

    def broadcast(self, x: Value, shape: Sequence[Dim]) -> Value:
        if tuple(shape) == x.shape:
            return x
        return self._define(Value(tuple(shape), x.dtype, x.maker), "broadcast", x, tuple(shape))

    def reinterpret(self, x: Value, shape: Sequence[Dim], dtype: str, offset: Dim = 0) -> Value:
        """The memory of a row-major tensor that is no view, from a byte on."""
        return self._define(Value(tuple(shape), dtype), "reinterpret", x, tuple(shape), dtype, None, offset)

    # Operations

    def emit(self, factory: str, *args: Any, **attributes: Any) -> None:
        """The arguments are those of `PrimitiveDesc`'s factory, without the engine and the attributes."""
        origin = self._origin if factory in _ELEMENTWISE else len(self.recipe.origins) - 1
        self.recipe.steps.append(Operation(factory, args, origin, **attributes))
        self._latest = None

    def compute(self, result: Value, factory: str, *args: Any, **attributes: Any) -> Value:
        """For the factories whose last argument is their one result."""
        self.emit(factory, *args, result, **attributes)
        self._latest = result
        return result

    def copy(self, x: Value) -> Value:
        return self.compute(self.tensor(x.shape, x.dtype), "reorder", x)

    def assign(self, target: Value, x: Value) -> None:
        self.emit("reorder", self.broadcast(self.convert(x, target.dtype), target.shape), target)

    def full(self, shape: Sequence[Dim], number: Any, dtype: torch.dtype) -> Value:
        if isinstance(number, complex):
            raise Declined("a constant is complex")
        if is_integer(dtype):
            limits = torch.iinfo(dtype)
            if not max(limits.min, -_LARGEST_EXACT) <= number <= min(limits.max, _LARGEST_EXACT):
                raise Declined(f"the constant {number} is too large")
            number = int(number)
        elif dtype.is_floating_point and torch.finfo(dtype).max < abs(number) < math.inf:
            raise Declined(f"the constant {number} is too large")
        return self.compute(self.tensor(shape, dtype), "fill", float(number))

    def iota(self, size: Dim, start: int = 0, step: int = 1) -> Value:
        return self.compute(self.tensor((size,), torch.int64), "iota", 0, start, step)

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        """By the library's rules, which round to the nearest integer and saturate."""
        return x if x.dtype == dtype else self.compute(self.tensor(x.shape, dtype), "reorder", x)

    def convert(self, x: Value, dtype: torch.dtype) -> Value:
        """By PyTorch's rules, which truncate and wrap."""
        if x.dtype == dtype or x.dtype == torch.bool:
            return self.cast(x, dtype)
        if dtype.is_floating_point and dtype.itemsize == 1:
            raise Declined(f"it converts to {dtype}, and the library would saturate")
        if not is_integer(dtype):
            return self.cast(x, dtype)
        if x.dtype.is_floating_point:
            x = self.cast(self.truncate(x), torch.int64)
        limits, given = torch.iinfo(dtype), torch.iinfo(x.dtype)
        if given.min < limits.min or given.max > limits.max:
            low_bits = self.binary("bitwise_and", self.binary("sub", x, limits.min), 2**limits.bits - 1)
            x = self.binary("add", low_bits, limits.min)
        return self.cast(x, dtype)

    def operand(self, given: Any, dtype: torch.dtype, *, is_rounded: bool = False) -> Value:
        """An argument of arithmetic in `dtype`. A lone float stays wide unless `is_rounded`."""
        if dtype.is_floating_point and not is_rounded and getattr(given, "ndim", 0) == 0:
            dtype = wide(dtype)
        if isinstance(given, Number):
            return self.numbers.setdefault((given.node, dtype), Value((), dtype))
        if isinstance(given, Size):
            given = self._define(Value((), torch.int64), "add_size_value", given)
        if not isinstance(given, Value):
            return self.full((), given, dtype)
        is_widened = dtype == torch.float32 and given.dtype in (torch.bfloat16, torch.float16)
        return given if is_widened else self.convert(given, dtype)

    def _operands(self, *given: Any) -> tuple[list[Value], torch.dtype]:
        dtype = functools.reduce(torch.promote_types, (x.dtype for x in given if isinstance(x, Value)))
        return [x if isinstance(x, Value) else self.operand(x, wide(dtype)) for x in given], dtype

    def unary(self, alg: str, x: Value, alpha: Any = None, beta: Any = None) -> Value:
        dtype = torch.bool if alg == "logical_not" else wide(x.dtype)
        return self.compute(self.tensor(x.shape, dtype), "eltwise", alg, *_parameters(alg, alpha, beta), x)

    def gradient(self, alg: str, source: str, x: Value, gradient: Value, alpha: Any = None) -> Value:
        result = self.tensor(x.shape, wide(self.dtype))
        return self.compute(
            result, "eltwise_backward", alg, *_parameters(alg, alpha, None), source, x, gradient
        )

    def binary(self, alg: str, x: Any, y: Any) -> Value:
        operands, dtype = self._operands(x, y)
        if binary_algorithms[alg].compares:
            dtype = torch.bool
        elif alg not in _KEEPING_THE_TYPE or not (isinstance(x, Value) and isinstance(y, Value)):
            dtype = wide(dtype)
        return self.compute(self.tensor(broadcast_shape(*operands), dtype), "binary", alg, *operands)

    def select(self, condition: Value, x: Any, y: Any) -> Value:
        operands, dtype = self._operands(x, y)
        if not (isinstance(x, Value) and isinstance(y, Value)):
            dtype = wide(dtype)
        result = self.tensor(broadcast_shape(condition, *operands), dtype)
        return self.compute(result, "select", condition, *operands)

    def truncate(self, x: Value) -> Value:
        return self.select(self.binary("lt", x, 0), self.unary("ceil", x), self.unary("floor", x))

    def reduce(self, alg: str, x: Value, axes: Sequence[int], keeps_axes: bool, dtype: Any = None) -> Value:
        axes = [axis % x.ndim for axis in axes] if x.ndim else []
        shape = [1 if at in axes else size for at, size in enumerate(x.shape) if keeps_axes or at not in axes]
        result = self.tensor(shape, dtype or wide(x.dtype))
        return self.compute(result, "reduction", alg, sum(1 << axis for axis in axes), x)

    def finish(self, x: Value, fake: torch.Tensor) -> Value:
        """A rule's result, in the traced type and shape, and in memory that no other node's result has."""
        if x is self._latest and x.dtype == torch.float32 and fake.dtype in (torch.bfloat16, torch.float16):
            x.dtype = fake.dtype  # Unlike a cast, this lets fusion skip the rounding.
        x = self.broadcast(self.convert(x, fake.dtype), self.shape_of(fake))
        return x if x.maker == self._origin else self.copy(x)


def _parameters(alg: str, *given: Any) -> list[float]:
    if any(isinstance(each, Number | Size | complex) for each in given):
        raise Declined("a parameter changes between calls")
    usual = [*eltwise_algorithms[alg].usual_parameters, None, None]
    return [
        float((default or 0) if each is None else each) for each, default in zip(given, usual, strict=False)
    ]


def element_count(shape: Sequence[Dim]) -> Dim:
    count: Dim = functools.reduce(operator.mul, shape) if shape else 1
    return count
