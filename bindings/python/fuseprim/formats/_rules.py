"""Holds a checkpoint's arrays to the rules of their format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NoReturn

from fuseprim._libraries import DTYPE_NAMES, Kind, kind_of
from fuseprim._preparation import preparing
from fuseprim._shapes import Shape

FLOATS = ("f32", "f16", "bf16")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class Rules:
    def __init__(self, function: str, name: str) -> None:
        self._function, self._name = function, name
        self._place: tuple[str, str] | None = None  # the first array's name and device

    def fail(self, message: str, kind: type[Exception] = ValueError) -> NoReturn:
        raise kind(f"{self._function}: in {self._name}, {message}")

    def type_of(self, name: str, array: Any, *allowed: str) -> str:
        if kind_of(type(array)) > Kind.CUPY:
            self.fail(f"{name} is a NumPy, PyTorch or CuPy array, got {type(array).__name__}", TypeError)
        device = str(getattr(array, "device", "cpu"))
        first, wanted = self._place = self._place or (name, device)
        if device != wanted:
            self.fail(f"all arrays are on one device, but {first} is on {wanted} and {name} on {device}")
        types = {DTYPE_NAMES[each]: each for each in allowed}
        if (dtype := str(array.dtype).removeprefix("torch.")) not in types:
            self.fail(f"{name} is {' or '.join(types)}, got {dtype}", TypeError)
        return types[dtype]

    def sizes(self, name: str, array: Any, rule: str, rank: int = 2) -> tuple[Shape, Shape]:
        """Those of the stack, and of one layer's array, whose shape the rule gives."""
        shape = tuple(array.shape)
        if len(shape) < rank or 0 in shape:
            self.fail(f"{name} has the shape {rule} and is not empty, got {list(shape)}")
        return shape[:-rank], shape[-rank:]

    def shape(self, name: str, array: Any, rule: str, *allowed: Shape) -> None:
        if tuple(array.shape) not in allowed:
            wanted = " or ".join(str(list(each)) for each in dict.fromkeys(allowed))
            self.fail(f"{name} has the shape {rule}, here {wanted}, got {list(array.shape)}")

    def choice(self, name: str, value: object, choices: Sequence[object]) -> None:
        if not isinstance(value, str | Integral) or value not in choices:
            self.fail(f"{name} is one of {', '.join(map(str, choices))}, got {value!r}")

    def ints(self, name: str, values: Any) -> Shape:
        """A shape, as a sequence or an array."""
        given = values.tolist() if hasattr(values, "tolist") else values
        if not (isinstance(given, Sequence) and all(isinstance(each, Integral) for each in given)):
            self.fail(f"{name} holds ints, got {values!r}", TypeError)
        return tuple(map(int, given))

    def group_size(self, k: int, count: int, given: int | None) -> int:
        """Of `count` groups along K. -1 is all of K."""
        if given is not None:
            size = k if given == -1 else given
            if not isinstance(size, Integral) or size < 1 or ceil_div(k, int(size)) != count:
                self.fail(
                    f"there are ceil(K / group_size) groups, got {count} with K {k} and group_size {given!r}"
                )
            return int(size)
        # The last group may be partial, so several sizes can give one count. Only the usual ones count.
        usual = {k // count, *(1 << bits for bits in range(k.bit_length()))} - {0}
        sizes = sorted(size for size in usual if ceil_div(k, size) == count)
        if len(sizes) != 1:
            self.fail(
                f"the last group may be partial, so {count} groups with K {k} do not tell group_size; give it"
            )
        return sizes[0]


@contextmanager
def reading(function: str, name: str) -> Iterator[Rules]:
    # The result is kept, so it must be computed even while calls are being prepared.
    with preparing(enabled=False):
        yield Rules(function, name)
