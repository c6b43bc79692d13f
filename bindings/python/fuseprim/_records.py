"""What stands for an array, and is made of several things. A planner gets a `Tensor` for each array in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from fuseprim._core import MemoryDesc
from fuseprim._options import Array


class PackedWeights(NamedTuple):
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


class Quantized(NamedTuple):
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
        if isinstance(self.data, PackedWeights):
            raise TypeError("packed weights cannot be transposed")
        groups = [self.groups] if isinstance(self.groups, int) else list(self.groups)
        *before, rows, columns = [1] * (2 - len(groups)) + groups
        axis = self.permuted_axis % self.ndim - self.ndim
        return Quantized(
            self.data.swapaxes(-2, -1),
            _transposed(self.scales),
            _transposed(self.zero_points),
            (*before, columns, rows),
            self.permutation,
            {-1: -2, -2: -1}.get(axis, axis),
        )


def _transposed(parameter: Any) -> Any:
    if isinstance(parameter, list | tuple):
        raise TypeError("to be transposed, scales and zero points must be arrays or numbers")
    rank = getattr(parameter, "ndim", 0)
    return parameter if rank == 0 else parameter[:, None] if rank == 1 else parameter.swapaxes(-2, -1)
