"""Puts fuseprim's operators in the place of PyTorch's normalizations and attention while a graph is traced.

Those are composite: each picks among kernels that differ by device, and by what they save for the gradient.
They are replaced below autocast and above autograd, which also reaches those inside other operators.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from fuseprim_torch import _operators
from fuseprim_torch._calls import Declined
from fuseprim_torch._eager import Oracle, Order
from fuseprim_torch._nodes import FLOATS, value
from fuseprim_torch._rules import check_tensors

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# Their subgraphs become part of the traced graph. Those of the others would run as they are.
_INLINED = ("autograd_function_apply", "tag_activation_checkpoint")
_TRANSFORMS = ("torch._functorch", "torch._C._functorch", "torch.autograd.forward_ad")
# PyTorch picks an attention kernel by the heads and their depth, so only longer axes are cut down to ask it.
_LONGEST_ASKED = 256

# Gives the order of eager's result, with sizes cut down to a limit if one is given. Raises eager's refusal.
Ask: TypeAlias = Callable[..., Order]


def _check(x: Tensor, *others: Tensor | None) -> None:
    check_tensors([x, *(each for each in others if each is not None)], x.dtype)
    if any(isinstance(size, int) and size == 0 for size in x.shape):
        raise Declined("its input is empty")


def _normalize(
    ask: Ask,
    kind: str,
    count: Any,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: Any,
    *given: Tensor,
) -> list[Tensor]:
    _check(x, weight, bias, *given)
    if any(each is not None and each.dtype not in FLOATS for each in (weight, bias)) or not eps >= 0:
        raise Declined("PyTorch decides what these arguments mean")
    results: list[Tensor] = _operators.normalization(
        x, weight, bias, list(given), kind, int(count), float(eps), ask()
    )
    return results


def _layer_norm(
    ask: Ask, x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, _: bool = True
) -> Tensor:
    return _normalize(ask, "layer", len(shape), x, weight, bias, eps)[0]


def _rms_norm(ask: Ask, x: Tensor, shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    _check(x)
    if eps is None:
        eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    return _normalize(ask, "rms", len(shape), x, weight, None, eps)[0]


def _group_norm(
    ask: Ask, x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, _: bool = True
) -> Tensor:
    return _normalize(ask, "group", groups, x, weight, bias, eps)[0]


def _batch_norm(ask: Ask, x: Tensor, weight: Any, bias: Any, *rest: Any) -> Tensor:
    running_mean, running_variance, is_training, momentum, eps, _ = rest
    if any(each is not None and each.ndim != 1 for each in (weight, bias, running_mean, running_variance)):
        raise Declined("its parameters are no vectors")
    if not is_training:
        return _normalize(ask, "batch", 0, x, weight, bias, eps, running_mean, running_variance)[0]
    count = math.prod(x.shape[2:]) * x.shape[0]
    if isinstance(count, int) and count == 1:
        raise Declined("one value has no variance")
    y, mean, variance = _normalize(ask, "batch", 0, x, weight, bias, eps)
    if running_mean is not None:
        _update(running_mean, mean, momentum)
    if running_variance is not None:
        _update(running_variance, variance * (count / (count - 1)), momentum)
    return y


def _update(running: Tensor, latest: Tensor, momentum: float) -> None:
    """`(1 - momentum) * running + momentum * latest`, as one chain of post-ops in which nothing cancels."""
    old = running.to(latest.dtype)
    if momentum < 0.5:
        running.copy_((latest * (momentum / (1 - momentum)) + old) * (1 - momentum))
    else:
        running.copy_((old * ((1 - momentum) / momentum) + latest) * momentum)


def _attention(
    ask: Ask,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    _check(q, k, v, mask)
    if dropout:
        raise Declined("it has dropout, which must draw eager's numbers")
    if not 2 <= q.ndim == k.ndim == v.ndim <= 4 or not q.dtype == k.dtype == v.dtype:
        raise Declined("its tensors differ in rank or type")
    missing = 4 - q.ndim
    if missing:
        q, k, v = (each[(None,) * missing] for each in (q, k, v))
    if not (q.shape[0] == k.shape[0] and k.shape[:2] == v.shape[:2] and q.shape[1] % k.shape[1] == 0):
        raise Declined("it broadcasts its batch")
    order = (*range(missing), *(axis + missing for axis in ask(_LONGEST_ASKED)))
    y: Tensor = _operators.attention(
        q, k, v, mask, is_causal, None if scale is None else float(scale), order
    )[0]
    return y[(0,) * missing] if missing else y


_aten: Any = torch.ops.aten
_REPLACEMENTS: dict[OpOverload, Callable[..., Tensor]] = {
    _aten.layer_norm.default: _layer_norm,
    _aten.rms_norm.default: _rms_norm,
    _aten.group_norm.default: _group_norm,
    _aten.batch_norm.default: _batch_norm,
    _aten.scaled_dot_product_attention.default: _attention,
}


@contextlib.contextmanager
def _replaced(operator: OpOverload, replacement: Callable[..., Tensor], oracle: Oracle) -> Iterator[None]:
    """Only the tracer's Python dispatcher reads these kernels, and Dynamo compiles one graph at a time."""
    original = operator.py_kernels.get(_COMPOSITE)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Declined):
            return replacement(partial(oracle.order_of, operator, args, kwargs), *args, **kwargs)
        return original(*args, **kwargs) if original else operator._op_dk(_COMPOSITE, *args, **kwargs)

    operator.py_kernels[_COMPOSITE] = kernel
    operator._dispatch_cache.clear()
    try:
        yield
    finally:
        del operator.py_kernels[_COMPOSITE]
        if original:
            operator.py_kernels[_COMPOSITE] = original
        operator._dispatch_cache.clear()


def _has_no_rule_for_our_operators(node: Node) -> bool:
    if isinstance(node.target, HigherOrderOperator):
        return node.target.name() not in _INLINED and any(
            each.op == "get_attr" for each in node.all_input_nodes
        )
    is_transform = (getattr(node.target, "__module__", None) or "").startswith(_TRANSFORMS)
    return is_transform or is_traceable_wrapper_subclass(value(node))


@contextlib.contextmanager
def intercepting(module: GraphModule, oracle: Oracle) -> Iterator[bool]:
    """Gives whether the graph allows it."""
    graphs = [each for each in module.modules() if isinstance(each, GraphModule)]
    is_allowed = not any(_has_no_rule_for_our_operators(node) for each in graphs for node in each.graph.nodes)
    with contextlib.ExitStack() as stack:
        if is_allowed:
            for operator, replacement in _REPLACEMENTS.items():
                stack.enter_context(_replaced(operator, replacement, oracle))
        yield is_allowed
