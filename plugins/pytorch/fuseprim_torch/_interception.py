"""Puts fuseprim's operators in the place of PyTorch's composite ones while a graph is traced.

Each of those picks among kernels that differ by device, and by what they save for the gradient.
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
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from fuseprim_torch import _formulas, _operators, _transformer
from fuseprim_torch._eager import Oracle, Order
from fuseprim_torch._nodes import FLOATS, Declined, aten, value, wide
from fuseprim_torch._rules import check_tensors

_COMPOSITE, _AUTOGRAD = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd
# Their subgraphs become part of the traced graph. Those of the others would run as they are.
_INLINED = ("autograd_function_apply", "tag_activation_checkpoint")
_TRANSFORMS = ("torch._functorch", "torch._C._functorch", "torch.autograd.forward_ad")
# PyTorch picks an attention kernel by the heads and their depth, so only longer axes are cut down to ask it.
_LONGEST_ASKED = 256
_NONE, _MEAN = 0, 1  # PyTorch's numbers for reductions

# Gives the order of eager's result, with sizes cut down to a limit if one is given. Raises eager's refusal.
Ask: TypeAlias = Callable[..., Order]


def _check(x: Tensor, *others: Tensor | None) -> None:
    check_tensors([x, *(each for each in others if each is not None)])
    if x.dtype not in FLOATS:
        raise Declined(f"its input is {x.dtype}")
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
        # A quotient of symbolic sizes would be Python's to compute, and to send to the device.
        unbiased = (
            variance * (count / (count - 1)) if isinstance(count, int) else variance + variance / (count - 1)
        )
        _update(running_variance, unbiased, momentum)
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
    if not 0 <= dropout < 1:
        raise Declined("it drops everything")
    if not 2 <= q.ndim == k.ndim == v.ndim <= 4 or not q.dtype == k.dtype == v.dtype:
        raise Declined("its tensors differ in rank or type")
    missing = 4 - q.ndim
    if missing:
        q, k, v = (each[(None,) * missing] for each in (q, k, v))
    if not (q.shape[0] == k.shape[0] and k.shape[:2] == v.shape[:2] and q.shape[1] % k.shape[1] == 0):
        raise Declined("it broadcasts its batch")
    order = (*range(missing), *(axis + missing for axis in ask(_LONGEST_ASKED)))
    seed = _operators.seed(q.detach()) if dropout else None
    # The scale is a constant of the graph, so this may add a guard on the depth.
    options = is_causal, float(int(q.shape[3]) ** -0.5 if scale is None else scale), float(dropout), order
    y: Tensor = _operators.attention(q, k, v, mask, seed, *options)[0]
    return y[(0,) * missing] if missing else y


def _attention_with_eagers_draws(ask: Ask, *args: Any, **kwargs: Any) -> Tensor:
    if args[4] if len(args) > 4 else kwargs.get("dropout_p"):
        raise Declined("it has dropout")
    return _attention(ask, *args, **kwargs)


def _spelled_attention(_: Ask, q: Tensor, k: Tensor, v: Tensor, mask: Any, scale: float, p: float) -> Tensor:
    return _attention(lambda _: tuple(range(q.ndim)), q, k, v, mask, p, scale=scale)


def _rotation(_: Ask, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, *rest: Any) -> Tensor:
    _check(x, cos, sin)
    y: Tensor = _operators.rotary(x, cos, sin, interleaved, False, *rest)
    return y


def _dropout(_: Ask, x: Tensor, p: float, is_training: bool) -> Tensor:
    _check(x)
    if not (is_training and 0 < p < 1):
        raise Declined("it draws nothing")
    y: Tensor = _operators.dropout(x, _operators.seed(x.detach()), float(p))
    return y


def _cross_entropy(
    ask: Ask,
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Tensor:
    _check(x, labels, weights)
    if labels.dtype != torch.int64 or (weights is not None and weights.requires_grad):
        raise Declined("its labels are probabilities or bytes, or its weights need a gradient")
    # CUDA's autocast acts on the operators inside this one.
    is_widened = x.is_cuda and torch.is_autocast_enabled("cuda")
    if not is_widened:
        ask(_LONGEST_ASKED)
    counts = labels != ignored
    # An ignored row's gradient is 0 even if the mean's is infinite.
    losses = _operators.cross_entropy(x, labels, weights, int(ignored), float(smoothing)).where(counts, 0)
    if reduction != _NONE:
        losses = losses.sum()
    if reduction == _MEAN:
        losses = (
            losses / (counts if weights is None else weights[labels * counts].to(losses.dtype) * counts).sum()
        )
    return losses if is_widened else losses.to(x.dtype)  # type: ignore[no-any-return]


def _interpolate(kind: str, operator: Any, _: Ask, x: Tensor, sizes: Any, *rest: Any) -> Tensor:
    _check(x)
    factors = [float(each) for each in rest[-1] or ()]
    if (sizes is None) == (not factors) or len(sizes or factors) != x.ndim - 2:
        raise Declined("PyTorch decides what these arguments mean")
    if not all(each.is_integer() or (1 / each).is_integer() for each in factors if each > 0):
        raise Declined("PyTorch ignores some fractional factors")
    if factors:
        pairs = zip(x.shape[2:], factors, strict=True)
        sizes = [size * int(each) if each >= 1 else size // int(1 / each) for size, each in pairs]
    if kind != "linear":
        # PyTorch rounds the ratio to f32, and may take a neighbour if that is not exact.
        ratios = factors or [
            new / old if isinstance(new, int) and isinstance(old, int) else 0
            for new, old in zip(sizes, x.shape[2:], strict=True)
        ]
        if any(math.frexp(each)[0] != 0.5 for each in ratios):
            raise Declined("a ratio is no power of two")
    if any(isinstance(size, int) and size < 1 for size in sizes):
        raise Declined("its result is empty")
    name = operator.overloadpacket.default.name()
    if (
        x.is_cuda
        and torch.is_autocast_enabled("cuda")
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, "AutocastCUDA")
    ):
        x = x.to(wide(x.dtype))
    coordinates = (
        "asymmetric" if kind == "nearest" else "align_corners" if rest[:-1] == (True,) else "half_pixel"
    )
    is_channels_last = suggest_memory_format(x) != torch.contiguous_format
    order = (0, *range(2, x.ndim), 1) if is_channels_last else tuple(range(x.ndim))
    alg = "linear" if kind == "linear" else "nearest"
    y: Tensor = _operators.resample(x, sizes, False, alg, coordinates, factors, order)
    return y


def _interpolations() -> Iterator[tuple[OpOverload, Callable[..., Tensor]]]:
    for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
        names = {
            "nearest": "upsample_nearest",
            "exact": "_upsample_nearest_exact",
            "linear": f"upsample_{linear}",
        }
        for kind, name in names.items():
            operator = getattr(aten, f"{name}{rank}d").vec
            yield operator, partial(_interpolate, kind, operator)


_REPLACEMENTS: dict[OpOverload, Callable[..., Any]] = {
    aten.layer_norm.default: _layer_norm,
    aten.rms_norm.default: _rms_norm,
    aten.group_norm.default: _group_norm,
    aten.batch_norm.default: _batch_norm,
    aten.scaled_dot_product_attention.default: _attention_with_eagers_draws,
    aten.cross_entropy_loss.default: _cross_entropy,
    aten._transformer_encoder_layer_fwd.default: lambda _, *args: _transformer.encoder_layer(*args),
    aten._native_multi_head_attention.default: lambda _, *args: _transformer.self_attention(*args),
    _formulas.ATTENTION: _spelled_attention,
    _formulas.ROTATION: _rotation,
    **dict(_interpolations()),
}
_WITH_OUR_DRAWS: dict[OpOverload, Callable[..., Any]] = {
    aten.scaled_dot_product_attention.default: _attention,
    aten.dropout.default: _dropout,
}


@contextlib.contextmanager
def _replaced(operator: OpOverload, replacement: Callable[..., Any], oracle: Oracle) -> Iterator[None]:
    """Only the tracer's Python dispatcher reads these kernels, and Dynamo compiles one graph at a time."""
    originals = dict(operator.py_kernels)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Declined):
            return replacement(partial(oracle.order_of, operator, args, kwargs), *args, **kwargs)
        original = originals.get(_COMPOSITE)
        return original(*args, **kwargs) if original else operator._op_dk(_COMPOSITE, *args, **kwargs)

    operator.py_kernels.update({_COMPOSITE: kernel, _AUTOGRAD: kernel})
    operator._dispatch_cache.clear()
    try:
        yield
    finally:
        operator.py_kernels.clear()
        operator.py_kernels.update(originals)
        operator._dispatch_cache.clear()


def _has_no_rule_for_our_operators(node: Node) -> bool:
    if isinstance(node.target, HigherOrderOperator):
        return node.target.name() not in _INLINED and any(
            each.op == "get_attr" for each in node.all_input_nodes
        )
    is_transform = (getattr(node.target, "__module__", None) or "").startswith(_TRANSFORMS)
    return is_transform or is_traceable_wrapper_subclass(value(node))


def graphs_in(module: GraphModule) -> list[GraphModule]:
    return [each for each in module.modules() if isinstance(each, GraphModule)]


def is_possible(module: GraphModule) -> bool:
    return not any(
        _has_no_rule_for_our_operators(node) for each in graphs_in(module) for node in each.graph.nodes
    )


@contextlib.contextmanager
def intercepting(oracle: Oracle, *, fuses_dropout: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for operator, replacement in (_REPLACEMENTS | (_WITH_OUR_DRAWS if fuses_dropout else {})).items():
            stack.enter_context(_replaced(operator, replacement, oracle))
        yield
