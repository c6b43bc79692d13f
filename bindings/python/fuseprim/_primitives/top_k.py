from functools import partial
from typing import Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, TopKParams, dispatch
from fuseprim._options import ArrayT, Options
from fuseprim._shapes import memory_order


def top_k(
    x: ArrayT, k: int, axis: int = -1, *, largest: bool = True, **options: Unpack[Options]
) -> tuple[ArrayT, ArrayT]:
    """The `k` largest or smallest values along an axis, the most extreme first, and their indices.

    NaN is the largest value, and the first of equal values comes first. The options apply to the values.
    """
    result: tuple[ArrayT, ArrayT] = dispatch(_plan_top_k, (x, k, axis, largest), options)
    return result


def _plan_top_k(call: Call, x: Tensor, k: object, axis: object, largest: object) -> Problem:
    src = call.input(Arg.SRC, x)
    [along] = call.axes([axis], src.shape)
    if not isinstance(k, int):
        call.fail(f"k must be an int, got {type(k).__name__}", TypeError)
    if not 0 <= k <= src.shape[along]:
        call.fail(f"k must be from 0 to {src.shape[along]}, the size of axis {axis}, got {k}")
    shape, order = (*src.shape[:along], k, *src.shape[along + 1 :]), memory_order(src)
    dst = call.output(shape, call.type_of(Arg.SRC), order)
    if dst.shape != shape:
        call.fail(f"the values have the shape {list(shape)}, but out has {list(dst.shape)}")
    indices = call.side_output(Arg.INDICES, shape, "s64", order)
    params = TopKParams(smallest=not largest)
    return partial(PrimitiveDesc.top_k, call.engine, along, params, src, dst, indices, call.attr)
