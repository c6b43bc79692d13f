"""Views of the integers that formats pack into bytes and 32-bit words, from the lowest bits up."""

from typing import Any

from fuseprim._core import MemoryDesc
from fuseprim._libraries import viewed_as
from fuseprim._nibbles import Nibbles
from fuseprim._primitives.fill import fill
from fuseprim._primitives.reorder import reorder


def dense_lines(array: Any) -> Any:
    """The array itself if its last axis is dense, or else a copy."""
    return array if MemoryDesc.from_array(array).strides[-1] == 1 else reorder(array)


def unpacked(words: Any, bits: int, size: int) -> Any:
    """The first `size` unsigned values along the last axis."""
    whole = viewed_as(dense_lines(words), "u8")
    return (Nibbles(whole, "u4") if bits == 4 else whole)[..., :size]


def midpoint(like: Any, bits: int) -> Any:
    """The zero point of a symmetric format, on the device of `like`. A number would cost a launch."""
    one = reorder(viewed_as(dense_lines(like[(slice(1),) * like.ndim]), "u8")[..., :1])
    return unpacked(fill(one, 1 << bits - 1), bits, 1)
