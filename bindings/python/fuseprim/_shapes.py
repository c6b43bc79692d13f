"""Result shapes and memory orders. The library checks the shapes, so that its messages reach the caller."""

import itertools
from collections.abc import Sequence

from fuseprim._core import MemoryDesc
from fuseprim._libraries import NIBBLE_TYPES

Shape = tuple[int, ...]


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcast shape, if there is one."""
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)[::-1]


def memory_order(desc: MemoryDesc) -> list[int] | None:
    """The axes from outermost to innermost, unless some are broadcast. Axes of size 1 keep their places."""
    shape, strides = desc.shape, desc.strides
    moving = [axis for axis, size in enumerate(shape) if size != 1]
    if 0 in shape or any(strides[axis] == 0 for axis in moving):
        return None
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [axis if size == 1 else next(ranked) for axis, size in enumerate(shape)]


def leading_order(shape: Shape, inputs: Sequence[MemoryDesc]) -> list[int] | None:
    """The memory order of the first input that has one and has the result's shape."""
    return next(filter(None, (memory_order(desc) for desc in inputs if desc.shape == shape)), None)


def swapped(desc: MemoryDesc) -> MemoryDesc:
    """The view with its last two axes swapped."""
    shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (desc.shape, desc.strides))
    return MemoryDesc(shape, desc.dtype, strides)


def dense(shape: Shape, dtype: str, order: Sequence[int] | None = None) -> MemoryDesc:
    """Each line of a 4-bit type starts a byte."""
    strides = [0] * len(shape)
    stride = 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
        stride += stride % 2 if dtype in NIBBLE_TYPES else 0
    # A shape that overflows gets the library's message, rather than one about its strides.
    return MemoryDesc(shape, dtype, strides if stride < 1 << 63 else None)
