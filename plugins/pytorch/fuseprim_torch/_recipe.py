"""The calls that build one of the library's graphs, as plain data.

A recipe is followed once for each variant of its graph: other frozen weights, input layouts or TF32 settings.
It is also what the disk cache holds.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import fuseprim as fp
from fuseprim._libraries import data_type_of

from fuseprim_torch._sizes import Dim, Size, evaluate

REFUSALS = (ValueError, TypeError, NotImplementedError)
type_name = functools.cache(data_type_of)


@dataclass(eq=False, slots=True)
class Value:
    """A tensor of the graph, or a view of one."""

    shape: tuple[Dim, ...]
    dtype: Any  # PyTorch's, or the name of a 4-bit type
    maker: int | None = None  # the origin that made its memory
    is_view: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(slots=True)
class Params:
    """One of the library's records, such as `ConvolutionParams`."""

    name: str
    fields: dict[str, Any]


@dataclass(slots=True)
class Definition:
    """A method of the graph that gives a tensor."""

    result: Value
    method: str
    args: tuple[Any, ...]


@dataclass(slots=True)
class Operation:
    factory: str
    args: tuple[Any, ...]
    origin: int
    math: str | None = None  # which of PyTorch's switches for TF32 applies
    dropout: float | None = None  # as a post-op
    seed: Value | None = None
    quantization: dict[int, Params] | None = None


class Origin(NamedTuple):
    """What operations stand for, in the words of a report."""

    function: str
    operator: str
    node: int  # the same for all origins of a traced node


@dataclass
class Recipe:
    inputs: dict[Value, tuple[Dim, ...]] = field(default_factory=dict)  # each with its strides
    steps: list[Definition | Operation] = field(default_factory=list)
    outputs: list[tuple[Value, tuple[Dim, ...] | None]] = field(default_factory=list)  # None: any strides
    variables: dict[int, int] = field(default_factory=dict)  # each with its example
    origins: list[Origin] = field(default_factory=list)


@dataclass
class Variant:
    """What a recipe leaves open. Inputs go by their positions."""

    attr: fp.Attr = field(default_factory=fp.Attr)
    nan: str | None = None
    math: Mapping[str, str] = field(default_factory=dict)
    strides: Mapping[int, tuple[Dim, ...]] = field(default_factory=dict)
    constants: Mapping[int, int] = field(default_factory=dict)  # the addresses of frozen inputs


def follow(recipe: Recipe, engine: fp.Engine, variant: Variant) -> fp.Graph:
    """The graph, not yet compiled. Raises one of `REFUSALS`."""
    return _Follower(recipe, engine, variant).graph


class _Follower:
    def __init__(self, recipe: Recipe, engine: fp.Engine, variant: Variant) -> None:
        self.graph = graph = fp.Graph(engine, variant.attr)
        self._recipe, self._engine, self._variant = recipe, engine, variant
        self._symbols = {number: graph.add_size(example) for number, example in recipe.variables.items()}
        self._made: dict[Value | Size, Any] = {}
        for position, (x, strides) in enumerate(recipe.inputs.items()):
            self._made[x] = self._input(position, x, variant.strides.get(position, strides))
        for step in recipe.steps:
            if isinstance(step, Operation):
                self._operation(step)
            elif step.method == "add_tensor":
                self._made[step.result] = graph.add_tensor(*self._shape_and_type(step.result))
            else:
                self._made[step.result] = getattr(graph, step.method)(*self._resolve(step.args))
        for x, wanted in recipe.outputs:
            if wanted is None:
                graph.add_output_any(self._made[x])
            else:
                graph.add_output(self._made[x], self._resolve(wanted))

    def _shape_and_type(self, x: Value) -> tuple[Any, str]:
        return self._resolve(x.shape), type_name(x.dtype)

    def _input(self, position: int, x: Value, strides: tuple[Dim, ...]) -> fp.MemoryDesc:
        layout = (*self._shape_and_type(x), self._resolve(strides))
        if position not in self._variant.constants:
            return self.graph.add_input(*layout)
        address = self._variant.constants[position]
        return self.graph.add_constant(fp.Memory.wrap(self._engine, fp.MemoryDesc(*layout), address))

    def _operation(self, step: Operation) -> None:
        attr, seeded = fp.Attr(), fp.Arg.DST
        if self._variant.nan:
            attr.set_nan_mode(self._variant.nan)
        if step.math and step.math in self._variant.math:
            attr.set_math_mode(self._variant.math[step.math])
        if step.dropout is not None:
            attr.set_post_ops(fp.PostOps().append_dropout(step.dropout, 0, 0, "seed"))
            seeded = fp.Arg.post_op(0)
        for arg, quantization in (step.quantization or {}).items():
            attr.set_quantization(arg, self._resolve(quantization))
        desc = getattr(fp.PrimitiveDesc, step.factory)(self._engine, *self._resolve(step.args), attr)
        seeds = {fp.Arg.seed(seeded): self._made[step.seed]} if step.seed else None
        # A number is shared by all that use it, and is not worth a report.
        is_number = step.factory == "fill" and not step.args[-1].shape
        name = "a number" if is_number else f"{self._recipe.origins[step.origin].operator} @{step.origin}"
        self.graph.add_operation(desc, seeds, name)

    def _resolve(self, given: Any) -> Any:
        if isinstance(given, Value):
            return self._made[given]
        if isinstance(given, tuple | list):
            return [each if type(each) is int else self._resolve(each) for each in given]
        if isinstance(given, Size):
            if given not in self._made:
                self._made[given] = evaluate(given, self._symbols)
            return self._made[given]
        if isinstance(given, Params):
            return getattr(fp, given.name)(**{key: self._resolve(each) for key, each in given.fields.items()})
        return given
