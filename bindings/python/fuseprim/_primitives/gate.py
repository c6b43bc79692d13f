"""The gated product of a transformer's feed-forward layer, and its gradients."""

import math
from functools import partial
from typing import Any, Unpack

from fuseprim._call import Call, Problem
from fuseprim._core import Arg, PrimitiveDesc, Tensor, dispatch
from fuseprim._eltwise_parameters import alpha_and_beta
from fuseprim._options import Array, GateOptions, Options
from fuseprim._primitives.matmul import matmul, product_inputs, product_shape, product_type
from fuseprim._primitives.reorder import reorder
from fuseprim._records import Quantized
from fuseprim._shapes import leading_order


def gated_matmul(
    a: Array,
    gate: Array,
    up: Array,
    alg: str = "swish",
    alpha: float | None = None,
    beta: float | None = None,
    *,
    gate_bias: Array | None = None,
    up_bias: Array | None = None,
    return_products: bool = False,
    **options: Unpack[GateOptions],
) -> Any:
    """`f(a @ gate + gate_bias) * (a @ up + up_bias)`, where `f` is an eltwise function.

    With `return_products=True` it returns `(y, gate_product, up_product)`, which the gradient needs.
    """
    if _storage_order(gate) != _storage_order(up):
        # No one order of `a` suits both.
        gate, up = (reorder(each, dtype="f32", stream=options.get("stream")) for each in (gate, up))
    arguments = (a, gate, up, alg, alpha, beta, gate_bias, up_bias, return_products)
    return dispatch(_plan_gated_matmul, arguments, options)


def _storage_order(weights: Array) -> tuple[int, int] | None:
    if not isinstance(weights, Quantized) or weights.permutation is None:
        return None
    return id(weights.permutation), weights.permuted_axis


def gate_backward(
    gate_product: Array,
    up_product: Array,
    diff_dst: Array,
    alg: str = "swish",
    alpha: float | None = None,
    beta: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """The gradients of `f(gate_product) * up_product` with respect to both, from one pass."""
    return dispatch(_plan_gate_backward, (gate_product, up_product, diff_dst, alg, alpha, beta), options)


def gated_matmul_backward(
    a: Any,
    gate: Any,
    up: Any,
    gate_product: Array,
    up_product: Array,
    diff_dst: Array,
    alg: str = "swish",
    alpha: float | None = None,
    beta: float | None = None,
) -> tuple[Any, Any, Any]:
    """`(diff_a, diff_gate, diff_up)` for `a` [..., K] and weights [K, N], on the current stream."""
    if len(gate.shape) != 2:
        raise ValueError(f"gated_matmul_backward: the weights must be [K, N], got {list(gate.shape)}")
    count = math.prod(a.shape[:-1])
    of_gate, of_up = gate_backward(gate_product, up_product, diff_dst, alg, alpha, beta)
    # The first term stays unrounded.
    first = matmul(of_gate, gate.T, dtype=None if of_gate.itemsize >= 4 else "f32")
    columns = a.reshape(count, a.shape[-1]).T
    return (
        matmul(of_up, up.T, first, dtype=a.dtype),
        matmul(columns, of_gate.reshape(count, gate.shape[1]), dtype=gate.dtype),
        matmul(columns, of_up.reshape(count, up.shape[1]), dtype=up.dtype),
    )


def _plan_gated_matmul(
    call: Call,
    a: Tensor,
    gate: Tensor,
    up: Tensor,
    alg: str,
    alpha: object,
    beta: object,
    gate_bias: Tensor | None,
    up_bias: Tensor | None,
    returns_products: bool,
) -> Problem:
    src, weights, up_weights = product_inputs(call, a, gate=gate, up=up)
    first_bias = None if gate_bias is None else call.input(Arg.BIAS, gate_bias)
    second_bias = None if up_bias is None else call.input(Arg.UP_BIAS, up_bias)
    shape, values = product_shape(src.shape, weights.shape), product_type(call).real()
    dst = call.output(shape, values)
    products = [
        call.side_output(arg, shape, values.name()) if returns_products else None
        for arg in (Arg.GATE, Arg.UP)
    ]
    first, second = alpha_and_beta(call, alg, alpha, beta)
    tensors = (src, weights, up_weights, first_bias, second_bias, dst, products[0], products[1])
    return partial(PrimitiveDesc.gated_matmul, call.engine, alg, first, second, *tensors, call.attr)


def _plan_gate_backward(
    call: Call, gate: Tensor, up: Tensor, diff_dst: Tensor, alg: str, alpha: object, beta: object
) -> Problem:
    g, u = call.input(Arg.GATE, gate, may_be_out=True), call.input(Arg.UP, up, may_be_out=True)
    incoming = call.input(Arg.DIFF_DST, diff_dst, may_be_out=True)
    values = call.type_of(Arg.GATE).holding(call.type_of(Arg.DIFF_DST)).real()
    order = leading_order(g.shape, [g, u, incoming])
    of_gate = call.output(g.shape, values, order, Arg.DIFF_GATE)
    of_up = call.side_output(Arg.DIFF_UP, g.shape, values.name(), order)
    function = alpha_and_beta(call, alg, alpha, beta)
    return partial(
        PrimitiveDesc.gate_backward, call.engine, alg, *function, g, u, incoming, of_gate, of_up, call.attr
    )
