"""What a row computes, as plain data that each contender translates for itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from bench.contenders.contender import Contender, Declined

if TYPE_CHECKING:
    import fuseprim as fp
    import torch

Shape = tuple[int, ...]
FURTHER_OUTPUTS = ("store", "reduce")
SEED = 1  # of dropout
INTEGER_TYPES = ("s8", "u8", "s32", "s64")
NIBBLE_TYPES = ("s4", "u4", "f4_e2m1")
COMPARISONS = ("eq", "lt", "gt", "ge")


@dataclass(frozen=True)
class Layout:
    """Dense and row-major by default. All counts are in elements."""

    order: tuple[int, ...] = ()  # the dimensions from outermost to innermost
    padding: int = 0  # after each innermost run
    offset: int = 0  # from an aligned address
    step: int = 1  # the innermost stride

    def strides(self, shape: Shape) -> Shape:
        strides = [0] * len(shape)
        stride, padding = self.step, self.padding
        for axis in reversed(self.order or range(len(shape))):
            strides[axis] = stride
            stride, padding = stride * shape[axis] + padding, 0
        return tuple(strides)

    def __str__(self) -> str:
        changed = {name: value for name, value in vars(self).items() if value != getattr(DENSE, name)}
        return "".join(f" {name} {value}" for name, value in changed.items())


def channels_last(rank: int) -> Layout:
    return Layout(order=(0, *range(2, rank), 1))


def per_axis(value: int | Shape, rank: int) -> Shape:
    """One number stands for every axis."""
    return (value,) * rank if isinstance(value, int) else value


DENSE = Layout()
COLUMN_MAJOR = Layout(order=(1, 0))
CHANNELS_LAST = channels_last(4)


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: Shape
    layout: Layout = DENSE

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}{self.layout}"


@dataclass(frozen=True)
class Scheme:
    """How a tensor is quantized. PyTorch holds the 4-bit types and e8m0 as bytes."""

    dtype: str
    groups: tuple[int, int]  # along the last two axes; -1 is a whole one
    scales: str = "f32"
    zero_points: str = ""
    dense_axis: int = -1  # or -2
    scales_dense_axis: int = -1  # and that of the zero points

    def __str__(self) -> str:
        zero_points = f" and {self.zero_points} zero points" if self.zero_points else ""
        return f"{self.dtype} with {self.scales} scales{zero_points} by {list(self.groups)}"

    def groups_in(self, shape: Sequence[int]) -> Shape:
        return tuple(
            size if group < 0 else group for size, group in zip(shape[-2:], self.groups, strict=True)
        )

    @property
    def parts(self) -> list[tuple[str, int]]:
        """The type and the dense axis of the elements, the scales and any zero points."""
        parameters = [(dtype, self.scales_dense_axis) for dtype in (self.scales, self.zero_points) if dtype]
        return [(self.dtype, self.dense_axis), *parameters]

    def tensors(self, shape: Shape) -> list[Tensor]:
        """What holds each of the parts."""
        counts = (-(-size // group) for size, group in zip(shape[-2:], self.groups_in(shape), strict=True))
        blocks, rank, tensors = (*shape[:-2], *counts), len(shape), []
        for (dtype, axis), whole in zip(self.parts, (shape, blocks, blocks), strict=False):
            sizes = list(whole)
            sizes[axis] //= 2 if dtype in NIBBLE_TYPES else 1
            layout = DENSE if axis == -1 else Layout(order=(*range(rank - 2), rank - 1, rank - 2))
            tensors.append(Tensor("u8" if dtype in (*NIBBLE_TYPES, "e8m0") else dtype, tuple(sizes), layout))
        return tensors


# An eltwise algorithm alone, or a binary one with its operand. Also "store" and "reduce" (a sum) with their
# outputs, "dropout" with its p, and "restore" with its step.
PostOp = tuple[str, Tensor | float | None]


@dataclass(frozen=True)
class Problem:
    primitive: str  # the name of the function in the Python package
    inputs: tuple[Tensor, ...]
    alg: str = ""
    axes: tuple[int, ...] = ()
    bias: Tensor | None = None
    input_scales: bool = False  # one for each row of src and each column of weights
    packed_weights: bool = False  # reordered beforehand into a layout of the contender's choice
    scale_mask: int | None = None
    post_ops: tuple[PostOp, ...] = ()
    dtype: str = ""  # of dst; the first input's by default
    layout: Layout = DENSE
    operation: Operation | None = None
    pre_ops: tuple[PostOp, ...] = ()  # on the first input
    quantized: Scheme | None = None  # of dst, whose scales the primitive computes

    def after(self, alg: str, operand: Tensor | float | None = None) -> Problem:
        return replace(self, pre_ops=(*self.pre_ops, (alg, operand)))

    def then(self, alg: str, operand: Tensor | float | None = None) -> Problem:
        return replace(self, post_ops=(*self.post_ops, (alg, operand)))

    def then_full(self, alg: str, layout: Layout = DENSE) -> Problem:
        """Appends a binary post-op whose operand has dst's type and shape."""
        return self.then(alg, replace(self.dst, layout=layout))

    def scaled(self, mask: int) -> Problem:
        return replace(self, scale_mask=mask)

    def biased(self, dtype: str = "") -> Problem:
        return replace(self, bias=Tensor(dtype or self.dst.dtype, self.dst.shape[-1:]))

    def quantized_to(self, scheme: Scheme) -> Problem:
        return replace(self, quantized=scheme)

    def packed(self) -> Problem:
        return replace(self, packed_weights=True)

    def to(self, dtype: str = "", layout: Layout = DENSE) -> Problem:
        return replace(self, dtype=dtype or self.dtype, layout=layout)

    @property
    def dst(self) -> Tensor:
        """Before it is quantized."""
        return Tensor(self.dtype or self.inputs[0].dtype, self._dst_shape(), self.layout)

    @property
    def has_epilogue(self) -> bool:
        return bool(self.bias or self.input_scales or self.post_ops or self.scale_mask is not None)

    @property
    def is_random(self) -> bool:
        in_a_chain = any(alg == "dropout" for alg, _ in (*self.pre_ops, *self.post_ops))
        return in_a_chain or bool(self.operation and self.operation.is_random)

    def _dst_shape(self) -> Shape:
        shapes = [tensor.shape for tensor in self.inputs]
        if self.operation:
            return self.operation.dst_shape(shapes)
        first, last = shapes[0], shapes[-1]
        if self.primitive == "matmul":
            columns = last[-1:] if len(last) > 1 else ()
            return _broadcast([first[:-2], last[:-2]]) + first[-2:-1] + columns
        if self.primitive == "reduce":
            return tuple(size for axis, size in enumerate(first) if axis not in self.axes)
        if self.primitive == "concat":
            (axis,) = self.axes
            return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])
        return _broadcast(shapes)

    def shrunk(self) -> Problem:
        """A small likeness: equal sizes stay equal, and each keeps its remainder by 16."""

        def shrink(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return replace(value, shape=tuple(min(size, 32 + size % 48) for size in value.shape))

        def fitted(chain: tuple[PostOp, ...], shape: Shape) -> tuple[PostOp, ...]:
            def fit(operand: Tensor) -> Tensor:
                sizes = zip(operand.shape, shape[len(shape) - len(operand.shape) :], strict=True)
                return replace(operand, shape=tuple(1 if own == 1 else size for own, size in sizes))

            return tuple((alg, fit(each) if isinstance(each, Tensor) else each) for alg, each in chain)

        if self.operation:
            small = self.operation.shrunk(self)
        else:
            small = replace(self, inputs=tuple(map(shrink, self.inputs)), bias=shrink(self.bias))
        return replace(
            small,
            pre_ops=fitted(small.pre_ops, small.inputs[0].shape),
            post_ops=fitted(small.post_ops, small.dst.shape),
        )

    def __str__(self) -> str:
        steps = [alg if operand is None else f"{alg} {operand}" for alg, operand in self.pre_ops]
        steps += [f"{self.operation or self.alg or self.primitive}({', '.join(map(str, self.inputs))})"]
        steps += [f"axes {list(self.axes)}"] if self.axes else []
        steps += ["packed weights"] if self.packed_weights else []
        steps += ["input scales"] if self.input_scales else []
        steps += ["bias"] if self.bias else []
        steps += [] if self.scale_mask is None else [f"scale mask {self.scale_mask:#b}"]
        steps += [alg if operand is None else f"{alg} {operand}" for alg, operand in self.post_ops]
        return f"{'; '.join(steps)} -> {self.quantized or self.dst}"


@dataclass
class Operands:
    """A problem's tensors, on the device that will use them."""

    problem: Problem
    inputs: list[torch.Tensor]
    bias: torch.Tensor | None
    input_scales: list[torch.Tensor]  # [M, 1] and [1, N], or none
    scales: torch.Tensor | None  # of dst's rank, with size 1 outside the mask
    post_ops: list[tuple[str, torch.Tensor | float | None]]
    dst: torch.Tensor
    pre_ops: list[tuple[str, torch.Tensor | float | None]] = field(default_factory=list)
    dst_parameters: list[torch.Tensor] = field(default_factory=list)  # computed scales and zero points

    @property
    def bytes_moved(self) -> int:
        """Each input read once and dst written once."""
        operands = [operand for _, operand in (*self.pre_ops, *self.post_ops)]
        everything = [*self.inputs, self.bias, *self.input_scales, self.scales, *operands, self.dst]
        return sum(getattr(value, "nbytes", 0) for value in (*everything, *self.dst_parameters))


class Operation(ABC):
    """What the benchmark needs to know of a primitive that has parameters of its own.

    Subclasses are frozen dataclasses. `Problem.primitive` is then the primitive's kind.
    """

    # How many roundings of a 16-bit result its error may come to. More than 1 is for primitives whose
    # definition rounds the terms of a sum to that type.
    roundings = 1

    @property
    def is_random(self) -> bool:
        return False

    @abstractmethod
    def arguments(self) -> Sequence[int]:
        """The ids of the main output and of each of the inputs. Other outputs are allocated."""

    @abstractmethod
    def dst_shape(self, inputs: Sequence[Shape]) -> Shape: ...

    @abstractmethod
    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        """Weights to be packed come in the layout any."""

    @abstractmethod
    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        """The main output in PyTorch, before scales and post-ops. The reference passes f64 inputs."""

    @abstractmethod
    def shrunk(self, problem: Problem) -> Problem:
        """A small likeness of the problem, for tests."""

    def prepare(self, operands: Operands) -> None:
        """Rewrites drawn values, where they must keep a rule or have another spread."""
        return

    def viewed(self, inputs: Sequence[torch.Tensor]) -> Sequence[object]:
        """The inputs in their own types, where PyTorch holds those as bytes."""
        return inputs

    def derived_arguments(self, inputs: Sequence[torch.Tensor]) -> dict[int, torch.Tensor]:
        """Further arguments by id, which fuseprim works out before it is timed."""
        return {}

    def runs_before(self, operands: Operands) -> Operands | None:
        """A primitive that is timed with this one, and writes some of its inputs."""
        return None

    def side_outputs(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """What a compiled peer has to compute as well."""
        return []

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        """What PyTorch is timed on. A gradient overrides this to run its forward pass beforehand."""
        return lambda: self.evaluate(inputs)

    def peer(self, name: str, operands: Operands) -> Contender:
        """The contenders `bare`, `numpy`, `onednn`, `cudnn`, `flex`, `tinygemm` and `onnxruntime`."""
        raise Declined("it has no such primitive")


def _broadcast(shapes: list[Shape]) -> Shape:
    from_the_right = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(max(sizes) for sizes in from_the_right)[::-1]


def tensor(dtype: str, *shape: int, layout: Layout = DENSE) -> Tensor:
    return Tensor(dtype, shape, layout)


def reorder(src: Tensor) -> Problem:
    return Problem("reorder", (src,))


def transpose(dtype: str, rows: int, columns: int) -> Problem:
    return reorder(tensor(dtype, rows, columns, layout=COLUMN_MAJOR))


def concat(axis: int, *sources: Tensor) -> Problem:
    return Problem("concat", sources, axes=(axis,))


def eltwise(alg: str, src: Tensor) -> Problem:
    return Problem("eltwise", (src,), alg)


def binary(alg: str, left: Tensor, right: Tensor | None = None) -> Problem:
    """Without `right`, both inputs are described by `left`."""
    return Problem("binary", (left, right or left), alg, dtype="bool" if alg in COMPARISONS else "")


def reduce(alg: str, src: Tensor, *axes: int) -> Problem:
    return Problem("reduce", (src,), alg, axes, dtype="s64" if alg.startswith("arg") else "")


def matmul(src: Tensor, weights: Tensor) -> Problem:
    return Problem("matmul", (src, weights), dtype="s32" if src.dtype in INTEGER_TYPES else "")


def linear(dtype: str, m: int, n: int, k: int) -> Problem:
    """A layer whose weights are stored [N, K]."""
    return matmul(tensor(dtype, m, k), tensor(dtype, k, n, layout=COLUMN_MAJOR))


def transposed_product(dtype: str, rows: int, columns: int) -> Problem:
    """A^T B, where both are row-major [rows, columns]."""
    return matmul(tensor(dtype, columns, rows, layout=COLUMN_MAJOR), tensor(dtype, rows, columns))
