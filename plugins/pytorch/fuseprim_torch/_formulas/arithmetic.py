"""GELU, SiLU and RMS norm."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node
from torch.nn import functional

from fuseprim_torch._formulas.spelling import ARITHMETIC, CASTS, is_plain, name_of, operands, replace, span
from fuseprim_torch._nodes import aten, first, insert_before, is_tensor, same_sizes, value

# Maps the exponent of each variable to a coefficient.
Polynomial: TypeAlias = dict[tuple[int, ...], float]

_MAX_DEPTH = 6
_MAX_EXPONENT = 3
# A formula that strays further from 1 may overflow or underflow on its way, and the model would see that.
_MAX_COEFFICIENT = 64


class _Activation(NamedTuple):
    argument: Polynomial  # in x
    result: Polynomial  # in x and the function of that argument
    function: Callable[..., Any]
    keywords: dict[str, str]


_HALVES: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_SLOPE = math.sqrt(2 / math.pi)
ACTIVATIONS = {
    "erf": _Activation({(1,): math.sqrt(0.5)}, _HALVES, functional.gelu, {}),
    "tanh": _Activation(
        {(1,): _SLOPE, (3,): _SLOPE * 0.044715}, _HALVES, functional.gelu, {"approximate": "tanh"}
    ),
    "sigmoid": _Activation({(1,): 1}, {(1, 1): 1}, functional.silu, {}),
}


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for one, a in left.items():
        for other, b in right.items():
            term = tuple(map(sum, zip(one, other, strict=True)))
            product[term] = product.get(term, 0) + a * b
    return product


def _expand(node: Any, variables: tuple[Node, ...], depth: int = _MAX_DEPTH) -> Polynomial | None:
    terms = _terms(node, variables, depth)
    is_tame = terms and all(1 / _MAX_COEFFICIENT <= abs(each) <= _MAX_COEFFICIENT for each in terms.values())
    return terms if is_tame else None


def _terms(node: Any, variables: tuple[Node, ...], depth: int) -> Polynomial | None:
    constant = (0,) * len(variables)
    if isinstance(node, int | float):
        return {constant: node}
    if node in variables:
        return {tuple(int(node is each) for each in variables): 1}
    name = name_of(node)
    if not (
        depth and name in ARITHMETIC and is_plain(node) and len(node.args) == (1 if name == "square" else 2)
    ):
        return None
    base, second = (node.args[0], 2) if name == "square" else node.args
    left, right = _expand(base, variables, depth - 1), _expand(second, variables, depth - 1)
    if left is None or right is None:
        return None
    if name in ("add", "sub"):
        if left.keys() & right.keys():  # Like terms may cancel, which leaves their rounding.
            return None
        return left | {term: each if name == "add" else -each for term, each in right.items()}
    if name == "mul":
        return _multiply(left, right)
    if name in ("truediv", "div"):
        return _multiply(left, {constant: 1 / second}) if isinstance(second, int | float) and second else None
    if second not in range(2, _MAX_EXPONENT + 1):
        return None
    square = _multiply(left, left)
    return square if second == 2 else _multiply(square, left)


def _equals(node: Any, variables: tuple[Node, ...], wanted: Polynomial) -> bool:
    """Constants may be cut short where the type would not tell the difference."""
    found = _expand(node, variables)
    tolerance = 1e-15 if value(variables[0]).dtype == torch.float64 else 1e-7
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[term], wanted[term], rel_tol=tolerance) for term in wanted)


def _reach(node: Node, step: Callable[[Node], Any], depth: int) -> Iterator[Node]:
    """The nodes that arithmetic connects to this one, nearest first."""
    level = [node]
    for _ in range(depth):
        level = list(dict.fromkeys(found for each in level for found in step(each) if is_tensor(found)))
        yield from level
        level = [each for each in level if name_of(each) in ARITHMETIC]


def match_activation(inner: Node, activation: _Activation) -> None:
    for x in _reach(inner, lambda node: node.all_input_nodes, _MAX_DEPTH if is_plain(inner) else 0):
        if _equals(inner.args[0], (x,), activation.argument):
            for root in _reach(inner, lambda node: node.users, 3):
                if _equals(root, (x, inner), activation.result):
                    if _fits(root, x) and (nodes := span(root, [x])):
                        replace(nodes, activation.function, _as_wide_as(root, x), **activation.keywords)
                    return


def _averaged_axes(mean: Node) -> int:
    """How many last axes the mean is over and keeps, or 0 if it does anything else."""
    given = dict(zip(("input", "dim", "keepdim"), mean.args, strict=False)) | mean.kwargs
    if given.keys() != {"input", "dim", "keepdim"} or given["keepdim"] is not True:
        return 0
    axes: Any = given["dim"] if isinstance(given["dim"], list | tuple) else [given["dim"]]
    rank = value(mean).ndim
    if not (rank and all(isinstance(axis, int) for axis in axes)):
        return 0
    return len(axes) if sorted(axis % rank for axis in axes) == list(range(rank - len(axes), rank)) else 0


def _is_like(result: Node, x: Node) -> bool:
    return value(result).dtype == value(x).dtype and same_sizes(value(result).shape, value(x).shape)


def _fits(result: Node, x: Node) -> bool:
    """CUDA's autocast computes a power in f32, and so all that follows it."""
    is_wider = value(result).dtype == torch.float32 and value(x).dtype in (torch.bfloat16, torch.float16)
    return _is_like(result, x) or (is_wider and same_sizes(value(result).shape, value(x).shape))


def _as_wide_as(result: Node, x: Node) -> Node:
    return x if _is_like(result, x) else insert_before(result, aten._to_copy.default, x, dtype=torch.float32)


def _is_widened(node: Node, x: Node) -> bool:
    """Whether it is `x` as f32, which is what a product with an f32 tensor reads."""
    is_cast = name_of(node) in CASTS and first(node) is x and value(node).device == value(x).device
    return is_cast and value(node).dtype == torch.float32 and value(x).dtype != torch.float64


def match_rms_norm(inner: Node) -> None:
    """`x * rsqrt(mean(x * x) + eps)`, or the quotient with `sqrt`."""
    shifted = operands(inner.args[0], "add") if is_plain(inner) else None
    if not shifted or len(shifted) != 2:
        return
    mean, eps = shifted if name_of(shifted[0]) == "mean" else shifted[::-1]
    if not (name_of(mean) == "mean" and isinstance(eps, float) and eps >= 0 and mean.args):
        return
    count, names = _averaged_axes(mean), ("mul",) if name_of(inner) == "rsqrt" else ("truediv", "div")
    for root in list(inner.users) if count else ():
        factors = operands(root, *names)
        if not factors or len(factors) != 2:
            continue
        given = factors[0] if factors[1] is inner or "mul" not in names else factors[1]
        if given is inner or not is_tensor(given):
            continue
        shape = tuple(value(given).shape[-count:])
        for x in (given, *(each for each in given.users if _is_widened(each, given))):
            is_norm = all(isinstance(size, int) for size in shape) and _equals(mean.args[0], (x,), {(2,): 1})
            if is_norm and _fits(root, x) and (nodes := span(root, [given])):
                wide = _as_wide_as(root, x)
                replace(nodes, functional.rms_norm, wide, shape, None, eps)
                _take_weight(root, wide, shape, eps)
                break


def _take_weight(norm: Node, x: Node, shape: tuple[int, ...], eps: float) -> None:
    """Then the norm's gradient gives the weight's too, and the normalized values need not be saved."""
    result = norm
    while len(result.users) == 1:
        [user] = result.users
        if factors := operands(user, "mul"):
            weight = factors[0] if factors[1] is result else factors[1]
            is_weight = is_tensor(weight) and weight is not result and value(weight).dtype == value(x).dtype
            fits = is_weight and same_sizes(value(weight).shape, shape) and _is_like(user, x)
            if fits and (nodes := span(user, [x, weight])):
                replace(nodes, functional.rms_norm, x, shape, weight, eps)
            return
        if not (name_of(user) in CASTS and first(user) is result and value(user) is value(result)):
            return
        result = user
