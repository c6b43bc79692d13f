"""Weights in groups along K, which a checkpoint may assign freely with `g_idx`."""

import array
import weakref
from typing import Any

from fuseprim._primitives.eltwise import eltwise
from fuseprim._primitives.indexed import gather, gather_along
from fuseprim._primitives.top_k import top_k
from fuseprim._records import Quantized
from fuseprim.formats._rules import Rules, ceil_div

# Layers with one input have one order. As one array, it lets gated_matmul see that.
_permutations: weakref.WeakValueDictionary[tuple[type, str, bytes], Any] = weakref.WeakValueDictionary()


def in_groups(
    rules: Rules, data: Any, scales: Any, zero_points: Any, group_size: int | None, g_idx: Any = None
) -> Quantized:
    """`data` is [..., K, N], and its parameters broadcast to [..., groups, N]."""
    *stack, k, _ = data.shape
    count = scales.shape[-2]
    if g_idx is None:
        return Quantized(data, scales, zero_points, (rules.group_size(k, count, group_size), 1))
    rules.type_of("g_idx", g_idx, "s32", "s64")
    rules.shape("g_idx", g_idx, "[K]", (k,), (*stack, k))
    lines = g_idx.reshape(-1, k)
    first, *others = listed = lines.tolist()
    least, most = min(map(min, listed)), max(map(max, listed))
    if least < 0 or most >= count:
        rules.fail(f"g_idx names one of the {count} groups for each of K, got values from {least} to {most}")

    ordered, size = sorted(first), first.count(0)
    is_even = size > 0 and ceil_div(k, size) == count and ordered == [at // size for at in range(k)]
    if not is_even or any(other != first for other in others):
        return Quantized(data, _for_each_weight(scales, g_idx), _for_each_weight(zero_points, g_idx))
    if first == ordered:
        return Quantized(data, scales, zero_points, (size, 1))
    permutation = _sorting(lines[0], first)
    along_k = gather(data.swapaxes(-2, -1), permutation, -1).swapaxes(-2, -1)
    return Quantized(along_k, scales, zero_points, (size, 1), permutation)


def _sorting(g_idx: Any, values: list[int]) -> Any:
    key = (type(g_idx), str(getattr(g_idx, "device", "cpu")), array.array("q", values).tobytes())
    permutation = _permutations.get(key)
    if permutation is None:
        _, indices = top_k(eltwise("neg", g_idx), len(values))
        permutation = _permutations.setdefault(key, indices)
    return permutation


def _for_each_weight(parameters: Any, g_idx: Any) -> Any:
    if parameters is None or parameters.shape[-2] == 1:
        return parameters
    return (
        gather(parameters, g_idx, -2) if g_idx.ndim == 1 else gather_along(parameters, g_idx[..., None], -2)
    )
