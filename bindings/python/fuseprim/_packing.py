"""Weights in the layout that an engine prefers."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, overload

from fuseprim._call import Call, LayoutChosen, Problem
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array
from fuseprim._primitives.reorder import reorder
from fuseprim._records import PackedWeights, Quantized
from fuseprim._result_types import ResultType


@overload
def pack_weights(
    function: Callable[..., Any], x: Array, w: Quantized, *arguments: Any, **options: Any
) -> Quantized: ...
@overload
def pack_weights(
    function: Callable[..., Any], x: Array, w: Array, *arguments: Any, **options: Any
) -> PackedWeights: ...
def pack_weights(function: Callable[..., Any], x: Array, w: Array, *arguments: Any, **options: Any) -> Any:
    """A copy of `w` in the best layout for `function(x, w, ...)`: `grouped_matmul`, `matmul` or `conv`."""
    elements = w.data if isinstance(w, Quantized) else w
    plain, on = MemoryDesc.from_array(elements), {"stream": options.get("stream")}
    unknown = PackedWeights(elements, MemoryDesc.any(plain.shape, plain.dtype))
    try:
        function(x, w._replace(data=unknown) if isinstance(w, Quantized) else unknown, *arguments, **options)
    except LayoutChosen as chosen:
        layout = _shared(chosen.args[0])
    else:
        raise TypeError(
            f"pack_weights: the function must be grouped_matmul, matmul or conv, got {function!r}"
        )
    packed = PackedWeights(dispatch(_plan_pack_weights, (elements, layout), on), layout)
    if not isinstance(w, Quantized):
        return packed
    # Products are fastest with these dense along N.
    scales, zero_points = (
        reorder(each, stream=on["stream"]) if hasattr(each, "ndim") and each.ndim else each
        for each in (w.scales, w.zero_points)
    )
    return w._replace(data=packed, scales=scales, zero_points=zero_points)


@lru_cache(maxsize=1024)
def _shared(layout: MemoryDesc) -> MemoryDesc:
    """The cache knows a layout by its identity, and layers of one shape should share their entries."""
    return layout


def _plan_pack_weights(call: Call, w: Tensor, layout: MemoryDesc) -> Problem:
    plain = call.input(Arg.SRC, w)
    call.output((layout.nbytes,), ResultType.of("u8"))
    return partial(PrimitiveDesc.reorder, call.engine, plain, layout, call.attr)
