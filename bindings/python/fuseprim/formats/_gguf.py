"""GGUF's blocks hold their own scales, and their values out of order, so all of them are copied."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fuseprim._libraries import NIBBLE_TYPES, viewed_as
from fuseprim._nibbles import Nibbles
from fuseprim._primitives.binary import binary
from fuseprim._primitives.concat import concat
from fuseprim._primitives.reorder import reorder
from fuseprim._primitives.select import select
from fuseprim._records import Quantized
from fuseprim.formats._rules import reading
from fuseprim.formats._words import dense_lines, midpoint


class _Parts(NamedTuple):
    """Row-major arrays, with the blocks along their first axis."""

    values: Any  # as bytes, for a 4-bit type
    scales: Any
    zero_points: Any = None


def _field(blocks: Any, begin: int, dtype: str, size: int) -> Any:
    """A copy, since the bytes of a block are not aligned."""
    return viewed_as(reorder(blocks[:, begin : begin + size]), dtype)


def _low_then_high(packed: Any, dtype: str = "u4") -> Any:
    """[..., n] bytes as [..., 2, n] values."""
    return reorder(Nibbles(packed[..., None], "u4").mT, dtype=dtype)


def _with_minima(packed: Any, steps: Any, minima: Any) -> _Parts:
    """`step * q + minimum`. No zero point gives that for a step of 0, so there q is 0 and the scale 1."""
    moves = binary("ne", steps, 0)
    scales = select(moves, steps, 1)
    zero_points = binary("div", minima, scales, post_ops=["neg"], dtype="f32")
    values = binary("mul", packed.reshape(*steps.shape, -1), moves[..., None])
    return _Parts(values, scales, zero_points)


def _q4_0(blocks: Any) -> _Parts:
    return _Parts(_low_then_high(blocks[:, 2:]).bytes, _field(blocks, 0, "f16", 2))


def _q4_1(blocks: Any) -> _Parts:
    steps, minima = (_field(blocks, begin, "f16", 2) for begin in (0, 2))
    return _with_minima(_low_then_high(blocks[:, 4:]).bytes, steps, minima)


def _q8_0(blocks: Any) -> _Parts:
    return _Parts(_field(blocks, 2, "s8", 32), _field(blocks, 0, "f16", 2))


def _q4_k(blocks: Any) -> _Parts:
    """Eight parts of 32, each with a 6-bit multiple of the block's step and another of its minimum."""

    def multiples(of: int, whole: Any, shift: int) -> Any:
        # The first four have a byte's low 6 bits. The others have its high 2, above half of a later byte.
        first = binary("bitwise_and", whole, 63)
        low = binary("shift_right", blocks[:, 12:16], shift, post_ops=[("bitwise_and", 15)])
        last = binary("shift_right", whole, 6, post_ops=[("mul", 16), ("add", low)])
        return concat([first, last], 1, post_ops=[("mul", _field(blocks, of, "f16", 2))], dtype="f32")

    steps, lowerings = multiples(0, blocks[:, 4:8], 0), multiples(2, blocks[:, 8:12], 4)
    values = _low_then_high(blocks[:, 16:].reshape(-1, 4, 32))
    return _with_minima(values.bytes, steps, reorder(lowerings, post_ops=["neg"]))


def _q6_k(blocks: Any) -> _Parts:
    """Two halves of four runs of 32. A byte has the high 2 bits of one value in each run of a half."""
    values = _low_then_high(blocks[:, :128].reshape(-1, 2, 64), "s8").reshape(-1, 2, 4, 32)
    high = blocks[:, 128:192].reshape(-1, 2, 32)
    for run in range(4):
        low = values[:, :, run]
        joining = [("bitwise_and", 3), ("mul", 16), ("add", low), ("sub", 32)]
        binary("shift_right", high, 2 * run, post_ops=joining, out=low)
    scales = binary("mul", _field(blocks, 192, "s8", 16), _field(blocks, 208, "f16", 2), dtype="f32")
    return _Parts(values, scales)


def _mxfp4(blocks: Any) -> _Parts:
    return _Parts(_low_then_high(blocks[:, 1:]).bytes, _field(blocks, 0, "e8m0", 1))


class _Type(NamedTuple):
    block_size: int
    block_bytes: int
    dtype: str
    read: Callable[[Any], _Parts]


_TYPES = {
    "Q4_0": _Type(32, 18, "u4", _q4_0),
    "Q4_1": _Type(32, 20, "u4", _q4_1),
    "Q8_0": _Type(32, 34, "s8", _q8_0),
    "Q4_K": _Type(256, 144, "u4", _q4_k),
    "Q6_K": _Type(256, 210, "s8", _q6_k),
    "MXFP4": _Type(32, 17, "f4_e2m1", _mxfp4),
}


def from_gguf(raw: Any, tensor_type: Any, shape: Any) -> Quantized:
    """`raw` has a tensor's bytes, `tensor_type` is a name such as "Q4_0", and `shape` is (..., N, K).

    A GGUF file lists the sizes the other way around.
    """
    with reading("from_gguf", "GGUF") as rules:
        name = getattr(tensor_type, "name", tensor_type)
        rules.choice("tensor_type", name, list(_TYPES))
        rules.type_of("raw", raw, "u8")
        block_size, block_bytes, dtype, read = _TYPES[name]
        sizes = rules.ints("shape", shape)
        if len(sizes) < 2 or min(sizes) < 1 or sizes[-1] % block_size:
            rules.fail(f"{name} has the shape (N, K) with K a multiple of {block_size}, got {list(sizes)}")
        *rows, k = sizes
        count, line = math.prod(sizes) // block_size, k // block_size * block_bytes
        flat = (count * block_bytes,), (count, block_bytes), (math.prod(rows), line)
        rule = f"of {block_bytes} bytes for each block of {block_size} in {name}"
        rules.shape("raw", raw, rule, (*rows, line), *flat, (*rows, k // block_size, block_bytes))

        blocks = dense_lines(raw.reshape(count, block_bytes))
        values, scales, zero_points = read(blocks)

        def transposed(parameters: Any) -> Any:
            """Dense along N, where products read them fastest."""
            return reorder(parameters.reshape(*rows, -1).swapaxes(-2, -1))

        data, scales = values.reshape(*rows, -1), transposed(scales)
        if dtype in NIBBLE_TYPES:
            data = Nibbles(data, dtype)
        if zero_points is not None:
            zero_points = transposed(zero_points)
        elif dtype == "u4":
            zero_points = midpoint(blocks, 4)
        return Quantized(data.swapaxes(-2, -1), scales, zero_points, (k // scales.shape[-2], 1))
