"""Recognizes the array libraries' objects. One that was never imported has none, so this imports none."""

import enum
import functools
import importlib
import sys
from typing import Any

from fuseprim._core import data_types

# Each type, by the name that NumPy, ml_dtypes and PyTorch share for it.
DTYPE_NAMES = {name: row.dtype for name, row in data_types.items() if row.dtype}
NIBBLE_TYPES = tuple(name for name, row in data_types.items() if row.bits == 4)
INTEGER_TYPES = tuple(name for name, row in data_types.items() if row.is_integer)
COMPLEX_TYPES = tuple(name for name, row in data_types.items() if row.is_complex)
DOUBLE_TYPES = tuple(name for name, row in data_types.items() if row.scalar_bits == 64 and not row.is_integer)
_TYPES = {shared: own for own, shared in DTYPE_NAMES.items()} | {own: own for own in data_types}


class Kind(enum.IntEnum):
    NUMPY = 0
    TORCH = 1
    CUPY = 2
    NIBBLES = 3
    NUMPY_SCALAR = 4
    DTYPE = 5
    RECORD = 6  # see `_records.py`
    TRACED = 7  # see `_traced.py`
    OTHER = 8


# The first match counts. A masked array is an ndarray, but its mask would be lost.
_BASES = (
    ("numpy.ma", "MaskedArray", Kind.OTHER),
    ("numpy", "ndarray", Kind.NUMPY),
    ("torch", "Tensor", Kind.TORCH),
    ("cupy", "ndarray", Kind.CUPY),
    ("fuseprim._nibbles", "Nibbles", Kind.NIBBLES),
    ("fuseprim._records", "PackedWeights", Kind.RECORD),
    ("fuseprim._records", "Quantized", Kind.RECORD),
    ("fuseprim._traced", "Traced", Kind.TRACED),
    ("numpy", "generic", Kind.NUMPY_SCALAR),
    ("numpy", "dtype", Kind.DTYPE),
    ("torch", "dtype", Kind.DTYPE),
)


def _has_own_dispatch(cls: Any) -> bool:
    return cls.__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def kind_of(cls: type) -> int:
    for module, base, kind in _BASES:
        if issubclass(cls, getattr(sys.modules.get(module), base, ())):
            if kind == Kind.TORCH and _has_own_dispatch(cls):
                raise TypeError(
                    f"a {cls.__name__} defines its values through __torch_dispatch__, "
                    "so no memory is known to hold them; pass a plain tensor"
                )
            return kind.value
    return Kind.OTHER.value


def data_type_of(dtype: object) -> str:
    """The fuseprim type for a name, a NumPy or PyTorch dtype, or a scalar type such as `numpy.float32`."""
    if isinstance(dtype, type):
        dtype = importlib.import_module("numpy").dtype(dtype)
    name = str(dtype).removeprefix("torch.")
    if name not in _TYPES:
        supported = ", ".join(
            own if DTYPE_NAMES.get(own, own) == own else f"{own} ({DTYPE_NAMES[own]})" for own in data_types
        )
        raise TypeError(
            f"unsupported dtype {dtype}; the dtypes are {supported}. Arrays must be in native byte order, "
            "and those of 4 bits are Nibbles"
        )
    return _TYPES[name]


@functools.cache
def numpy_dtype(data_type: str) -> Any:
    name, numpy = DTYPE_NAMES[data_type], importlib.import_module("numpy")
    return numpy.dtype(getattr(numpy if hasattr(numpy, name) else importlib.import_module("ml_dtypes"), name))


def viewed_as(array: Any, data_type: str) -> Any:
    """The same memory as another type. If its width differs, the last axis must be dense."""
    if kind_of(type(array)) == Kind.TORCH:
        return array.view(getattr(sys.modules["torch"], DTYPE_NAMES[data_type]))
    return array.view(numpy_dtype(data_type))
