"""Normalization, attention, dropout and rotation, as `_interception` has put them in the graph."""

from typing import Any

from torch.fx import Node

from fuseprim_torch import _operators
from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import is_draw, operator_name
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import rule

_UNUSUAL_GRAPH = "the graph has a tensor subclass, a torch.func transform or control flow"


def reason_for(node: Node) -> str | None:
    """Why an operator that has no rule is still in the graph."""
    name = operator_name(node)
    if "_scaled_dot_product" in name or name == "aten._safe_softmax":
        return f"attention with eager's dropout or a broadcast batch, or {_UNUSUAL_GRAPH}"
    if any(f"{kind}_norm" in name for kind in ("layer", "rms", "group", "batch")):
        return f"it is called directly, on an empty tensor or with unusual parameters, or {_UNUSUAL_GRAPH}"
    return "it draws from PyTorch's generator" if is_draw(node.target) else None


def _attention_options(causal: bool, scale: float, p: float, **fields: Any) -> tuple[float, Params]:
    fields["causal"] = "top_left" if causal else "none"
    if p:
        fields |= {"dropout_p": p, "dropout_at_runtime": "seed"}
    return scale, Params("AttentionParams", fields)


@rule(_operators.attention, function="attention")
def _attention(b: Builder, q: Value, k: Value, v: Value, mask: Any, seed: Any, *rest: Any) -> list[Any]:
    results = [b.result(0), b.result_if_used(1)]
    b.emit("attention", *_attention_options(*rest[:3]), q, k, v, mask, None, *results, seed=seed)
    return results


@rule(_operators.attention_backward, function="attention_backward")
def _attention_backward(b: Builder, q: Value, k: Value, v: Value, *rest: Any) -> list[Any]:
    y, log_sum_exp, gradient, mask, seed, causal, scale, p, of_mask = rest
    results = [b.result(index) for index in range(3)]
    diff_mask = b.result_if_used(3) if of_mask else None
    options = _attention_options(causal, scale, p, diff_mask=diff_mask)
    b.emit("attention_backward", *options, q, k, v, mask, None, y, log_sum_exp, gradient, *results, seed=seed)
    return [*results, diff_mask]


def _normalization_options(kind: str, count: int, eps: float, are_given: bool) -> tuple[str, float, Params]:
    fields = {"statistics": "given" if are_given else "computed"}
    sizes = {} if kind == "batch" else {"groups" if kind == "group" else "axis_count": count}
    return kind, eps, Params("NormalizationParams", {**fields, **sizes})


@rule(_operators.normalization, function="normalization")
def _normalization(b: Builder, x: Value, weight: Any, bias: Any, given: list[Value], *rest: Any) -> list[Any]:
    kind, count, eps, _ = rest
    b.report_as("elementwise" if given else f"{kind}_norm")
    results = [b.result(0), *map(b.result_if_used, range(1, len(b.fake())))]
    mean, variance = [None, *(given or results[1:])][-2:]
    options = _normalization_options(kind, count, eps, bool(given))
    b.emit("normalization", *options, x, weight, bias, results[0], mean, variance)
    return results


@rule(_operators.normalization_backward, function="normalization_backward")
def _normalization_backward(
    b: Builder, x: Value, weight: Any, statistics: list[Value], *rest: Any
) -> list[Any]:
    gradient, are_given, kind, count, eps = rest
    b.report_as(f"{kind}_norm_backward")
    results = [b.result(0), b.result_if_used(1), b.result_if_used(2)]
    options = _normalization_options(kind, count, eps, are_given)
    b.emit("normalization_backward", *options, x, weight, *[None, *statistics][-2:], gradient, *results)
    return results


@rule(_operators.dropout)
def _dropout(b: Builder, x: Value, seed: Value, p: float) -> Value:
    return b.compute(b.result(), "reorder", x, dropout=p, seed=seed)


@rule(_operators.rotary, function="rotary")
def _rotary(
    b: Builder, x: Value, cos: Value, sin: Value, interleaved: bool, is_gradient: bool, *_: object
) -> Value:
    factory = "rotary_backward" if is_gradient else "rotary"
    b.report_as(factory)
    return b.compute(b.result(), factory, "interleaved" if interleaved else "halves", x, cos, sin)
