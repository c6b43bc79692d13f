"""Normalization and attention, as `_interception` has put them in the graph."""

from typing import Any

import fuseprim as fp
from torch.fx import Node

from fuseprim_torch import _batch_norm, _operators
from fuseprim_torch._calls import Call, Step
from fuseprim_torch._nodes import further_parts, needed_part
from fuseprim_torch._rules.registry import Translation, rule, with_sides

_UNUSUAL_GRAPH = "the graph has a tensor subclass, a torch.func transform or control flow"


def reason_for(name: str) -> str | None:
    """Why a kernel that PyTorch picks for a composite operator is still in the graph."""
    if "_scaled_dot_product" in name or name == "aten._safe_softmax":
        return f"attention with dropout or a broadcast batch, or {_UNUSUAL_GRAPH}"
    if any(f"{kind}_norm" in name for kind in ("layer", "rms", "group", "batch")):
        return f"it is called directly, on an empty tensor or with unusual parameters, or {_UNUSUAL_GRAPH}"
    return None


@rule(_operators.attention)
def _attention(
    node: Node, q: Node, k: Node, v: Node, mask: Any, causal: bool, scale: Any, _: object
) -> list[Call]:
    call = Call(
        fp.attention, (q, k, v, mask, "top_left" if causal else None, scale), result=needed_part(node, 0)
    )
    return [with_sides(call, node, "return_log_sum_exp")]


@rule(_operators.attention_backward)
def _attention_backward(node: Node, *arguments: Any) -> list[Call]:
    q, k, v, y, log_sum_exp, gradient, mask, causal, scale, of_mask = arguments
    given = (q, k, v, y, gradient, log_sum_exp, mask, "top_left" if causal else None, scale)
    keywords = {"extra_gradients": ["mask"]} if of_mask else {}
    return [
        Call(fp.attention_backward, given, keywords, result=needed_part(node, 0), sides=further_parts(node))
    ]


@rule(_operators.normalization)
def _normalization(node: Node, x: Node, weight: Any, bias: Any, given: list[Node], *rest: Any) -> Translation:
    kind, count, eps, _ = rest
    if given:
        return [Step(x, _batch_norm.post_ops(x, given[0], given[1], weight, bias, eps))]
    arguments = (x, count) if kind == "group" else (x,)
    keywords = {"weight": weight, "bias": bias, "eps": eps}
    call = Call(getattr(fp, f"{kind}_norm"), arguments, keywords, result=needed_part(node, 0))
    if kind in ("layer", "rms"):
        call.kwargs["axis_count"] = count
    return [with_sides(call, node, "return_statistics")]


@rule(_operators.normalization_backward)
def _normalization_backward(
    node: Node, x: Node, weight: Any, statistics: list[Node], *rest: Any
) -> list[Call]:
    gradient, are_given, kind, count, eps = rest
    arguments = (x, gradient, *([count] if kind == "group" else []), *statistics, weight, eps)
    keywords = {"given_statistics": are_given, "parameter_gradients": False}
    call = Call(getattr(fp, f"{kind}_norm_backward"), arguments, keywords, result=needed_part(node, 0))
    return [with_sides(call, node, "parameter_gradients")]
