"""Keeps a packed copy of each weight for as long as the weight lives and stays the same."""

import ctypes
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import fuseprim as fp
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fuseprim_torch._calls import Call
from fuseprim_torch._nodes import value, viewed

_SAMPLED_BYTES = 128
# Checking that a copy is current takes microseconds, which smaller weights do not earn back.
_LEAST_ELEMENTS = 1 << 14
# Up to this many rows, an f32 product is fastest when it streams through the weights as they are.
_FEW_ROWS = 4


class _Copy:
    def __init__(self, w: torch.Tensor, packed: fp.PackedWeights) -> None:
        self.packed = packed
        self._address, self._version = w.data_ptr(), w._version
        self._probe = _probe(w) if w.is_cpu else memoryview(b"")
        self._sample = self._probe.tobytes()

    def is_current(self, w: torch.Tensor) -> bool:
        # The probe may be read only while the weight is at the same address.
        is_same = w.data_ptr() == self._address and w._version == self._version
        return is_same and self._probe.tobytes() == self._sample


# A copy for each storage and each use of it.
_packed: weakref.WeakKeyDictionary[Any, dict[object, _Copy]] = weakref.WeakKeyDictionary()


def forget_packed_weights() -> None:
    """Frees all packed copies. The next call of a model packs its weights again."""
    _packed.clear()


def pack(call: Call, parameters: set[Node], wanted: bool | None) -> None:
    """Makes the call use packed weights, if it has weights that are worth it."""
    if call.function not in _WITH_PACKED_WEIGHTS:
        return
    weights = call.args[1]
    if wanted is None:
        wanted = value(weights).is_cpu and statically_known_true(value(weights).numel() >= _LEAST_ELEMENTS)
    if wanted and viewed(weights) in parameters and (call.function is fp.conv or value(weights).ndim == 2):
        call.function = _WITH_PACKED_WEIGHTS[call.function]


def _probe(w: torch.Tensor) -> memoryview:
    """A view of bytes from all over the weight. A write through `.data` shows only here."""
    span = (1 + sum((size - 1) * step for size, step in zip(w.shape, w.stride(), strict=True))) * w.itemsize
    memory = memoryview((ctypes.c_char * span).from_address(w.data_ptr()))
    # An odd step meets each of an element's bytes in turn.
    return memory[:: span // _SAMPLED_BYTES | 1]


def _current(function: Callable[..., Any], x: torch.Tensor, w: torch.Tensor, rest: Any, options: Any) -> Any:
    # An inference tensor has no version, and a CUDA graph would go on reading an outdated copy.
    if (
        w.is_inference()
        or not (w.numel() and x.numel())
        or (w.is_cuda and torch.cuda.is_current_stream_capturing())
    ):
        return w
    storage = w.untyped_storage()
    copies = _packed.get(storage)
    if copies is None:
        copies = _packed[storage] = {}
    use = (function, rest[1:], w.storage_offset(), w.shape, w.stride(), w.dtype)
    known = copies.get(use)
    if known is None or not known.is_current(w):
        known = copies[use] = _Copy(w, fp.pack_weights(function, x, w, *rest, **options))
        if w.is_cuda:  # any stream may read the copy next
            torch.cuda.current_stream(w.device).synchronize()
    return known.packed


def _packed_matmul(x: torch.Tensor, w: torch.Tensor, *rest: Any, **options: Any) -> torch.Tensor:
    is_skinny = w.dtype is torch.float32 and x.numel() <= _FEW_ROWS * w.shape[0]
    return fp.matmul(x, w if is_skinny else _current(fp.matmul, x, w, rest, options), *rest, **options)


def _packed_conv(x: torch.Tensor, w: torch.Tensor, *rest: Any, **options: Any) -> torch.Tensor:
    return fp.conv(x, _current(fp.conv, x, w, rest, options), *rest, **options)


_WITH_PACKED_WEIGHTS: dict[object, Callable[..., Any]] = {fp.matmul: _packed_matmul, fp.conv: _packed_conv}


def without_keeping(function: Any) -> Any:
    """For a rehearsal, whose weights hold no values: makes the same calls, but keeps no copy."""
    for plain, packing in _WITH_PACKED_WEIGHTS.items():
        if function is packing:
            return partial(_freshly_packed, plain)
    return function


def _freshly_packed(function: Any, x: torch.Tensor, w: torch.Tensor, *rest: Any, **options: Any) -> Any:
    packed = fp.pack_weights(function, x, w, *rest, **options) if w.numel() and x.numel() else w
    return function(x, packed, *rest, **options)
