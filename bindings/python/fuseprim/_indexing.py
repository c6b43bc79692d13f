"""Basic indexing, for what stands for an array."""

import operator
from typing import Any, TypeAlias

Item: TypeAlias = slice | int | None


def for_each_axis(index: Any, rank: int) -> list[Item]:
    """An int or a slice for each axis, among any `None`."""
    given = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, bool) for item in given):
        raise TypeError("a bool is no basic index")
    missing = rank - sum(item is not None and item is not ... for item in given)
    ellipses = sum(item is ... for item in given)
    if missing < 0 or ellipses > 1:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    items: list[Item] = []
    for item in given if ellipses else (*given, ...):
        if item is ...:
            items += [slice(None)] * missing
        else:
            items.append(item if item is None or isinstance(item, slice) else operator.index(item))
    return items
