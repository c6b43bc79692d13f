"""Weights in the layout that an engine prefers."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, overload

from fuseprim._call import Call, LayoutChosen, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array
from fuseprim._primitives.gate import gated_matmul
from fuseprim._primitives.reorder import reorder
from fuseprim._records import PackedWeights, Quantized
from fuseprim._result_types import ResultType


@overload
def pack_weights(function: Callable[..., Any], x: Array, w: Quantized, **options: Any) -> Quantized: ...
@overload
def pack_weights(function: Callable[..., Any], x: Array, w: Array, **options: Any) -> PackedWeights: ...
@overload
def pack_weights(
    function: Callable[..., Any], x: Array, w: Array, *arguments: Any, **options: Any
) -> Any: ...
def pack_weights(function: Callable[..., Any], x: Array, w: Array, *arguments: Any, **options: Any) -> Any:
    """A copy of `w` in the best layout for `function(x, w, ...)`: `grouped_matmul`, `matmul` or `conv`.

    For `gated_matmul` it returns copies of both `gate` and `up`.
    """
    weights = [w]
    if function is gated_matmul and (arguments or "up" in options):
        weights.append(arguments[0] if arguments else options.pop("up"))
    try:
        function(x, *map(_in_any_layout, weights), *arguments[len(weights) - 1 :], **options)
    except LayoutChosen as chosen:
        layouts = chosen.args
    else:
        raise TypeError(
            "pack_weights: the function must be gated_matmul, grouped_matmul, matmul or conv, "
            f"got {function!r}"
        )
    first, *others = (
        _packed(each, layout, options.get("stream")) for each, layout in zip(weights, layouts, strict=True)
    )
    return (first, *others) if others else first


def _in_any_layout(w: Array) -> Array:
    if isinstance(w, Quantized):
        return replace(w, data=_in_any_layout(w.data))
    plain = MemoryDesc.from_array(w)
    return PackedWeights(w, MemoryDesc.any(plain.shape, plain.dtype))


def _packed(w: Array, layout: MemoryDesc, stream: Any) -> Array:
    if not isinstance(w, Quantized):
        layout = _shared(layout)
        return PackedWeights(dispatch(_plan_pack_weights, (w, layout), {"stream": stream}), layout)
    # Products are fastest with these dense along N.
    scales, zero_points = (
        reorder(each, stream=stream) if hasattr(each, "ndim") and each.ndim else each
        for each in (w.scales, w.zero_points)
    )
    return replace(w, data=_packed(w.data, layout, stream), scales=scales, zero_points=zero_points)


@lru_cache(maxsize=1024)
def _shared(layout: MemoryDesc) -> MemoryDesc:
    """The cache knows a layout by its identity, and layers of one shape should share their entries."""
    return layout


def _plan_pack_weights(call: Call, w: Tensor, layout: MemoryDesc) -> Problem:
    plain = call.input(Arg.SRC, w)
    call.output((layout.nbytes,), ResultType.of("u8"))
    return partial(PrimitiveDesc.reorder, call.engine, plain, layout, call.attr)
