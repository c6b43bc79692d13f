"""The type that a result has unless `dtype` or `out` names one: its first array's, if that holds the answer.

A planner starts from that array, and states each thing that happens to its values. No step narrows the type.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple, TypeGuard

from fuseprim._core import binary_algorithms, data_types, eltwise_algorithms
from fuseprim._libraries import COMPLEX_TYPES, DOUBLE_TYPES, INTEGER_TYPES, NIBBLE_TYPES


def _range_of(dtype: str) -> range:
    row = data_types[dtype]
    count = 2 if dtype == "bool" else 1 << row.bits
    return range(-count // 2, count // 2) if row.is_signed_integer else range(count)


# From the narrowest up, and of one width the unsigned type first.
_RANGES = dict(
    sorted(
        ((dtype, _range_of(dtype)) for dtype in INTEGER_TYPES),
        key=lambda each: (each[1].stop - each[1].start, -each[1].start),
    )
)
# Like integers, these only store values: almost any arithmetic leaves their few bits or their range.
_SMALL_FLOATS = tuple(name for name, row in data_types.items() if row.bits <= 8 and not row.is_integer)
_EXACT_IN_F32 = 1 << 24
_INTEGER_ARITHMETIC = ("add", "sub", "mul", "floor_div", "remainder", "shift_left", "shift_right")
COMPARISONS = tuple(name for name, row in binary_algorithms.items() if row.compares)


class ResultType(NamedTuple):
    own: str  # holds the values, as long as they are not fractional
    quantized: str  # what a zero point for the result refers to
    is_fractional: bool = False
    is_complex: bool = False
    met_double: bool = False

    @staticmethod
    def of(dtype: str) -> ResultType:
        return ResultType(dtype, dtype, False, dtype in COMPLEX_TYPES, dtype in DOUBLE_TYPES)

    def name(self, *, has_zero_point: bool = False) -> str:
        dtype = self.own
        if dtype in COMPLEX_TYPES:
            return dtype
        if has_zero_point and dtype in INTEGER_TYPES:
            return self.quantized
        if self.is_fractional and (dtype in INTEGER_TYPES or dtype in _SMALL_FLOATS):
            dtype = "f64" if self.met_double else "f32"
        if self.is_complex:
            return "c128" if dtype == "f64" else "c64"
        return dtype

    def real(self) -> ResultType:
        """After a scale, a division or a real function."""
        return self._replace(is_fractional=True)

    def beside(self, branch: ResultType) -> ResultType:
        """A chain's branches share one type of t, and a floating-point one would round wide integers."""
        if not branch.is_fractional or self.own not in ("s32", "s64"):
            return self
        return self.real()._replace(met_double=self.met_double or branch.met_double)

    def accumulated(self) -> ResultType:
        """After a sum or a product of any number of values."""
        return self._replace(own="s64", quantized="s64") if self.own in INTEGER_TYPES else self.real()

    def magnitude(self) -> ResultType:
        """Holds the magnitude of the lowest integer too, where some type does."""
        return self.holding(-_RANGES[self.own].start) if self.own in ("s4", "s8", "s32") else self

    def dot(self, other: ResultType) -> ResultType:
        """After a matrix product or a convolution. Zero points alone leave narrow factors in s32."""
        if {self.quantized, other.quantized} <= {"s8", "u8", "s4", "u4"}:
            return ResultType("s32", "s32", self.is_fractional or other.is_fractional)
        return self.holding(other).real()

    def holding(self, other: ResultType | complex) -> ResultType:
        """Where some of the values come from another array, or are a number."""
        if not isinstance(other, ResultType):
            # Beside a float a mask is no count, and f32 holds its values.
            is_integer = isinstance(other, int) or (is_whole_float(other) and self.own != "bool")
            if is_integer and self.own in INTEGER_TYPES:
                # As in the array libraries, an int makes a mask count.
                counting = self.accumulated() if self.own == "bool" and type(other) is int else self
                return counting._spanning(int(other.real), int(other.real))
            return self.real()._replace(is_complex=self.is_complex or isinstance(other, complex))
        joined = self._replace(
            is_fractional=self.is_fractional or other.is_fractional,
            is_complex=self.is_complex or other.is_complex,
            met_double=self.met_double or other.met_double,
        )
        if self.own in INTEGER_TYPES and other.own in INTEGER_TYPES:
            return joined._spanning(_RANGES[other.own][0], _RANGES[other.own][-1])
        return joined if other.own in (self.own, "bool") else joined.real()

    def binary(self, alg: str, operand: ResultType | complex) -> ResultType:
        if alg in COMPARISONS:
            return self
        is_integer = self.own in INTEGER_TYPES and not self.is_fractional
        if alg in ("add", "sub", "mul") and is_integer and is_whole_float(operand):
            return self._with_room(alg, abs(operand))
        joined = self.holding(operand)
        if alg in ("min", "max", "bitwise_and", "bitwise_or", "bitwise_xor"):
            return joined
        if alg not in _INTEGER_ARITHMETIC or joined.own not in INTEGER_TYPES:
            return joined.real()
        return joined.accumulated() if joined.own == "bool" and alg != "mul" else joined

    def eltwise(self, alg: str, alpha: float, beta: float) -> ResultType:
        # The library refuses a name that it does not know.
        row = eltwise_algorithms.get(alg)
        if row and row.makes_real and self.is_complex:
            return self.real()._replace(is_complex=False)
        if alg == "neg":
            return self.holding(-1) if self.own in INTEGER_TYPES else self
        if (row and row.keeps_integers) or (alg == "relu" and alpha == 0):
            return self
        if alg in ("clip", "clip_v2") and self.own in INTEGER_TYPES:
            values, result = _RANGES[self.own], self
            for bound, applies in ((alpha, alpha > values[0]), (beta, beta < values[-1])):
                if applies:
                    result = result.holding(int(bound) if is_whole_float(bound) else bound)
            return result
        return self.real()

    def _with_room(self, alg: str, number: float) -> ResultType:
        """The array libraries give floats for arithmetic with a float, so nobody expects it to saturate."""
        # No type holds all that can become of s64, so it counts as s32.
        largest = min(_RANGES[self.own].stop, _RANGES["s32"].stop)
        reach = largest * max(number, 1) if alg == "mul" else largest + number
        if reach <= _EXACT_IN_F32:
            return self.real()
        return self._replace(own="s64") if reach < 1 << 63 else self.real()._replace(met_double=True)

    def _spanning(self, least: int, most: int) -> ResultType:
        own = _RANGES[self.own]
        for dtype, values in _RANGES.items():
            is_wanted = dtype == self.own or dtype not in NIBBLE_TYPES
            if is_wanted and all(each in values for each in (least, most, own[0], own[-1])):
                return self._replace(own=dtype)
        return self.real()


def integer_type_for(number: int, dtypes: Container[str | None]) -> str:
    """One of these that holds the number, or else s64. A wider one would give bitwise steps more bits."""
    holding = (dtype for dtype, values in _RANGES.items() if dtype in dtypes and number in values)
    return next(holding, "s64")


def is_whole_float(value: object) -> TypeGuard[float]:
    """Whether the library's integer arithmetic can take this float."""
    return isinstance(value, float) and value.is_integer() and int(value) in _RANGES["s64"]
