"""Arrays of the 4-bit types, which no array library has."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from fuseprim._core import MemoryDesc
from fuseprim._indexing import for_each_axis
from fuseprim._libraries import NIBBLE_TYPES, Kind, kind_of, viewed_as

# PyTorch's dtypes that hold two elements a byte.
_PAIRS = ("torch.float4_e2m1fn_x2", "torch.bits4x2")


class Nibbles:
    """A u8 array, viewed as twice as many 4-bit elements along an axis. The even ones are the low halves.

    The bytes are dense along that axis. `size` may be odd, which leaves out the high half of the last byte.
    """

    __slots__ = ("_parts",)
    # For `src/array.cpp`: the bytes, the type, the axis (-1 for rank 0), and the spare halves at its end.
    _parts: tuple[Any, str, int, int]

    def __init__(self, array: Any, dtype: str, *, axis: int = -1, size: int | None = None) -> None:
        if not isinstance(dtype, str) or dtype not in NIBBLE_TYPES:
            raise TypeError(f"Nibbles: dtype must be one of {', '.join(NIBBLE_TYPES)}, got {dtype!r}")
        if kind_of(type(array)) > Kind.CUPY:
            raise TypeError(f"Nibbles: expected a NumPy, PyTorch or CuPy array, got {type(array).__name__}")
        if str(array.dtype) in _PAIRS:
            array = viewed_as(array, "u8")
        if str(array.dtype).removeprefix("torch.") != "uint8":
            raise TypeError(f"Nibbles: the array must be uint8, got {array.dtype}; view it as that")
        axis, rank = operator.index(axis), array.ndim
        if not -max(rank, 1) <= axis < rank:
            raise ValueError(f"Nibbles: axis {axis} is outside the shape {list(array.shape)}")
        most = 2 * array.shape[axis] if rank else 1
        spare = 0 if size is None else most - operator.index(size)
        if spare not in (0, 1) or spare >= max(most, 1):
            raise ValueError(f"Nibbles: size must be {most}, or 1 less if that is odd, got {size}")
        self._parts = (array, NIBBLE_TYPES[NIBBLE_TYPES.index(dtype)], axis % rank if rank else -1, spare)
        MemoryDesc.from_array(self)  # checks the strides

    @property
    def bytes(self) -> Any:
        """The u8 array, whose axes are in the same order."""
        return self._parts[0]

    @property
    def dtype(self) -> str:
        return self._parts[1]

    @property
    def axis(self) -> int:
        """The one that has two elements a byte."""
        return self._parts[2]

    @property
    def shape(self) -> tuple[int, ...]:
        array, _, packed, spare = self._parts
        return tuple(2 * size - spare if axis == packed else size for axis, size in enumerate(array.shape))

    @property
    def ndim(self) -> int:
        return len(self.bytes.shape)

    @property
    def T(self) -> Nibbles:
        """The view with its axes reversed."""
        result = self
        for axis in range(self.ndim // 2):
            result = result.swapaxes(axis, -1 - axis)
        return result

    @property
    def mT(self) -> Nibbles:
        """The view with its last two axes swapped."""
        return self.swapaxes(-2, -1)

    def swapaxes(self, first: int, second: int) -> Nibbles:
        array, dtype, packed, spare = self._parts
        swapped = array.swapaxes(first, second)
        first, second = first % self.ndim, second % self.ndim
        return _unchecked(swapped, dtype, {first: second, second: first}.get(packed, packed), spare)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("Nibbles of rank 0 have no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Nibbles]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: Any) -> Nibbles:
        """A view by ints, slices, `None` and `...`. Along `axis`, only a dense slice from an even place."""
        array, dtype, packed, _ = self._parts
        if packed < 0:
            raise IndexError("Nibbles of rank 0 take no index")
        items = for_each_axis(index, self.ndim)
        place = [at for at, item in enumerate(items) if item is not None][packed]
        given = items[place]
        wanted = range(self.shape[packed])[given] if isinstance(given, slice) else None
        if wanted is None or wanted.step != 1 or (wanted.start % 2 and wanted):
            raise IndexError(
                f"axis {packed} of these Nibbles has two elements a byte, so it takes only a slice "
                f"with the step 1 from an even place, got {given}"
            )
        items[place] = slice(wanted.start // 2, wanted.start // 2 + (len(wanted) + 1) // 2)
        axis = sum(not isinstance(item, int) for item in items[:place])
        return _unchecked(array[tuple(items)], dtype, axis, len(wanted) % 2)

    def __repr__(self) -> str:
        return f"Nibbles(shape={self.shape}, dtype={self.dtype!r}, axis={self.axis})"


def _unchecked(array: Any, dtype: str, axis: int, spare: int) -> Nibbles:
    result = Nibbles.__new__(Nibbles)
    result._parts = (array, dtype, axis, spare)
    return result


def bytes_of(desc: MemoryDesc) -> tuple[MemoryDesc, int]:
    """The bytes of a layout from `_shapes.dense`, and the axis that has two elements a byte."""
    packed = desc.strides.index(1) if desc.shape else -1
    shape = [(size + 1) // 2 if axis == packed else size for axis, size in enumerate(desc.shape)]
    return MemoryDesc(shape, "u8", [(stride + 1) // 2 for stride in desc.strides]), packed


def allocator(of_bytes: Callable[[], Any], desc: MemoryDesc, axis: int) -> Callable[[], Nibbles]:
    dtype, spare = NIBBLE_TYPES[NIBBLE_TYPES.index(desc.dtype)], desc.shape[axis] % 2 if desc.shape else 0
    return lambda: _unchecked(of_bytes(), dtype, axis, spare)
