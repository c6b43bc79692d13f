"""What stands for an array, and is made of several things. A planner gets a `Tensor` for each array in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any

from fuseprim._core import MemoryDesc
from fuseprim._indexing import Item, for_each_axis
from fuseprim._options import Array


@dataclass(frozen=True, eq=False)
class _Record:
    @cached_property
    def _parts(self) -> tuple[Any, ...]:
        """For `src/signature.cpp`: the constructor's arguments."""
        return tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class PackedWeights(_Record):
    """What `pack_weights` returns. Only `shape`, `ndim` and `dtype` are public."""

    data: Array  # bytes, in the weights' array library
    layout: MemoryDesc

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return self.layout.dtype


@dataclass(frozen=True, eq=False)
class Quantized(_Record):
    """The array `(data - zero_points) * scales`, with one of both for each block of `groups` elements.

    With a `permutation`, slice `i` of that along `permuted_axis` is slice `permutation[i]` of the array.
    """

    data: Any
    scales: Any = None
    zero_points: Any = None
    groups: Sequence[int] | int = ()
    permutation: Any = None
    permuted_axis: int = -2

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        """That of `data`."""
        return self.data.dtype

    @property
    def T(self) -> Quantized:
        """The transposed matrix."""
        if self.ndim != 2:
            raise ValueError(f"T is for a matrix, but the shape is {list(self.shape)}; use mT")
        return self.mT

    @property
    def mT(self) -> Quantized:
        """The view with its last two axes swapped."""
        scales, zero_points, (*before, rows, columns) = self._by_axis("transposed")
        axis = self.permuted_axis % self.ndim - self.ndim
        return self._view(
            self.data.swapaxes(-2, -1),
            (_transposed(scales), _transposed(zero_points)),
            (*before, columns, rows),
            {-1: -2, -2: -1}.get(axis, axis),
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Quantized array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Quantized]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: Any) -> Quantized:
        """A view by ints, slices, `None` and `...`. A slice across groups must be dense, and start one."""
        *parameters, groups = self._by_axis("indexed")
        items = for_each_axis(index, self.ndim)
        places = [at for at, item in enumerate(items) if item is not None]
        permuted_axis = self.permuted_axis
        if self.permutation is not None:
            place, size = places[permuted_axis], self.shape[permuted_axis]
            if not (isinstance(item := items[place], slice) and range(size)[item] == range(size)):
                raise IndexError(
                    f"axis {permuted_axis} of this array is permuted, so it takes only ':'; use gather"
                )
            permuted_axis = -sum(not isinstance(item, int) for item in items[place:])
        data = self.data[(*items, ...)]
        scales, zero_points = (
            each[(*_of_blocks(items, places, self.shape, groups, each.shape), ...)] if _rank(each) else each
            for each in parameters
        )
        sizes = dict(zip(places, groups, strict=True))
        kept = tuple(sizes.get(at, 1) for at, item in enumerate(items) if not isinstance(item, int))
        return self._view(data, (scales, zero_points), kept, permuted_axis)

    def _view(self, data: Any, parameters: tuple[Any, Any], groups: Sequence[int], axis: int) -> Quantized:
        has_parameters = any(each is not None for each in parameters)
        return Quantized(data, *parameters, groups if has_parameters else (), self.permutation, axis)

    def _by_axis(self, action: str) -> tuple[Any, Any, list[int]]:
        """The scales and the zero points, of the data's rank or of rank 0, and each axis's group."""
        if isinstance(self.data, PackedWeights):
            raise TypeError(f"packed weights cannot be {action}")
        parameters = (self.scales, self.zero_points)
        if any(isinstance(each, list | tuple) for each in parameters):
            raise TypeError(f"to be {action}, scales and zero points must be arrays or numbers")
        given: Any = () if self.groups is None else self.groups
        groups = [int(given)] if isinstance(given, Integral) else list(given)
        if len(groups) > self.ndim or any(group < 1 and group != -1 for group in groups):
            raise ValueError(f"the groups {groups} do not fit the shape {list(self.shape)}")
        scales, zero_points = (_with_rank(each, self.ndim) for each in parameters)
        return scales, zero_points, [1] * (self.ndim - len(groups)) + groups


def _rank(parameter: Any) -> int:
    return getattr(parameter, "ndim", 0)


def _with_rank(parameter: Any, rank: int) -> Any:
    own = _rank(parameter)
    if own in (0, rank):
        return parameter
    if own < rank:
        return parameter[(None,) * (rank - own)]
    if set(parameter.shape[: own - rank]) != {1}:
        raise ValueError(f"scales or zero points {list(parameter.shape)} have more than {rank} axes")
    return parameter[(0,) * (own - rank) + (...,)]


def _transposed(parameter: Any) -> Any:
    return parameter.swapaxes(-2, -1) if _rank(parameter) else parameter


def _of_blocks(
    items: list[Item], places: list[int], shape: Sequence[int], groups: list[int], counts: Sequence[int]
) -> list[Item]:
    """The index into scales or zero points of the shape `counts`. Each axis has a place among the items."""
    result = list(items)
    for axis, (place, size, group, count) in enumerate(zip(places, shape, groups, counts, strict=True)):
        item, group = items[place], max(size, 1) if group < 0 else group
        if count == 1:
            result[place] = 0 if isinstance(item, int) else slice(None)
        elif count != -(-size // group):
            raise ValueError(
                f"scales or zero points {list(counts)} do not fit {list(shape)} in groups {groups}"
            )
        elif isinstance(item, int):
            result[place] = item % size // group
        elif item is not None and group > 1:
            wanted = range(size)[item]
            first, last = (wanted[0] // group, wanted[-1] // group) if wanted else (0, -1)
            if wanted and first != last and (wanted.step != 1 or wanted.start % group):
                raise IndexError(
                    f"axis {axis} of this Quantized array has groups of {group}, so a slice across them must "
                    f"have the step 1 and start at a multiple of {group}, got {item}; use gather"
                )
            result[place] = slice(first, last + 1)
    return result
