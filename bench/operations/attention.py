"""Attention and its gradient. `attention_in_pytorch` has the reference and the peers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from bench.contenders.contender import Contender
from bench.operations.attention_options import AttentionOptions
from bench.problem import SEED, Layout, Operands, Operation, Problem, Shape, Tensor, tensor

if TYPE_CHECKING:
    import fuseprim as fp
    import torch

Value = TypeVar("Value")
INTERLEAVED_HEADS = Layout(order=(0, 2, 1, 3))
_IN_PARAMS = ("slopes", "sinks", "query_ends", "key_ends", "page_table")


@dataclass(frozen=True)
class Attention(AttentionOptions, Operation):
    # The weights are rounded to the tensors' type before they are summed.
    roundings = 8

    @property
    def is_random(self) -> bool:
        return self.dropout != 0

    def tensors(self) -> dict[str, Tensor]:
        """The inputs, by the names of their arguments."""
        query = tensor(self.dtype, self.batch, self.heads, self.queries, self.depth, layout=self.layout)
        key = replace(query, shape=(self.batch, self.key_heads, self.keys, self.depth))
        sequences = len(self.packed) or self.batch
        more = {}
        if self.has_ends:
            query = tensor(self.dtype, self.queries, self.heads, self.depth)
            more["query_ends"] = tensor("s32", sequences)
        if self.page_size:
            pages = -(-self.keys // self.page_size)
            key = replace(key, shape=(sequences * pages, self.key_heads, self.page_size, self.depth))
            more["page_table"] = tensor("s32", sequences, pages)
        elif self.has_ends:
            key = tensor(self.dtype, self.queries, self.key_heads, self.depth)
            more["key_ends"] = more["query_ends"]
        if self.cache:
            key = replace(key, dtype=self.cache)
            count = key.shape[0] * key.shape[1] * key.shape[2] if self.cache == "s8" else 1
            more["key_scales"] = more["value_scales"] = tensor("f32", count)
        if self.as_mask:
            more["mask"] = tensor(self.as_mask, *self.mask_shape)
        elif self.key_lengths:
            more["key_lengths"] = tensor("s32", sequences)
        if self.bias:
            outer = (1, self.heads) if self.bias == "per_head" else (self.batch, 1)
            more["mask"] = tensor(self.dtype, *outer, self.queries, self.keys)
        for name in ("slopes",) * self.alibi + ("sinks",) * self.sinks:
            more[name] = tensor("f32", self.heads)
        if self.passes != "forward":
            more["log_sum_exp"] = tensor("f32", *query.shape[:-1])
        if self.has_gradient:
            more["dst"] = more["diff_dst"] = query
        return {"query": query, "key": key, "value": key, **more}

    def named(self, inputs: Sequence[Value]) -> dict[str, Value]:
        return dict(zip(self.tensors(), inputs, strict=True))

    def problem(self) -> Problem:
        inputs = tuple(self.tensors().values())
        primitive = "attention_backward" if self.has_gradient else "attention"
        return Problem(primitive, inputs, layout=inputs[0].layout, operation=self)

    def arguments(self) -> Sequence[int]:
        from fuseprim import Arg

        def id_of(name: str) -> int:
            own: int = getattr(Arg, name.removesuffix("_scales").upper())
            return Arg.scales(own) if name.endswith("_scales") else own

        return Arg.DIFF_QUERY if self.has_gradient else Arg.DST, *map(id_of, self.tensors())

    def derived_arguments(self, inputs: Sequence[torch.Tensor]) -> dict[int, torch.Tensor]:
        from fuseprim import Arg, mask_summary

        return {Arg.MASK_SUMMARY: mask_summary(self.named(inputs)["mask"])} if self.shares_summary else {}

    def runs_before(self, operands: Operands) -> Operands | None:
        if self.passes != "both":
            return None
        forward, given = replace(self, passes="saving"), self.named(operands.inputs)
        inputs = [given[name] for name in forward.tensors()]
        return replace(operands, problem=forward.problem(), inputs=inputs, dst=given["dst"])

    def dst_shape(self, inputs: Sequence[Shape]) -> Shape:
        return inputs[0]

    def _params(self, given: dict[str, fp.MemoryDesc]) -> fp.AttentionParams:
        from fuseprim import AttentionParams, MemoryDesc

        params: dict[str, Any] = {name: given[name] for name in _IN_PARAMS if name in given}
        if self.causal and not self.as_mask:
            is_square = self.queries == self.keys and not self.key_lengths
            params["causal"] = "top_left" if is_square else "bottom_right"
            if self.window:
                params |= {"window_sides": "left", "window_left": self.window - 1}
        if self.shares_summary:
            params["mask_summary"] = MemoryDesc.mask_summary(given["mask"])
        if self.bias and self.has_gradient:
            params["diff_mask"] = given["mask"]
        return AttentionParams(softcap=self.softcap, dropout_p=self.dropout, dropout_seed=SEED, **params)

    def describe(
        self, engine: fp.Engine, inputs: Sequence[fp.MemoryDesc], dst: fp.MemoryDesc, attr: fp.Attr
    ) -> fp.PrimitiveDesc:
        from fuseprim import Arg, PrimitiveDesc

        given = self.named(inputs)
        q, k, v = inputs[:3]
        for arg in (Arg.KEY, Arg.VALUE) if self.cache else ():
            attr.set_input_scales(arg, 0b111 if self.cache == "s8" else 0)
        shared = (self.depth**-0.5, self._params(given), q, k, v, given.get("mask"), given.get("key_lengths"))
        if not self.has_gradient:
            return PrimitiveDesc.attention(engine, *shared, dst, given.get("log_sum_exp"), attr)
        saved = given["dst"], given["log_sum_exp"]
        return PrimitiveDesc.attention_backward(engine, *shared, *saved, given["diff_dst"], dst, k, v, attr)

    def evaluate(self, inputs: Sequence[torch.Tensor]) -> torch.Tensor:
        from bench.operations.attention_in_pytorch import reference

        return (
            self.eager(inputs)() if inputs[0].element_size() < 8 else reference(self, self.named(inputs))[0]
        )

    def eager(self, inputs: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
        from bench.operations.attention_in_pytorch import eager

        return eager(self, self.named(inputs))

    def peer(self, name: str, operands: Operands) -> Contender:
        from bench.operations.attention_in_pytorch import PEERS

        if name not in PEERS:
            return super().peer(name, operands)
        return Contender(PEERS[name](self, self.named(operands.inputs)))

    def prepare(self, operands: Operands) -> None:
        from bench.operations.attention_in_pytorch import prepare

        prepare(self, self.named(operands.inputs))

    def shrunk(self, problem: Problem) -> Problem:
        queries, keys, depth = (min(size, 16 + size % 16) for size in (self.queries, self.keys, self.depth))
        packed = tuple(1 + (length - 1) % 11 for length in self.packed[:4])
        if packed:
            queries, keys = sum(packed), keys if self.page_size else sum(packed)
        batch = min(self.batch, 2 if self.key_lengths else 1)
        lengths = (*self.key_lengths[:1], *self.key_lengths[-3:])[-len(packed) or -batch :]
        small = replace(
            self,
            batch=batch,
            heads=2 * self.heads // self.key_heads,
            key_heads=2,
            queries=queries,
            keys=keys,
            depth=depth,
            window=min(self.window, 5),
            key_lengths=tuple(max(length * keys // self.keys, min(11, keys)) for length in lengths),
            packed=packed,
            page_size=min(self.page_size, 4),
        )
        return replace(problem, inputs=small.problem().inputs, operation=small)


def attention(dtype: str, shape: Shape, *, key_heads: int = 0, keys: int = 0, **options: Any) -> Problem:
    """`shape` is the query's, which the keys share by default. The options are `AttentionOptions`."""
    batch, heads, queries, depth = shape
    return Attention(
        dtype, batch, heads, key_heads or heads, queries, keys or queries, depth, **options
    ).problem()


def varied(problem: Problem, **options: Any) -> Problem:
    assert isinstance(problem.operation, Attention)
    return replace(problem.operation, **options).problem()


def gradient_of(forward: Problem) -> Problem:
    return varied(forward, passes="backward")
