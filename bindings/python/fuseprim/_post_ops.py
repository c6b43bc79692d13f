"""Turns a list into a chain. An entry is a name, or `(name, *parameters[, keywords])`."""

from typing import Any

from fuseprim import _quantization, _seeds
from fuseprim._arguments import Arguments, rounded_type
from fuseprim._core import Arg, MemoryDesc, PostOps, binary_algorithms, eltwise_algorithms
from fuseprim._eltwise_parameters import alpha_and_beta
from fuseprim._result_types import ResultType
from fuseprim._schedule import is_double
from fuseprim._shapes import Shape

# The operand comes first, as in Python's __rsub__. The other algorithms commute or have a mirror image.
_REVERSED = {
    f"r{alg}": alg
    for alg in ("sub", "div", "pow", "prelu", "floor_div", "remainder", "shift_left", "shift_right")
}
_SCALING = ("mul", "div", "linear")
_OTHERS = ("sum", "select", "store", "reduce", "dropout", "restore")
_GRADIENTS = {f"{alg}_backward": alg for alg in eltwise_algorithms}


class _Entry:
    def __init__(self, call: Arguments, index: int, given: object, *, is_before: bool) -> None:
        kind = "pre-op" if is_before else "post-op"
        parts: list[Any] = list(given) if isinstance(given, list) else [given]
        if not (parts and isinstance(parts[0], str)):
            call.fail(f"{kind} {index} must be a name, or a tuple that begins with one", TypeError)
        self.call = call
        self.kind = kind
        self.arg = Arg.pre_op(index) if is_before else Arg.post_op(index)
        self.condition_arg = Arg.pre_op_condition(index) if is_before else Arg.post_op_condition(index)
        self.keywords: dict[str, Any] = parts.pop() if isinstance(parts[-1], dict) else {}
        self.name: str = parts[0]
        self.parameters = parts[1:]
        self.rounded_type = rounded_type(given)
        self.label = f"{kind} {index} ({self.name})"

    def take(self, *names: str, required: int) -> list[Any]:
        """The parameters, with None for those left out."""
        if not required <= len(self.parameters) <= len(names):
            usage = ", ".join(name if at < required else f"[{name}]" for at, name in enumerate(names))
            self.call.fail(f"{self.label} takes {usage}; got {len(self.parameters)} parameters")
        return self.parameters + [None] * (len(names) - len(self.parameters))

    def quantize(self, shape: Shape) -> None:
        given = [self.keywords.pop(name, None) for name in ("scale", "zero_point", "groups")]
        _quantization.give(self.call, f"{self.label}: ", self.arg, shape, given)

    def operand(self, value: object) -> MemoryDesc:
        desc = self.call.operand(self.arg, value)
        self.quantize(desc.shape)
        return desc

    def output(self, array: object) -> MemoryDesc:
        self.call.buffers[self.arg] = self.call.write(f"the array of {self.label}", array)
        return self.call.buffers[self.arg].desc


def _append_sum(chain: PostOps, entry: _Entry, dst: Shape) -> None:
    call = entry.call
    scale, zero_point = entry.take("scale", "zero_point", required=0)
    if entry.kind == "pre-op":
        call.fail(f"{entry.label} adds the old values of out, so it is only a post-op")
    if not isinstance(scale, int | float | None):
        call.fail(f"{entry.label}: give an array of scales as {{'scale': array}}", TypeError)
    if scale != 0 and not call.has_out:
        call.fail(f"{entry.label} adds the old values of out, but out is not given")
    zero_point = _quantization.as_s32(call, f"{entry.label}: zero_point", zero_point or 0)
    chain.append_sum(1 if scale is None else scale, zero_point)
    if scale == 0:
        for name in ("scale", "zero_point", "groups"):
            entry.keywords.pop(name, None)
    entry.quantize(dst)


def _append_binary(chain: PostOps, entry: _Entry, values: ResultType) -> ResultType:
    [operand] = entry.take("operand", required=1)
    alg, order = (_REVERSED[entry.name], "first") if entry.name in _REVERSED else (entry.name, "second")
    if is_double(operand) and not entry.keywords:
        chain.append_binary_scalar(alg, operand, order)
    else:
        chain.append_binary(alg, entry.operand(operand), order)
    return values.binary(alg, entry.call.operand_type(entry.arg, operand))


def _append(chain: PostOps, entry: _Entry, dst: Shape, values: ResultType) -> ResultType:
    call, name = entry.call, entry.name
    call.scales_result |= name in _SCALING
    # pow is binary with an exponent alone, and eltwise with alpha and beta.
    is_eltwise_pow = name == "pow" and len(entry.parameters) == 2
    if name == "sum":
        _append_sum(chain, entry, dst)
    elif name == "select":
        condition, other = entry.take("condition", "operand", required=2)
        chain.append_select(call.operand(entry.condition_arg, condition), entry.operand(call.exact(other)))
        values = values.holding(call.operand_type(entry.arg, other))
    elif name == "store":
        chain.append_store(entry.output(*entry.take("array", required=1)))
    elif name == "reduce":
        alg, array = entry.take("alg", "array", required=2)
        chain.append_reduce(str(alg), entry.output(array))
    elif name == "dropout":
        p, seed, offset = entry.take("p", "seed", "offset", required=2)
        chain.append_dropout(
            call.number(f"{entry.label}: p", p), *_seeds.seeding(call, entry.arg, seed, offset or 0)
        )
        values = values.real()
    elif name == "restore":
        [step] = entry.take("step", required=1)
        chain.append_restore(_quantization.as_s32(call, f"{entry.label}: step", step))
    elif entry.rounded_type:
        entry.take("dtype", required=1)
        chain.append_round(entry.rounded_type)
        values = values.holding(ResultType.of(entry.rounded_type))
    elif (name in binary_algorithms or name in _REVERSED) and not is_eltwise_pow:
        values = _append_binary(chain, entry, values)
    elif name in eltwise_algorithms:
        alpha, beta = alpha_and_beta(call, name, *entry.take("alpha", "beta", required=0))
        chain.append_eltwise(name, alpha, beta)
        values = values.eltwise(name, alpha, beta)
    elif alg := _GRADIENTS.get(name):
        forward, alpha, beta = entry.take("operand", "alpha", "beta", required=1)
        source = str(entry.keywords.pop("source", "src"))
        alpha, beta = alpha_and_beta(call, alg, alpha, beta)
        chain.append_eltwise_backward(alg, alpha, beta, source, entry.operand(forward))
        values = values.holding(call.operand_type(entry.arg, forward)).real()
    else:
        known = ", ".join(dict.fromkeys((*_OTHERS, *binary_algorithms, *_REVERSED, *eltwise_algorithms)))
        call.fail(f"unknown {entry.kind} {name!r}; choose from {known}, or an eltwise name with _backward")
    if entry.keywords:
        call.fail(f"{entry.label} takes no keyword {next(iter(entry.keywords))!r}", TypeError)
    return values


def build(call: Arguments, option: str, shape: Shape, values: ResultType) -> tuple[PostOps, ResultType]:
    """Takes the option `pre_ops` or `post_ops`. Returns the chain, and the result type after it."""
    entries = call.options.pop(option, [])
    if not isinstance(entries, list):
        call.fail(f"{option} must be a list, such as ['relu', ('add', z)]", TypeError)
    chain = PostOps()
    before: list[ResultType] = []
    for index, given in enumerate(entries):
        entry = _Entry(call, index, given, is_before=option == "pre_ops")
        before.append(values)
        values = _append(chain, entry, shape, values)
        if entry.name == "restore":
            values = before[entry.parameters[0]].beside(values)
    return chain, values
