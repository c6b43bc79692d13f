"""PyTorch's products of 8-bit and 4-bit tensors."""

from typing import Any

import fuseprim as fp
import torch

from fuseprim_torch._builder import Builder
from fuseprim_torch._nodes import Declined, aten, value
from fuseprim_torch._recipe import Params, Value
from fuseprim_torch._rules.registry import rule
from fuseprim_torch._sizes import Dim, example

_BLOCK = 128  # of `_scaled_mm`'s scales
# With fewer rows, PyTorch's CUDA kernel is done before its weights could be put in order.
_ROWS_WORTH_UNPACKING = 32


def _scaled(scales: Value, groups: tuple[int, ...] = (), zero_points: Value | None = None) -> Params:
    return Params("Quantization", {"scales": scales, "zero_points": zero_points, "groups": groups})


@rule(aten._int_mm.default, function="matmul")
def _integer_product(b: Builder, x: Value, w: Value) -> Value:
    return b.compute(b.result(), "matmul", x, w, None)


@rule(aten._weight_int8pack_mm.default, function="matmul")
def _product_of_bytes(b: Builder, x: Value, w: Value, scales: Value) -> Value:
    quantization = {fp.Arg.WEIGHTS: _scaled(scales)}
    return b.compute(b.result(), "matmul", x, b.transpose(w), None, quantization=quantization)


def _scales_of(b: Builder, x: Value, scales: Value, inner: int) -> Params:
    """One for all, one for each row or column, or for blocks that are 128 long along the sum."""
    counts = [example(each) for each in scales.shape]
    if all(each == 1 for each in scales.shape):
        return _scaled(b.reshape(scales, ()))
    if scales.ndim == 2 and scales.dtype == torch.float32:
        sizes = [example(each) for each in x.shape]
        groups = tuple(1 if count in (1, size) else _BLOCK for count, size in zip(counts, sizes, strict=True))
        if counts[inner] > 1 or counts[1 - inner] == sizes[1 - inner]:
            return _scaled(scales, groups)
    raise Declined("its scales are in a layout of PyTorch's own")


@rule(aten._scaled_mm.default, function="matmul")
def _scaled_product(b: Builder, x: Value, w: Value, of_x: Value, of_w: Value, bias: Any, *rest: Any) -> Value:
    if b.dtype.itemsize == 1:
        raise Declined(f"it converts to {b.dtype}, and the library would saturate")
    if rest[0]:
        raise Declined("PyTorch's kernels differ in whether they scale the result")
    quantization = {fp.Arg.SRC: _scales_of(b, x, of_x, 1), fp.Arg.WEIGHTS: _scales_of(b, w, of_w, 0)}
    return b.compute(b.result(), "matmul", x, w, bias, quantization=quantization)


def _check_packed(b: Builder) -> None:
    packed: Any = b.node.args[1]
    if packed.op != "placeholder" or not value(packed).is_contiguous():
        raise Declined("its weights are not an input of the graph")


def _nibble_product(b: Builder, x: Value, w: Value, scales: Value, group: int) -> Value:
    quantization = {fp.Arg.WEIGHTS: _scaled(scales, (group, 1), b.full((), 8, torch.int32))}
    result = b.tensor((*w.shape[:-2], x.shape[0], w.shape[-1]), torch.float32)
    return b.compute(result, "matmul", x, w, None, quantization=quantization)


def _with_offsets(b: Builder, y: Value, x: Value, offsets: Value, group: int) -> Value:
    """A weight is `(q - 8) * scale + offset`. A scale may be 0, so the offset is no zero point."""
    sums = b.reduce("sum", b.reshape(x, (x.shape[0], offsets.shape[0], group)), [2], False)
    return b.binary("add", y, b.compute(b.tensor(y.shape, torch.float32), "matmul", sums, offsets, None))


def _scales_and_offsets(b: Builder, both: Value) -> list[Value]:
    return [b.squeeze(b.slice(both, 2, at, 1), 2) for at in (0, 1)]


@rule(aten._weight_int4pack_mm_for_cpu.default, function="matmul")
def _product_of_nibbles_on_the_cpu(b: Builder, x: Value, packed: Value, group: int, both: Value) -> Value:
    """The weights lie in blocks [K, width] of columns. A byte of a whole block holds j and j + width / 2."""
    _check_packed(b)
    width = {"AVX512": 64, "AVX2": 32}.get(torch.backends.cpu.get_cpu_capability())
    (rows, inner), columns = x.shape, packed.shape[0]
    if width is None or not isinstance(columns, int):
        raise Declined("its weights are in a layout that the backend does not know")
    scales, offsets = _scales_and_offsets(b, both)
    blocks, rest = divmod(columns, width)
    whole, parts = columns - rest, []
    if blocks:
        halves = b.reshape(b.slice(scales, 1, 0, whole), (scales.shape[0], blocks, 2, width // 2))
        paired = b.reshape(b.copy(b.permute(halves, (1, 0, 3, 2))), (blocks, scales.shape[0], width))
        y = _nibble_product(b, x, b.reinterpret(packed, (blocks, inner, width), "u4"), paired, group)
        in_order = b.permute(b.reshape(y, (blocks, rows, width // 2, 2)), (1, 0, 3, 2))
        parts.append(b.reshape(b.copy(in_order), (rows, whole)))
    if rest:
        w = b.reinterpret(packed, (inner, rest), "u4", inner * whole // 2)
        parts.append(_nibble_product(b, x, w, b.slice(scales, 1, whole, rest), group))
    y = parts[0] if len(parts) == 1 else b.compute(b.tensor(b.shape, torch.float32), "concat", 1, parts)
    return _with_offsets(b, y, x, offsets, group)


@rule(aten._weight_int4pack_mm.default, function="matmul")
def _product_of_nibbles_on_cuda(b: Builder, x: Value, packed: Value, group: int, both: Value) -> Value:
    """The weights lie in the order of a tensor core's fragments, for 8 columns at a time."""
    _check_packed(b)
    if packed not in b.frozen and example(x.shape[0]) < _ROWS_WORTH_UNPACKING:
        raise Declined("with few rows, only frozen weights are worth unpacking")
    tiles, steps, _, words = packed.shape
    # A lane's k is 32 word + 16 tile + 8 half + 2 quad + odd.
    stored: tuple[Dim, ...] = (tiles, steps, 8, 4, words, 2, 2, 2)  # ..., column, quad, word, odd, tile, half
    in_order = b.copy(b.permute(b.reinterpret(packed, stored, "u4"), (0, 2, 1, 4, 6, 7, 3, 5)))
    scales, offsets = _scales_and_offsets(b, both)
    w = b.transpose(b.reshape(in_order, (tiles * 8, x.shape[1])))
    return _with_offsets(b, _nibble_product(b, x, w, b.copy(scales), group), x, offsets, group)
