from typing import Any

from fuseprim._libraries import viewed_as
from fuseprim._nibbles import Nibbles
from fuseprim._primitives.binary import binary
from fuseprim._primitives.reorder import reorder
from fuseprim._records import Quantized
from fuseprim._shapes import Shape
from fuseprim.formats._groups import in_groups
from fuseprim.formats._rules import FLOATS, Rules, ceil_div, reading
from fuseprim.formats._words import dense_lines, midpoint, unpacked


def from_compressed_tensors(
    weight_packed: Any,
    weight_scale: Any,
    weight_shape: Any = None,
    weight_zero_point: Any = None,
    weight_g_idx: Any = None,
    weight_global_scale: Any = None,
    *,
    bits: int = 4,
    group_size: int | None = None,
) -> Quantized:
    """The formats pack-quantized, whose `weight_packed` is s32 [N, K * bits / 32], and MXFP4 and NVFP4, where
    it is u8 [N, K / 2]. `weight_scale` is [N, groups].
    """
    with reading("from_compressed_tensors", "compressed-tensors") as rules:
        is_fp4 = rules.type_of("weight_packed", weight_packed, "s32", "u8") == "u8"
        rules.choice("bits", bits, (4,) if is_fp4 else (4, 8))
        per_word = 2 if is_fp4 else 32 // bits
        rule = f"[N, K / {per_word}] with {bits} bits"
        stack, (n, words) = rules.sizes("weight_packed", weight_packed, rule)
        k = words * per_word
        if weight_shape is not None:
            shape = rules.ints("weight_shape", weight_shape)
            if len(shape) < 2:
                rules.fail(f"weight_shape holds N and K, got {list(shape)}")
            k = shape[-1]
            rules.shape("weight_packed", weight_packed, rule, (*stack, shape[-2], ceil_div(k, per_word)))

        if is_fp4:
            if weight_zero_point is not None or weight_g_idx is not None:
                rules.fail("4-bit floats have no weight_zero_point and no weight_g_idx")
            data = Nibbles(dense_lines(weight_packed), "f4_e2m1")[..., :k]
            return _floats(rules, data, weight_scale, weight_global_scale, group_size)
        if weight_global_scale is not None:
            rules.fail("only NVFP4, whose weight_packed is uint8, has a weight_global_scale")

        rules.type_of("weight_scale", weight_scale, *FLOATS)
        blocks = _blocks(rules, weight_scale, (*stack, n))
        if weight_zero_point is None:
            zero_points = midpoint(weight_packed, bits)
        else:
            zero_points = _zero_points(rules, weight_zero_point, blocks, bits)
        data = unpacked(weight_packed, bits, k).swapaxes(-2, -1)
        scales = weight_scale.reshape(blocks).swapaxes(-2, -1)
        return in_groups(rules, data, scales, zero_points, group_size, weight_g_idx)


def _blocks(rules: Rules, scales: Any, rows: Shape) -> Shape:
    """[..., N, groups], with 1 for both where a layer has one scale."""
    *stack, _ = rows
    if tuple(scales.shape) in ((*stack,), (*stack, 1), (*stack, 1, 1)):
        return (*stack, 1, 1)
    _, (_, count) = rules.sizes("weight_scale", scales, "[N, groups]")
    rules.shape("weight_scale", scales, "[N, groups]", (*rows, count))
    return (*rows, count)


def _zero_points(rules: Rules, given: Any, blocks: Shape, bits: int) -> Any:
    """As [..., groups, N]. Packed values are stored plus their midpoint, and so must these be."""
    *stack, n, count = blocks
    if rules.type_of("weight_zero_point", given, "s32", "s8") == "s32":
        rule = f"[N / {32 // bits}, groups] as int32"
        rules.shape("weight_zero_point", given, rule, (*stack, ceil_div(n, 32 // bits), count))
        return unpacked(given.swapaxes(-2, -1), bits, n)
    flat = [(*stack,), (*stack, 1)] if n == count == 1 else []
    rules.shape("weight_zero_point", given, "of weight_scale as int8", blocks, *flat)
    signed = given.reshape(blocks).swapaxes(-2, -1)
    return reorder(signed, dtype=f"u{bits}", post_ops=[("add", 1 << bits - 1)])


def _floats(rules: Rules, data: Nibbles, scales: Any, divisor: Any, group_size: int | None) -> Quantized:
    *stack, n, k = data.shape
    scale_type = rules.type_of("weight_scale", scales, "u8", "e8m0", "f8_e4m3")
    name, size = ("NVFP4", 16) if scale_type == "f8_e4m3" else ("MXFP4", 32)
    if group_size not in (None, size):
        rules.fail(f"{name} has groups of {size}, got group_size {group_size!r}")
    rules.shape("weight_scale", scales, f"[N, K / {size}] for {name}", (*stack, n, ceil_div(k, size)))
    scales = (viewed_as(scales, "e8m0") if scale_type == "u8" else scales).swapaxes(-2, -1)
    if (divisor is None) == (name == "NVFP4"):
        rules.fail(
            "NVFP4, whose weight_scale is float8_e4m3fn, has a weight_global_scale, and MXFP4 has none"
        )
    if divisor is not None:
        rules.type_of("weight_global_scale", divisor, *FLOATS)
        rules.shape("weight_global_scale", divisor, "of one value", (*stack, 1), (*stack,), (1,), ())
        each = divisor.reshape((*stack, 1, 1) if divisor.reshape(-1).shape[0] > 1 else (1,))
        scales = binary("div", scales, each, dtype="f32", order=range(scales.ndim))
    return Quantized(data.mT, scales, None, (size, 1))
