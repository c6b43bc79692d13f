"""The inputs and options that attention and its gradient share."""

import operator
from numbers import Integral
from typing import Any, NamedTuple

from fuseprim import _quantization
from fuseprim._call import Call
from fuseprim._core import Arg, MemoryDesc, RuntimeInt
from fuseprim._seeds import seeding

_MOST = (1 << 63) - 1


class Inputs(NamedTuple):
    scale: float
    params: dict[str, Any]  # for AttentionParams
    query: MemoryDesc
    key: MemoryDesc
    value: MemoryDesc
    mask: MemoryDesc | None
    key_lengths: MemoryDesc | None


def at_runtime(value: object) -> object:
    """Keeps an int out of the cache key."""
    return RuntimeInt(operator.index(value)) if isinstance(value, int | Integral) else value


def _optional(call: Call, arg: int, tensor: object) -> MemoryDesc | None:
    return None if tensor is None else call.input(arg, tensor)


def _key_lengths(call: Call, given: object, batched: MemoryDesc) -> MemoryDesc | None:
    if not isinstance(given, RuntimeInt):
        return _optional(call, Arg.KEY_LENGTHS, given)
    buffer = call.schedule.runtime_int(given, lambda length: min(max(length, 0), _MOST))
    desc = MemoryDesc(batched.shape[:1] or (1,), "s64", (0,))
    call.buffers[Arg.KEY_LENGTHS] = buffer._replace(desc=desc)
    return desc


def _window(call: Call) -> dict[str, Any]:
    window = call.options.pop("window", [None, None])
    if not (isinstance(window, list) and len(window) == 2 and all(isinstance(x, int | None) for x in window)):
        call.fail(f"window must be (left, right), each an int or None, got {window!r}", TypeError)
    left, right = window
    if min(left or 0, right or 0) < 0:
        call.fail(f"window is ({left}, {right}), but a side must not be negative; None leaves it open")
    return {
        "window_sides": ("none", "left", "right", "both")[(left is not None) + 2 * (right is not None)],
        "window_left": min(left or 0, _MOST),
        "window_right": min(right or 0, _MOST),
    }


def _dropout(call: Call) -> dict[str, Any]:
    dropout = call.options.pop("dropout", [0, 0])
    if not (isinstance(dropout, list) and len(dropout) in (2, 3)):
        call.fail("dropout must be (p, seed) or (p, seed, offset)", TypeError)
    p, seed, offset = [*dropout, 0][:3]
    if call.number("dropout's p", p) == 0:
        return {}
    names = ("dropout_p", "dropout_seed", "dropout_offset", "dropout_at_runtime")
    return dict(zip(names, (p, *seeding(call, Arg.DST, seed, offset)), strict=True))


def _corners_agree(inputs: Inputs, is_self_attention: bool) -> bool:
    """Whether every sequence is sure to have as many keys as queries."""
    params, query, key = inputs.params, inputs.query.shape, inputs.key.shape
    if params["query_ends"] is not None or params["key_ends"] is not None:
        return is_self_attention and inputs.key_lengths is None
    if len(query) != 4 or len(key) != 4:
        return True  # the library has the better message
    table = params["page_table"]
    keys = key[2] * (table.shape[-1] if table is not None and table.shape else 1)
    return keys == query[2] if inputs.key_lengths is None else is_self_attention and keys >= query[2]


def _corner(call: Call, causal: object, inputs: Inputs, is_self_attention: bool) -> str:
    if causal is True and not _corners_agree(inputs, is_self_attention):
        call.fail(
            "causal=True needs as many keys as queries (for packed sequences, one array as both ends). "
            "Name the corner: 'bottom_right' if the queries are the last tokens, 'top_left' if the first"
        )
    if causal is None or isinstance(causal, bool):
        return "top_left" if causal else "none"
    if causal not in ("top_left", "bottom_right"):
        call.fail(f"causal must be None, a bool, 'top_left' or 'bottom_right', got {causal!r}")
    return str(causal)


def declare(
    call: Call,
    q: object,
    k: object,
    v: object,
    mask: object,
    causal: object,
    scale: object,
    kv_lengths: object = None,
    is_self_attention: bool = False,
    q_ends: object = None,
    kv_ends: object = None,
) -> Inputs:
    """`is_self_attention` is true if the ends are one array, or an int `kv_lengths` is the queries' count."""
    options = call.options
    query, key, value = call.input(Arg.QUERY, q), call.input(Arg.KEY, k), call.input(Arg.VALUE, v)
    _quantization.cache_scales(call, "key_scale", options.pop("key_scale", None), Arg.KEY, key.shape)
    _quantization.cache_scales(call, "value_scale", options.pop("value_scale", None), Arg.VALUE, value.shape)
    params = {
        "softcap": call.number("softcap", options.pop("softcap", 0)),
        "query_ends": _optional(call, Arg.QUERY_ENDS, q_ends),
        "key_ends": _optional(call, Arg.KEY_ENDS, kv_ends),
        **_window(call),
        **_dropout(call),
    }
    for name in ("slopes", "sinks", "page_table", "mask_summary"):
        params[name] = _optional(call, getattr(Arg, name.upper()), options.pop(name, None))
    inputs = Inputs(
        max((1, *query.shape[-1:])) ** -0.5 if scale is None else call.number("scale", scale),
        params,
        query,
        key,
        value,
        _optional(call, Arg.MASK, mask),
        _key_lengths(call, kv_lengths, params["query_ends"] or query),
    )
    params["causal"] = _corner(call, causal, inputs, is_self_attention)
    return inputs
