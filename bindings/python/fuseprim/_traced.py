"""What stands for an array while `fuse` records a function."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Protocol

from fuseprim._core import Graph, MemoryDesc, data_types
from fuseprim._indexing import for_each_axis
from fuseprim._libraries import Kind, data_type_of


class Recorder(Protocol):
    graph: Graph
    library: Kind

    def facts_of(self, traced: Traced) -> tuple[Any, ...]: ...
    def new(self, shape: Sequence[int], dtype: str) -> Traced: ...
    def copy(self, traced: Traced) -> Traced: ...


def _listed(given: tuple[Any, ...]) -> list[int]:
    """Several ints, or one sequence of them."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given)


def _is_row_major(desc: MemoryDesc) -> bool:
    return desc == MemoryDesc(desc.shape, desc.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    _recorder: Recorder
    _placeholder: MemoryDesc
    _address: int  # made up, so that overlaps show
    _source: int | None = None  # the caller's array that it is a view of
    _order: tuple[int, ...] | None = None  # that the caller has asked for

    __array_ufunc__ = None

    def _facts(self) -> tuple[Any, ...]:
        """For `src/array.cpp`."""
        return self._recorder.facts_of(self)

    def _view(self, placeholder: MemoryDesc, elements: int = 0) -> Traced:
        return replace(
            self, _placeholder=placeholder, _address=self._address + elements * self.itemsize, _order=None
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._placeholder.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return self._placeholder.dtype

    @property
    def itemsize(self) -> int:
        return (data_types[self.dtype].bits + 7) // 8

    @property
    def T(self) -> Traced:
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Traced:
        return self.swapaxes(-2, -1)

    def permute(self, *axes: Any) -> Traced:
        return self._view(self._recorder.graph.permute(self._placeholder, _listed(axes)))

    def swapaxes(self, first: int, second: int) -> Traced:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.permute(axes)

    def transpose(self, *axes: Any) -> Traced:
        """As the library of the function's arrays has it."""
        if self._recorder.library == Kind.TORCH:
            return self.swapaxes(*axes)
        return self.permute(*axes) if axes else self.T

    def reshape(self, *shape: Any) -> Traced:
        sizes = _listed(shape)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = math.prod(self.shape) // -math.prod(sizes)
        view = self._recorder.graph.reshape(self._placeholder, sizes)
        # As with an array, one that needs a copy has the values of now.
        if _is_row_major(view) and not _is_row_major(self._placeholder):
            return self._recorder.copy(self).reshape(sizes)
        return self._view(view)

    def broadcast_to(self, shape: Sequence[int]) -> Traced:
        return self._view(self._recorder.graph.broadcast(self._placeholder, shape))

    def new_empty(self, shape: Sequence[int], dtype: object = None) -> Traced:
        return self._recorder.new(shape, self.dtype if dtype is None else data_type_of(dtype))

    def __getitem__(self, index: Any) -> Traced:
        view, axis, shape = self, 0, []
        for item in for_each_axis(index, self.ndim):
            if item is None:
                shape.append(1)
                continue
            taken = range(self.shape[axis])[item]
            if isinstance(taken, int):
                taken = range(taken, taken + 1)
            else:
                shape.append(len(taken))
            begin = taken.start if taken else 0
            part = self._recorder.graph.slice(view._placeholder, axis, begin, len(taken), taken.step)
            view = view._view(part, begin * view._placeholder.strides[axis])
            axis += 1
        return view.reshape(shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[at] for at in range(len(self)))

    def __repr__(self) -> str:
        return f"Traced(shape={self.shape}, dtype={self.dtype!r})"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "fuse: a recorded array has no values yet; only fuseprim's functions and views take it"
        )

    __array__ = __bool__ = __float__ = __index__ = __eq__ = __setitem__ = _refuse
    __hash__ = object.__hash__
