"""Adds calls of the functions to a graph. Their planners run as always, with a schedule that only records."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fuseprim._call import Call, Problem
from fuseprim._core import (
    Graph,
    Memory,
    MemoryDesc,
    PrimitiveDesc,
    RuntimeInt,
    Tensor,
    is_recording,
    promised_alignment,
)
from fuseprim._devices import Hook, device_of
from fuseprim._libraries import NIBBLE_TYPES, Kind, kind_of
from fuseprim._primitives.reorder import reorder
from fuseprim._schedule import Buffer, Schedule, new_attr
from fuseprim._traced import Traced

_MADE_UP_SPACING = 1 << 47  # beyond any real address


@dataclass
class Findings:
    """What a graph must know from its start, but only shows while the function runs."""

    are_aligned: bool = True
    written: set[int] = field(default_factory=set)  # the captured arrays, in the order that they are met


class StartAgain(BaseException):
    """The findings have changed."""


class Recording:
    def __init__(self, arguments: Sequence[Tensor], findings: Findings, tuning: str, is_frozen: bool) -> None:
        first = arguments[0]
        self.device, self.library = device_of(first), Kind(kind_of(type(first.array)))
        attr = (
            new_attr()
            .set_tuning_mode(tuning)
            .set_pointer_alignment(promised_alignment * findings.are_aligned)
        )
        self.graph = Graph(self.device.engine, attr)
        self.sources = list(arguments)  # and then the arrays that the function has captured
        self.inputs: list[int] = []  # the source of each of the graph's
        self.written: set[int] = set()
        self.hooks: list[tuple[Hook, int]] = []
        self.is_open = True
        self._findings, self._is_frozen, self._argument_count = findings, is_frozen, len(arguments)
        self._captured: dict[tuple[int, MemoryDesc], Traced] = {}
        self._made_up = 0
        self.whole: dict[Traced, int] = {}  # the sources of those that are no views

    def facts_of(self, traced: Traced) -> tuple[Any, ...]:
        if not (self.is_open and is_recording()):
            raise ValueError(
                "fuse: this array was recorded, and has no meaning outside its function's thread"
            )
        is_writable = traced._source is None or self.sources[traced._source].writable
        return traced._placeholder, traced._address, self.device.index, self.library.value, is_writable

    def _traced(self, placeholder: MemoryDesc, source: int | None = None) -> Traced:
        self._made_up += 2 * _MADE_UP_SPACING
        return Traced(self, placeholder, self._made_up, source)

    def new(self, shape: Sequence[int], dtype: str) -> Traced:
        return self._traced(self.graph.add_tensor(shape, dtype))

    def copy(self, traced: Traced) -> Traced:
        """In row-major order."""
        result: Traced = reorder(traced, out=self.new(traced.shape, traced.dtype))
        return result

    def declare(self, source: int, desc: MemoryDesc) -> Traced:
        tensor = self.sources[source]
        if self._is_frozen and source >= self._argument_count and source not in self._findings.written:
            placeholder = self.graph.add_constant(Memory.wrap(self.device.engine, desc, tensor.address))
        elif self._findings.are_aligned and not tensor.aligned:
            self._findings.are_aligned = False
            raise StartAgain
        else:
            placeholder = self.graph.add_input_like(desc)
            self.inputs.append(source)
        traced = self._traced(placeholder, source)
        self.whole[traced] = source
        return traced

    def traced_of(self, tensor: Tensor) -> Traced:
        if isinstance(tensor.array, Traced):
            if tensor.array._recorder is not self:
                raise ValueError("fuse: this array was recorded for another call")
            return tensor.array
        if tensor.device != self.device.index:
            raise ValueError("fuse: the function uses an array on another device than its first argument's")
        key = (tensor.address, tensor.desc)
        if key not in self._captured:
            self.sources.append(tensor)
            self._captured[key] = self.declare(len(self.sources) - 1, tensor.desc)
        return self._captured[key]

    def note_write(self, traced: Traced) -> None:
        source = traced._source
        if source is None:
            return
        self.written.add(source)
        if source not in self.inputs:
            self._findings.written.add(source)
            raise StartAgain

    def __call__(
        self,
        planner: Callable[..., Problem],
        tensors: list[Tensor],
        arguments: list[Any],
        options: dict[str, Any],
        has_stream: bool,
    ) -> Any:
        name, order = planner.__name__.removeprefix("_plan_"), options.get("order")
        schedule = _Recorded(self, tensors)
        call = Call(name, tensors, options, schedule)
        if has_stream:
            call.fail("a fused function runs on the current stream, so its calls take no stream", TypeError)
        problem = planner(call, *arguments)
        if call.wanted_layouts:
            call.fail("pack weights outside the fused function, or declare them frozen")
        schedule.add(problem(), call.buffers | call.parameters)
        for hook, slot in schedule.hooks:
            if schedule.traced[slot] in self.whole:
                self.hooks.append((hook, self.whole[schedule.traced[slot]]))
        first, *others = (
            tensors[slot].given if slot < len(tensors) else schedule.traced[slot] for slot in schedule.results
        )
        if isinstance(order, list):
            first = replace(first, _order=tuple(axis % len(order) for axis in order))
        return (first, *others) if others else first


class _Recorded(Schedule):
    def __init__(self, recording: Recording, tensors: Sequence[Tensor]) -> None:
        super().__init__(recording.device, len(tensors))
        self._recording, self._graph = recording, recording.graph
        self._next_slot = len(tensors)
        self.traced: dict[int, Traced] = {}  # by slot

    def read(self, tensor: Tensor) -> Buffer:
        traced = self.traced[tensor.slot] = self._recording.traced_of(tensor)
        return Buffer(traced._placeholder, tensor.slot)

    def write(self, tensor: Tensor) -> Buffer:
        buffer = self.read(tensor)
        self._recording.note_write(self.traced[tensor.slot])
        return buffer

    def allocate(self, desc: MemoryDesc) -> Buffer:
        """It shows the order of axes that an array would have, which decides whether a reshape is a view.

        The graph still chooses its layout.
        """
        axes = range(len(desc.shape))
        is_plain = desc == MemoryDesc(desc.shape, desc.dtype) or desc.dtype in NIBBLE_TYPES
        order = list(axes) if is_plain else sorted(axes, key=lambda axis: -desc.strides[axis])
        dense = self._recording.new([desc.shape[axis] for axis in order], desc.dtype)
        traced = self.traced[self._next_slot] = dense.permute([order.index(axis) for axis in axes])
        self._next_slot += 1
        return Buffer(traced._placeholder, self._next_slot - 1)

    def temporary(self, desc: MemoryDesc) -> Buffer:
        """A planner may count on this one's."""
        if desc == MemoryDesc(desc.shape, desc.dtype):
            return self.allocate(desc)
        return self.allocate(MemoryDesc((desc.nbytes,), "u8"))._replace(desc=desc)

    def runtime_int(self, given: RuntimeInt, to_s64: Callable[[int], int]) -> Buffer:
        return self.scalar(to_s64(given.value), "s64")

    def add(self, desc: PrimitiveDesc, buffers: Mapping[int, Buffer]) -> None:
        self._graph.add_operation(
            desc, {arg: self._view(at, desc.desc_of(arg)) for arg, at in buffers.items()}
        )

    def _view(self, buffer: Buffer, wanted: MemoryDesc) -> MemoryDesc:
        """A planner may see a buffer's memory in its own way."""
        traced = self.traced[buffer.slot]
        given = traced._placeholder
        if wanted.layout == "packed":
            if traced not in self._recording.whole:
                raise ValueError("fuse: packed weights must come from outside the function")
            return self._recording.declare(self._recording.whole[traced], wanted)._placeholder
        if wanted == given and not buffer.offset:
            return given
        return self._graph.reinterpret(given, wanted.shape, wanted.dtype, wanted.strides, buffer.offset)
