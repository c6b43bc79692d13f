"""Attention as two products around a softmax, with a scale, masks and dropout."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.nn import functional

from fuseprim_torch._formulas.spelling import (
    CASTS,
    composite,
    is_last_axis,
    name_of,
    named,
    operands,
    replace,
    span,
)
from fuseprim_torch._nodes import (
    FLOATS,
    arguments,
    estimate,
    first,
    insert_before,
    is_tensor,
    same_sizes,
    value,
)

_PRODUCTS = ("matmul", "bmm")
_MAX_DEPTH = 256  # Beyond it the products are large, and attention has no fast kernels.


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, p: float) -> Tensor:
    scores = q @ k.mT * scale
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    return functional.dropout(scores.softmax(-1).to(v.dtype), p) @ v


ATTENTION = composite(
    "spelled_attention", "Tensor q, Tensor k, Tensor v, Tensor? mask, float scale, float p", _attend
)


def _is_cast(node: Node) -> bool:
    return (
        name_of(node) in CASTS
        and value(node).dtype in FLOATS
        and value(node).device == value(first(node)).device
    )


def _source(node: Node) -> tuple[Node, Any] | None:
    """The scores that a step changes, and its other operand."""
    name = name_of(node)
    if _is_cast(node) or (
        name in ("view", "reshape") and not node.kwargs and value(node).dtype == value(first(node)).dtype
    ):
        return first(node), None
    if name == "masked_fill" and len(node.args) == 3 and node.args[2] == -math.inf:
        return first(node), node.args[1]
    given = operands(node, "add", "mul", "truediv", "div") or ()
    if len(given) != 2:
        return None
    if name == "add" and all(is_tensor(each) and value(each).dtype in FLOATS for each in given):
        return given[0], given[1]
    scores, factor = given if is_tensor(given[0]) or name != "mul" else given[::-1]
    is_scale = name != "add" and isinstance(factor, int | float) and math.isfinite(factor) and factor != 0
    return (scores, factor) if is_scale and is_tensor(scores) else None


def _steps_to_the_product(softmax: Node) -> tuple[Node, list[tuple[Node, Any]]] | None:
    """The first product, and the steps that follow it in order, each with its operand."""
    node = first(softmax)
    steps: list[tuple[Node, Any]] = []
    while len(node.users) == 1:
        if operands(node, *_PRODUCTS):
            return node, steps[::-1]
        found = _source(node)
        if not found or (
            name_of(node) not in ("view", "reshape")
            and not same_sizes(value(node).shape, value(found[0]).shape)
        ):
            break
        steps.append((node, found[1]))
        node = found[0]
    return None


def _second_product(softmax: Node) -> tuple[Node, list[Node], float] | None:
    """Also the dropouts on the way, and their probability."""
    node, p = softmax, 0.0
    dropouts: list[Node] = []
    while len(node.users) == 1:
        [user] = node.users
        if user.args[:1] != (node,):
            break
        if (factors := operands(user, *_PRODUCTS)) and factors[1] is not node:
            return user, dropouts, p
        if name_of(user) == "dropout" and user.target is functional.dropout:
            given = {"p": 0.5, "training": True} | named(user, "input", "p", "training", "inplace")
            if p or not isinstance(given["p"], int | float) or not 0 <= given["p"] < 1:
                break
            p = given["p"] if given["training"] else 0.0
            dropouts.append(user)
        elif not _is_cast(user):
            break
        node = user
    return None


def _can_combine(steps: list[tuple[Node, Any]]) -> bool:
    """A scale comes before the masks, and a bool mask alone."""
    kinds = ["scale" if isinstance(x, int | float) else name_of(node) for node, x in steps if x is not None]
    masks = [each for each in kinds if each != "scale"]
    return kinds[len(kinds) - len(masks) :] == masks and (
        masks == ["masked_fill"] or "masked_fill" not in masks
    )


def _mask(root: Node, steps: list[tuple[Node, Any]]) -> Node | None:
    mask = None
    for node, operand in steps:
        if name_of(node) == "masked_fill":
            mask = insert_before(root, torch.logical_not, operand)
        elif is_tensor(operand):
            mask = insert_before(root, torch.add, mask, operand) if mask else operand
        elif mask and name_of(node) in ("view", "reshape"):
            whole = insert_before(root, torch.broadcast_to, mask, tuple(value(first(node)).shape))
            mask = insert_before(root, torch.reshape, whole, tuple(value(node).shape))
    return mask


def _before_scaling(q: Node) -> tuple[Node, float] | None:
    factors = operands(q, "mul") or ()
    if len(factors) != 2 or len(q.users) > 1 or not (is_tensor(factors[0]) and isinstance(factors[1], float)):
        return None
    return factors if 0 < factors[1] <= 1 and value(factors[0]).dtype == value(q).dtype else None


def match(softmax: Node, *, fuses_dropout: bool) -> None:
    given = named(softmax, "input", "dim")
    if not (softmax.args and is_last_axis(given.get("dim"), softmax) and len(softmax.args) <= 2):
        return
    before, after = _steps_to_the_product(softmax), _second_product(softmax)
    if not (before and after and _can_combine(before[1])) or (after[2] and not fuses_dropout):
        return
    (scores, steps), (root, dropouts, p) = before, after
    q, k, v = *arguments(scores), arguments(root)[1]
    fakes = [value(each) for each in (q, k, v, scores, softmax, root)]
    if not all(x.ndim in (3, 4) and same_sizes(x.shape[:-2], fakes[0].shape[:-2]) for x in fakes):
        return
    if max(estimate(fakes[at].shape[-1]) for at in (0, 2)) > _MAX_DEPTH:
        return
    views = [node for node, _ in steps if name_of(node) in ("view", "reshape")]
    if views and not (
        same_sizes(fakes[3].shape, fakes[4].shape)
        and all(isinstance(x, int) for each in views for x in value(each).shape)
    ):
        return
    dtype = value(root).dtype
    if unscaled := _before_scaling(q):
        q, steps = unscaled[0], [(q, unscaled[1]), *steps]
    nodes = span(root, (q, k, v, *(operand for _, operand in steps if is_tensor(operand))), dropouts)
    if not nodes or value(scores).dtype != dtype or not value(root).is_contiguous():
        return
    scale = math.prod(
        x if name_of(node) == "mul" else 1 / x for node, x in steps if isinstance(x, int | float)
    )
    # Under autocast, the products convert their factors.
    q, k, v = (
        x if value(x).dtype == dtype else insert_before(root, torch.ops.aten._to_copy.default, x, dtype=dtype)
        for x in (q, k, v)
    )
    replace(
        nodes,
        ATTENTION,
        q,
        insert_before(root, torch.transpose, k, -2, -1),
        v,
        _mask(root, steps),
        float(scale),
        p,
    )
