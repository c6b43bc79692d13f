"""A translated graph, in the form that AOTAutograd calls and the disk cache holds."""

import functools
import io
import pickle
from contextvars import ContextVar
from typing import Any

import torch
from torch._inductor.output_code import OutputCode
from torch._ops import HigherOrderOperator, OpOverload

from fuseprim_torch._report import Entry, Left, Phase
from fuseprim_torch._runtime import Region, Runner
from fuseprim_torch._settings import Settings
from fuseprim_torch._source import Source

# Collects the written inputs of a captured graph from its programs, be they new or from the cache.
written_inputs: ContextVar[set[int]] = ContextVar("written_inputs")


class Program(OutputCode):
    def __init__(
        self,
        source: Source,
        phase: Phase,
        settings: Settings,
        left: tuple[Left, ...],
        written: frozenset[int],
    ) -> None:
        self._parts = source, phase, settings, left, written
        self._boxed_call = True  # PyTorch's wrappers copy only an object's own attributes.

    def start(self) -> "Program":
        source, phase, settings, left, written = self._parts
        written_inputs.get(set()).update(written)
        entry = Entry(phase, left)

        def ready(constant: Any) -> Any:
            if not isinstance(constant, Region):
                return constant
            runner = Runner(constant, settings, entry, is_inference=phase == "inference")
            runner.compile_ahead()
            return runner

        self._function, self._entry = source.load(ready), entry
        self._has_run = False
        return self

    def __call__(self, inputs: Any) -> Any:
        if self._has_run:
            return self._function(inputs)
        self._has_run = True
        self._entry.publish()
        try:
            return self._function(inputs)
        finally:
            self._entry.log()

    def post_compile(self, *_: Any, **__: Any) -> None:
        self.start()

    def prepare_for_serialization(self) -> None:
        pass

    def set_triton_bundle(self, triton_bundle: Any) -> None:
        pass

    def __copy__(self) -> "Program":
        return Program(*self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        _Pickler(file).dump(self._parts)
        return _unpickled, (file.getvalue(),)


def _unpickled(data: bytes) -> Program:
    return Program(*pickle.loads(data))


def _operator(*path: str) -> Any:
    return functools.reduce(getattr, path, torch.ops)


class _Pickler(pickle.Pickler):
    def reducer_override(self, given: Any) -> Any:
        if isinstance(given, OpOverload):
            return _operator, (given.namespace, given.overloadpacket.__name__, given._overloadname)
        if isinstance(given, HigherOrderOperator):
            return _operator, (given.namespace, given.name())
        return NotImplemented
