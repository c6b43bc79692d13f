from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias, Unpack, overload

from fuseprim._attention_inputs import at_runtime, declare
from fuseprim._call import Call, Problem
from fuseprim._core import Arg, AttentionParams, MemoryDesc, PrimitiveDesc, RuntimeInt, Tensor, dispatch
from fuseprim._options import Array, ArrayT, AttentionBackwardOptions, AttentionOptions
from fuseprim._result_types import ResultType
from fuseprim._shapes import memory_order

Causal: TypeAlias = Literal["top_left", "bottom_right"] | bool | None


@overload
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: Literal[False] = False,
    **options: Unpack[AttentionOptions],
) -> ArrayT: ...
@overload
def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: Literal[True],
    **options: Unpack[AttentionOptions],
) -> tuple[ArrayT, ArrayT]: ...
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: bool = False,
    **options: Unpack[AttentionOptions],
) -> Any:
    """`softmax(scale * q @ k.mT + mask) @ v` over arrays of the shape [batch, heads, length, depth].

    The heads of `k` and `v` divide those of `q`. A bool mask is true where a query attends. `scale` is
    `depth ** -0.5` by default. `kv_lengths` says how many keys of each batch entry count.
    `return_log_sum_exp` adds a second result, which `attention_backward` needs.

    The options add `window=(left, right)`, `softcap`, ALiBi's `slopes`, `sinks`, `dropout=(p, seed, offset)`
    and a `mask_summary`. With a `page_table` [batch, pages], `k` and `v` are [all pages, heads, page size,
    depth]. `key_scale` and `value_scale` are for 8-bit caches.
    """
    arguments = (return_log_sum_exp, q, k, v, mask, causal, scale)
    if kv_lengths is None and "dropout" not in options:
        return dispatch(_plan_attention, arguments, options)
    return _dispatch(_plan_attention, arguments, q, kv_lengths, options)


def attention_backward(
    q: ArrayT,
    k: Array,
    v: Array,
    y: Array,
    diff_dst: Array,
    log_sum_exp: Array,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    **options: Unpack[AttentionBackwardOptions],
) -> tuple[ArrayT, ...]:
    """The gradients of `q`, `k` and `v`, from `attention`'s result `y`, its gradient and the log-sum-exp.

    Those that `extra_gradients` names follow, in its order: "mask", "slopes" or "sinks". Each has the type of
    its array, or f32 for f8. Attention's own options must be those of the forward pass. The others apply to
    the gradient of `q`. If they scale it, the other gradients are f32 in place of f16.
    """
    arguments = (y, log_sum_exp, diff_dst, q, k, v, mask, causal, scale)
    results: tuple[ArrayT, ...] = _dispatch(_plan_attention_backward, arguments, q, kv_lengths, options)
    return results


@overload
def packed_attention(
    q: ArrayT,
    k: Array,
    v: Array,
    q_ends: Array,
    kv_ends: Array | None,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: Literal[False] = False,
    **options: Unpack[AttentionOptions],
) -> ArrayT: ...
@overload
def packed_attention(
    q: ArrayT,
    k: Array,
    v: Array,
    q_ends: Array,
    kv_ends: Array | None,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: Literal[True],
    **options: Unpack[AttentionOptions],
) -> tuple[ArrayT, ArrayT]: ...
def packed_attention(
    q: Array,
    k: Array,
    v: Array,
    q_ends: Array,
    kv_ends: Array | None,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    *,
    return_log_sum_exp: bool = False,
    **options: Unpack[AttentionOptions],
) -> Any:
    """`attention` over sequences that lie end to end, in arrays of the shape [tokens, heads, depth].

    `q_ends` and `kv_ends` are the running sums of the sequences' lengths. If `kv_ends` is None, `k` and `v`
    are a cache as in `attention`, padded or in pages. A mask has a row for each of `q`'s tokens.
    """
    arguments = (return_log_sum_exp, q, k, v, mask, causal, scale)
    return _dispatch(_plan_packed_attention, arguments, q, kv_lengths, options, (q_ends, kv_ends))


def packed_attention_backward(
    q: ArrayT,
    k: Array,
    v: Array,
    q_ends: Array,
    kv_ends: Array | None,
    y: Array,
    diff_dst: Array,
    log_sum_exp: Array,
    mask: Array | None = None,
    causal: Causal = None,
    scale: float | None = None,
    kv_lengths: Array | int | None = None,
    **options: Unpack[AttentionBackwardOptions],
) -> tuple[ArrayT, ...]:
    """The gradients of `packed_attention`, as `attention_backward` gives them."""
    arguments = (y, log_sum_exp, diff_dst, q, k, v, mask, causal, scale)
    results: tuple[ArrayT, ...] = _dispatch(
        _plan_packed_attention_backward, arguments, q, kv_lengths, options, (q_ends, kv_ends)
    )
    return results


def mask_summary(mask: ArrayT, *, out: Array | None = None, stream: Any = None) -> ArrayT:
    """Which tiles a mask hides or shows whole. Calls that share the mask can take this beside it.

    Attention otherwise works it out in each call. It holds for as long as the mask keeps its values.
    """
    result: ArrayT = dispatch(_plan_mask_summary, (mask,), {"out": out, "stream": stream})
    return result


def _dispatch(
    planner: Callable[..., Problem],
    arguments: tuple[object, ...],
    q: Array,
    kv_lengths: object,
    options: Mapping[str, object],
    ends: tuple[object, ...] = (),
) -> Any:
    """One plan serves all values of the ints that a loop changes."""
    if isinstance(dropout := options.get("dropout"), tuple | list):
        options = {**options, "dropout": (*dropout[:1], *map(at_runtime, dropout[1:]))}
    lengths = None if kv_lengths is None else at_runtime(kv_lengths)
    if ends:
        is_self_attention = ends[0] is ends[1]
    else:
        is_self_attention = isinstance(lengths, RuntimeInt) and getattr(q, "shape", ())[2:3] == (kv_lengths,)
    return dispatch(planner, (*arguments, lengths, is_self_attention, *ends), options)


def _order(desc: MemoryDesc) -> list[int] | None:
    """A result follows its input's layout, if that has the depth innermost."""
    order = memory_order(desc)
    return order if order and order[-1] == len(order) - 1 else None


def _plan_attention(call: Call, return_log_sum_exp: bool, *arguments: Any) -> Problem:
    inputs = declare(call, *arguments)
    scale, params, *descs = inputs
    rows, depth = inputs.query.shape[:-1], inputs.value.shape[-1:]
    values = call.type_of(Arg.QUERY).dot(call.type_of(Arg.KEY)).dot(call.type_of(Arg.VALUE))
    dst = call.output(rows + depth, values, _order(inputs.query) if depth else None)
    log_sum_exp = None
    if return_log_sum_exp:
        tensors = (*descs, params["slopes"], params["sinks"], dst)
        is_wide = any(desc is not None and desc.dtype == "f64" for desc in tensors)
        log_sum_exp = call.side_output(Arg.LOG_SUM_EXP, rows, "f64" if is_wide else "f32")
    describe = partial(PrimitiveDesc.attention, call.engine, scale, AttentionParams(**params), *inputs[2:])
    return partial(describe, dst, log_sum_exp, call.attr)


def _extra_gradients(call: Call) -> list[str]:
    names = call.options.pop("extra_gradients", [])
    if not isinstance(names, list):
        call.fail(f"extra_gradients must be a list of names, got {names!r}", TypeError)
    for name in names:
        if name not in ("mask", "slopes", "sinks") or names.count(name) > 1:
            call.fail(f"extra_gradients may name 'mask', 'slopes' and 'sinks', each once; got {names!r}")
        if getattr(Arg, name.upper()) not in call.buffers:
            call.fail(f"extra_gradients names {name!r}, which is not given")
    return names


def _plan_attention_backward(
    call: Call, dst: Tensor, log_sum_exp: Tensor, diff_dst: Tensor, *arguments: Any
) -> Problem:
    inputs = declare(call, *arguments)
    extra = _extra_gradients(call)

    def gradient(name: str) -> MemoryDesc:
        of = call.buffers[getattr(Arg, name.upper())].desc
        order = None if name in extra else _order(of)
        return call.side_output(
            getattr(Arg, f"DIFF_{name.upper()}"), of.shape, call.gradient_type(of.dtype), order
        )

    further = (
        call.input(Arg.DST, dst),
        call.input(Arg.LOG_SUM_EXP, log_sum_exp),
        call.input(Arg.DIFF_DST, diff_dst),
        call.output(inputs.query.shape, call.type_of(Arg.QUERY).real(), _order(inputs.query), Arg.DIFF_QUERY),
        gradient("key"),
        gradient("value"),
    )
    params = AttentionParams(**inputs.params | {f"diff_{name}": gradient(name) for name in extra})
    return partial(
        PrimitiveDesc.attention_backward, call.engine, inputs.scale, params, *inputs[2:], *further, call.attr
    )


# A planner's name is the one in its errors.
def _plan_packed_attention(call: Call, *arguments: Any) -> Problem:
    return _plan_attention(call, *arguments)


def _plan_packed_attention_backward(call: Call, *arguments: Any) -> Problem:
    return _plan_attention_backward(call, *arguments)


def _plan_mask_summary(call: Call, mask: Tensor) -> Problem:
    desc = call.input(Arg.MASK, mask)
    dst = call.output(MemoryDesc.mask_summary(desc).shape, ResultType.of("s32"))
    return partial(PrimitiveDesc.mask_summary, call.engine, desc, dst, call.attr)
