import math
from numbers import Integral
from typing import Any

from fuseprim._records import Quantized
from fuseprim.formats._groups import in_groups
from fuseprim.formats._rules import FLOATS, ceil_div, reading
from fuseprim.formats._words import midpoint, unpacked


def from_matmul_nbits(
    b: Any, scales: Any, zero_points: Any = None, g_idx: Any = None, *, k: int | None = None, bits: int = 4
) -> Quantized:
    """The inputs of ONNX Runtime's MatMulNBits: `b` is u8 [N, blocks, block_size * bits / 8].

    `k` is the node's attribute K, which tells a partial last block. The others are [N, ...], or flat.
    """
    with reading("from_matmul_nbits", "MatMulNBits") as rules:
        rules.choice("bits", bits, (4, 8))
        rules.type_of("b", b, "u8")
        rules.type_of("scales", scales, *FLOATS)
        per_byte = 8 // bits
        stack, (n, count, blob) = rules.sizes("b", b, "[N, blocks, block_size * bits / 8]", rank=3)
        block_size = blob * per_byte
        k = count * block_size if k is None else k
        if not isinstance(k, Integral) or ceil_div(k, block_size) != count:
            rules.fail(f"b has ceil(K / block_size) blocks, got {count} of {block_size} with k {k!r}")

        def by_row(name: str, array: Any, rule: str, length: int) -> Any:
            shape = (*stack, n, length)
            rules.shape(name, array, f"{rule}, or flat", shape, (*stack, n * length), (math.prod(shape),))
            return array.reshape(shape)

        scales = by_row("scales", scales, "[N, blocks]", count).swapaxes(-2, -1)
        if zero_points is None:
            zero_points = midpoint(b, bits)
        elif rules.type_of("zero_points", zero_points, "u8", *FLOATS) == "u8":
            rule = "[N, ceil(blocks * bits / 8)] as uint8"
            packed = by_row("zero_points", zero_points, rule, ceil_div(count, per_byte))
            zero_points = unpacked(packed, bits, count).swapaxes(-2, -1)
        else:
            zero_points = by_row("zero_points", zero_points, "[N, blocks] as floats", count).swapaxes(-2, -1)
        data = unpacked(b.reshape(*stack, n, count * blob), bits, k).swapaxes(-2, -1)
        return in_groups(rules, data, scales, zero_points, block_size, g_idx)
