from functools import partial
from typing import Any, Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, CrossEntropyParams, PrimitiveDesc, Tensor, dispatch
from fuseprim._options import Array, ArrayT, Options
from fuseprim._result_types import ResultType
from fuseprim._shapes import leading_order


def cross_entropy(
    logits: ArrayT,
    labels: Array,
    ignore_index: int | None = -100,
    label_smoothing: float = 0,
    weight: Array | None = None,
    *,
    axis: int = -1,
    **options: Unpack[Options],
) -> ArrayT:
    """The loss of each row, as PyTorch's with `reduction="none"`. The classes lie along `axis`."""
    result: ArrayT = dispatch(
        _plan_cross_entropy, (logits, labels, ignore_index, label_smoothing, weight, axis), options
    )
    return result


def cross_entropy_backward(
    logits: Array,
    labels: Array,
    ignore_index: int | None = -100,
    label_smoothing: float = 0,
    weight: Array | None = None,
    *,
    axis: int = -1,
    diff_dst: Array | None = None,
    return_loss: bool = False,
    **options: Unpack[Options],
) -> Any:
    """The gradient of the logits. With `return_loss=True` it returns `(gradient, loss)`, from one pass."""
    arguments = (logits, labels, ignore_index, label_smoothing, weight, axis, diff_dst, return_loss)
    return dispatch(_plan_cross_entropy_backward, arguments, options)


def _params(call: Call, ignore_index: object, label_smoothing: object) -> CrossEntropyParams:
    if ignore_index is not None and not isinstance(ignore_index, int):
        call.fail(f"ignore_index must be an int or None, got {type(ignore_index).__name__}", TypeError)
    if abs(ignore_index or 0) > 1 << 53:
        call.fail(f"ignore_index is {ignore_index}, whose magnitude is over 2^53")
    return CrossEntropyParams(
        label_smoothing=call.number("label_smoothing", label_smoothing),
        ignore_index=ignore_index or 0,
        has_ignore_index=ignore_index is not None,
    )


def _loss_type(call: Call) -> str:
    return "f64" if call.type_of(Arg.SRC).name() == "f64" else "f32"


def _plan_cross_entropy(
    call: Call,
    logits: Tensor,
    labels: Tensor,
    ignore_index: object,
    label_smoothing: object,
    weight: Tensor | None,
    axis: object,
) -> Problem:
    src, given = call.input(Arg.SRC, logits), call.input(Arg.LABELS, labels)
    weights = None if weight is None else call.input(Arg.WEIGHTS, weight)
    dst = call.output(given.shape, ResultType.of(_loss_type(call)))
    how = call.axes([axis], src.shape)[0], _params(call, ignore_index, label_smoothing)
    return partial(PrimitiveDesc.cross_entropy, call.engine, *how, src, given, weights, dst, call.attr)


def _plan_cross_entropy_backward(
    call: Call,
    logits: Tensor,
    labels: Tensor,
    ignore_index: object,
    label_smoothing: object,
    weight: Tensor | None,
    axis: object,
    diff_dst: Tensor | None,
    returns_loss: bool,
) -> Problem:
    src, given = call.input(Arg.SRC, logits, may_be_out=True), call.input(Arg.LABELS, labels)
    weights = None if weight is None else call.input(Arg.WEIGHTS, weight)
    incoming = None if diff_dst is None else call.input(Arg.DIFF_DST, diff_dst)
    gradient = call.output(
        src.shape, call.type_of(Arg.SRC).real(), leading_order(src.shape, [src]), Arg.DIFF_SRC
    )
    loss = call.side_output(Arg.DST, given.shape, _loss_type(call)) if returns_loss else None
    [along], params = call.axes([axis], src.shape), _params(call, ignore_index, label_smoothing)
    tensors = (src, given, weights, incoming, gradient, loss)
    return partial(PrimitiveDesc.cross_entropy_backward, call.engine, along, params, *tensors, call.attr)
