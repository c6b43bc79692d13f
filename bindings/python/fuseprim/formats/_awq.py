from typing import Any

from fuseprim._libraries import viewed_as
from fuseprim._nibbles import Nibbles
from fuseprim._primitives.reorder import reorder
from fuseprim._records import Quantized
from fuseprim.formats._groups import in_groups
from fuseprim.formats._rules import FLOATS, reading
from fuseprim.formats._words import dense_lines


def from_awq(qweight: Any, qzeros: Any, scales: Any, *, group_size: int | None = None) -> Quantized:
    """Version GEMM: `qweight` is s32 [K, N / 8], `qzeros` s32 [groups, N / 8] and `scales` [groups, N]."""
    with reading("from_awq", "AWQ") as rules:
        rules.type_of("qweight", qweight, "s32")
        rules.type_of("qzeros", qzeros, "s32")
        rules.type_of("scales", scales, *FLOATS)
        stack, (_, words) = rules.sizes("qweight", qweight, "[K, N / 8]")
        _, (count, _) = rules.sizes("scales", scales, "[groups, N]")
        rules.shape("scales", scales, "[groups, N] beside qweight's [K, N / 8]", (*stack, count, 8 * words))
        rules.shape("qzeros", qzeros, "[groups, N / 8]", (*stack, count, words))
        return in_groups(rules, _in_order(qweight), scales, _in_order(qzeros), group_size)


def _in_order(words: Any) -> Nibbles:
    """A word holds the columns 0, 2, 4, 6, 1, 3, 5, 7: a matrix of 2 x 4 whose transpose is in order."""
    halves = Nibbles(viewed_as(dense_lines(words), "u8").reshape(-1, 2, 2), "u4")
    return Nibbles(reorder(halves.mT).bytes.reshape(*words.shape[:-1], -1), "u4")
