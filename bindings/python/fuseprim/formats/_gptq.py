from typing import Any

from fuseprim._primitives.reorder import reorder
from fuseprim._records import Quantized
from fuseprim.formats._groups import in_groups
from fuseprim.formats._rules import FLOATS, ceil_div, reading
from fuseprim.formats._words import unpacked


def from_gptq(
    qweight: Any,
    qzeros: Any,
    scales: Any,
    g_idx: Any = None,
    *,
    bits: int = 4,
    group_size: int | None = None,
    version: int = 1,
) -> Quantized:
    """`qweight` is s32 [K * bits / 32, N], `qzeros` s32 [groups, N * bits / 32] and `scales` [groups, N].

    Version 1, whose `checkpoint_format` is "gptq", stores each zero point less 1. "gptq_v2" is version 2.
    """
    with reading("from_gptq", "GPTQ") as rules:
        rules.choice("bits", bits, (4, 8))
        rules.choice("version", version, (1, 2))
        rules.type_of("qweight", qweight, "s32")
        rules.type_of("qzeros", qzeros, "s32")
        rules.type_of("scales", scales, *FLOATS)
        per_word = 32 // bits
        stack, (words, n) = rules.sizes("qweight", qweight, f"[K / {per_word}, N]")
        _, (count, _) = rules.sizes("scales", scales, "[groups, N]")
        rules.shape("scales", scales, "[groups, N]", (*stack, count, n))
        rule = f"[groups, N / {per_word}] with {bits} bits"
        rules.shape("qzeros", qzeros, rule, (*stack, count, ceil_div(n, per_word)))

        # A word runs along K, but the next word along N.
        data = unpacked(qweight.swapaxes(-2, -1), bits, words * per_word).swapaxes(-2, -1)
        zero_points = unpacked(qzeros, bits, n)
        if version == 1:
            # A zero point of 0 is stored as all ones.
            steps = [("add", 1), ("bitwise_and", (1 << bits) - 1)]
            zero_points = reorder(zero_points, dtype=zero_points.dtype, post_ops=steps)
        return in_groups(rules, data, scales, zero_points, group_size, g_idx)
