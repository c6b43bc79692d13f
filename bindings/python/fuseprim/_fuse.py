"""Runs the calls that a function makes as one graph."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from fuseprim import _nibbles, _shapes
from fuseprim._core import (
    MemoryDesc,
    Stream,
    Tensor,
    exchange_recorder,
    execute_graph_plan,
    has_overlap,
    inspect_arguments,
    is_preparing,
    is_recording,
)
from fuseprim._devices import Device
from fuseprim._libraries import NIBBLE_TYPES
from fuseprim._primitives.fill import fill
from fuseprim._recording import Findings, Recording, StartAgain
from fuseprim._records import PackedWeights, Quantized
from fuseprim._traced import Traced

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_GRAPHS = 64


def _mapped(change: Callable[[Any, Any], Any], tree: Any, twin: Any) -> Any:
    """The same containers around `change(leaf, its twin)`. The twin may have lists for tuples."""
    if isinstance(tree, Quantized | PackedWeights):
        return type(tree)(*_mapped(change, tree._parts, twin._parts))
    if isinstance(tree, dict):
        return {key: _mapped(change, each, twin[key]) for key, each in tree.items()}
    if not isinstance(tree, tuple | list):
        return change(tree, twin)
    items = [_mapped(change, *pair) for pair in zip(tree, twin, strict=True)]
    return getattr(type(tree), "_make", type(tree))(items)


def _allocator(device: Device, desc: MemoryDesc) -> Callable[[], Any]:
    if desc.dtype not in NIBBLE_TYPES:
        return device.allocator(desc)
    whole, axis = _nibbles.bytes_of(desc)
    of_bytes = device.allocator(whole)
    # Nothing writes the spare half of a line's last byte.
    has_spare = axis < 0 or desc.shape[axis] % 2
    return _nibbles.allocator((lambda: fill(of_bytes(), 0)) if has_spare else of_bytes, desc, axis)


def _plain_result(leaf: Any) -> Any:
    """Any other object could hide recorded arrays, which would never get their values."""
    try:
        inspect_arguments((leaf,))
    except TypeError:
        raise TypeError(
            f"fuse: the function returned a {type(leaf).__name__}; return arrays in tuples, lists or dicts"
        ) from None
    return leaf


class _Place:
    """Where a result is among a call's arrays: its sources, and then its outputs."""

    def __init__(self, index: int) -> None:
        self.index = index


class _Compiled:
    def __init__(self, recording: Recording, argument_count: int, results: Any, identities: object) -> None:
        self._device, self._identities = recording.device, identities  # the key holds their addresses
        # Captured arrays that are read on each call. Their tensors follow the arguments' then.
        captured = sorted({source for source in recording.inputs if source >= argument_count})
        position = {source: index for index, source in enumerate([*range(argument_count), *captured])}
        self._frozen = [tensor for source, tensor in enumerate(recording.sources) if source not in position]
        self._captured = tuple(recording.sources[source].given for source in captured)
        self._captured_key = inspect_arguments(self._captured)[0]
        self._inputs = [position[source] for source in recording.inputs]
        self._written = [position[source] for source in recording.written]
        self._hooks = [(hook, position[source]) for hook, source in recording.hooks if source in position]
        if self._device.before_writing:
            self._hooks += [(self._device.before_writing, index) for index in self._written]

        outputs: dict[Traced, int] = {}
        layouts: list[MemoryDesc | None] = []

        def place(leaf: Any, _: Any) -> Any:
            if not isinstance(leaf, Traced):
                return _plain_result(leaf)
            if leaf in recording.whole:
                return _Place(position[recording.whole[leaf]])
            if leaf not in outputs:
                outputs[leaf] = len(outputs)
                layouts.append(self._add_output(recording, leaf))
            return _Place(len(position) + outputs[leaf])

        self._results = _mapped(place, results, results)
        graph, engine = recording.graph, self._device.engine
        graph.compile(Stream.wrap(engine, self._stream()))
        self.plan = graph.plan()
        self._allocators = [
            _allocator(self._device, desc or self.plan.desc_of(index))
            for index, desc in enumerate(layouts, len(self._inputs))
        ]
        size = self.plan.scratchpad_size
        self._scratchpad = (
            self._device.workspace_allocator(MemoryDesc((size,), "u8")) if size else lambda: None
        )

    @staticmethod
    def _add_output(recording: Recording, result: Traced) -> MemoryDesc | None:
        """With its layout, unless the graph chooses that."""
        if result._order is None and result.dtype not in NIBBLE_TYPES:
            recording.graph.add_output_any(result._placeholder)
            return None
        desc = _shapes.dense(result.shape, result.dtype, result._order)
        recording.graph.add_output(result._placeholder, desc.strides)
        return desc

    def _stream(self) -> int:
        current = self._device.current_stream
        return current() if current else 0

    def with_captured(self, arguments: list[Tensor]) -> list[Tensor] | None:
        """None if a captured array has changed its layout."""
        if not self._captured:
            return arguments
        key, tensors, _, _ = inspect_arguments(self._captured)
        return arguments + tensors if key == self._captured_key else None

    def run(self, tensors: list[Tensor]) -> Any:
        if self._written and has_overlap(tensors + self._frozen, self._written):
            raise ValueError(
                "fuse: an array that the function writes overlaps another; take its views inside"
            )
        outputs = [allocate() for allocate in self._allocators]
        if not is_preparing():
            for hook, index in self._hooks:
                hook(tensors[index].array)
            addresses = [tensors[index].address for index in self._inputs] + outputs
            execute_graph_plan(self.plan, self._device.engine, self._stream(), addresses, self._scratchpad())

        def fetch(leaf: Any, _: Any) -> Any:
            if not isinstance(leaf, _Place):
                return leaf
            return (
                tensors[leaf.index].given if leaf.index < len(tensors) else outputs[leaf.index - len(tensors)]
            )

        return _mapped(fetch, self._results, self._results)


class Fused(Generic[Parameters, Result]):
    """What `fuse` returns."""

    def __init__(self, function: Callable[Parameters, Result], tuning: str, is_frozen: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._tuning, self._is_frozen = function, tuning, is_frozen
        self._graphs: dict[bytes, _Compiled] = {}  # the most recent last
        self._lock = threading.Lock()

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if is_recording():
            return self._function(*args, **kwargs)
        compiled, tensors = self._find((args, kwargs))
        result: Result = compiled.run(tensors)
        return result

    def plan(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> str:
        """The text of the plan for these arguments. It runs nothing."""
        return self._find((args, kwargs))[0].plan.text

    def _find(self, given: tuple[Any, Any]) -> tuple[_Compiled, list[Tensor]]:
        key, arguments, twins, identities = inspect_arguments(given)
        compiled = self._graphs.get(key)
        tensors = compiled and compiled.with_captured(arguments)
        while not (compiled and tensors):
            compiled = self._record(given, twins, arguments, identities)
            tensors = compiled.with_captured(arguments)
        with self._lock:
            self._graphs.pop(key, None)
            self._graphs[key] = compiled
            if len(self._graphs) > _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
        return compiled, tensors

    def _record(
        self, given: tuple[Any, Any], twins: Any, arguments: list[Tensor], identities: object
    ) -> _Compiled:
        if not arguments:
            raise TypeError("fuse: no argument is an array")
        findings = Findings(all(each.aligned or each.by_value for each in arguments))
        while True:
            recording = Recording(arguments, findings, self._tuning, self._is_frozen)
            args, kwargs = _mapped(functools.partial(_stand_in, recording), given, twins)
            exchange_recorder(recording)
            try:
                results = self._function(*args, **kwargs)
            except StartAgain:
                continue
            finally:
                exchange_recorder(None)
                recording.is_open = False
            return _Compiled(recording, len(arguments), results, identities)


def _stand_in(recording: Recording, leaf: Any, twin: Any) -> Any:
    if not isinstance(twin, Tensor) or twin.by_value:
        return leaf
    if twin.conjugated or twin.negated or twin.zeros or twin.misaligned:
        raise ValueError(
            "fuse: an argument is lazily conjugated or negated, a ZeroTensor, or misaligned; clone it first"
        )
    return recording.declare(twin.slot, twin.desc)


def fuse(
    function: Callable[Parameters, Result], *, tuning: str = "heuristic", frozen: bool = False
) -> Fused[Parameters, Result]:
    """Records the fuseprim calls that `function` makes, once for each layout of its arguments, as one graph.

    With `frozen`, the arrays that it only reads, and that are not its arguments, are constants.
    """
    return Fused(function, tuning, frozen)
