"""Asks PyTorch's real kernels what fake tensors get wrong: whether a call is refused, and its strides.

Each distinct call runs once, on stand-ins. A call that fuseprim may take runs in miniature first, since
PyTorch's kernel may be far slower than ours. Only the real sizes can overrule a fake tensor.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._dispatch.python import no_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from fuseprim_torch import _writes
from fuseprim_torch._nodes import RESHAPES, aten, dense_strides, estimate, is_draw, memory_order
from fuseprim_torch._rules.registry import RULES, functional

Order: TypeAlias = tuple[int, ...]

_MINIATURE = 8
_READING_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_INDEXED = {*_writes.UPDATES, aten.max_unpool2d.default, aten.max_unpool3d.default}
_DIVISIONS = (aten.floor_divide, aten.remainder, aten.div, aten.floor_divide_, aten.remainder_, aten.div_)
_MASKED = (aten.index, aten.index_put, aten.index_put_)


class Refused(Exception):
    """Eager PyTorch raises an error for a call of the graph."""


def _is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool)


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def stand_in(self) -> Tensor:
        span = 1 + sum(max(size - 1, 0) * step for size, step in zip(self.shape, self.strides, strict=True))
        make = torch.zeros if _is_integer(self.dtype) else torch.ones
        return make(span, dtype=self.dtype, device=self.device).as_strided(self.shape, self.strides)

    def resized(self, sizes: dict[int, int]) -> "_Layout":
        """Keeps the order of the axes, their gaps and their broadcasting."""
        shape = tuple(sizes.get(size, size) for size in self.shape)
        strides, old_extent, extent = [0] * len(shape), 1, 1
        for axis in sorted(reversed(range(len(shape))), key=lambda at: (self.strides[at], shape[at] > 1)):
            if self.strides[axis]:
                strides[axis] = extent * (2 if self.strides[axis] > old_extent else 1)
                if shape[axis] > 1:
                    old_extent, extent = self.strides[axis] * self.shape[axis], strides[axis] * shape[axis]
        return replace(self, shape=shape, strides=tuple(strides))


def _describe(given: Any) -> Any:
    if isinstance(given, Tensor):
        shape, strides = (tuple(map(estimate, each)) for each in (given.shape, given.stride()))
        return _Layout(shape, strides, given.dtype, given.device)
    return estimate(given) if isinstance(given, torch.SymInt | torch.SymFloat | torch.SymBool) else given


def _shrunk(arguments: list[Any], limit: int) -> list[Any]:
    """Sizes that differ still differ."""
    large = {size for each in arguments if isinstance(each, _Layout) for size in each.shape if size > limit}
    sizes = {size: limit + rank for rank, size in enumerate(sorted(large), 1)}
    return tree_map_only(_Layout, lambda each: each.resized(sizes), arguments) if sizes else arguments


@contextlib.contextmanager
def _outside_the_trace() -> Iterator[None]:
    only_backends = DispatchKeySet(DispatchKey.BackendSelect)
    with (
        _disable_current_modes(),
        no_python_dispatcher(),
        torch._C._ForceDispatchKeyGuard(only_backends, only_backends - only_backends),
        torch._C._DisableAutocast(),
    ):
        yield


def _moving_axes(shape: Sequence[Any], order: Order) -> list[int]:
    return [axis for axis in order if estimate(shape[axis]) > 1]


def _agrees(fake: Any, real: Any) -> bool:
    if not (isinstance(fake, Tensor) and real and len(real[0]) == fake.ndim and estimate(fake.numel())):
        return True
    return _moving_axes(*real) == _moving_axes(fake.shape, memory_order(fake))


def _tensors_in(tree: Any) -> list[Tensor]:
    return [each for each in tree_leaves(tree) if isinstance(each, Tensor)]


def _is_taken(operator: OpOverload) -> bool:
    return (functional(operator) if operator._schema.is_mutable else operator) in RULES


def _fits_miniature(operator: OpOverload) -> bool:
    """Whether it checks its sizes, and 0 is always a valid index."""
    return _is_taken(operator) or operator in _INDEXED


def _can_ask(operator: OpOverload, inputs: list[Tensor], results: list[Tensor]) -> bool:
    if not (inputs and results) or "backward" in operator.name():
        return False
    if any(x.layout != torch.strided or x.is_nested or not (x.is_cpu or x.is_cuda) for x in inputs + results):
        return False
    # The stand-ins' values would decide: a divisor of 0, or how many elements a mask selects.
    if operator.overloadpacket in _DIVISIONS and any(_is_integer(x.dtype) for x in inputs[1:]):
        return False
    if operator.overloadpacket in _MASKED and any(x.dtype in (torch.bool, torch.uint8) for x in inputs[1:]):
        return False
    if _is_taken(operator):
        return True
    # For what PyTorch runs, only the strides are in question.
    if all(sum(estimate(size) > 1 for size in y.shape) < 2 for y in results) or not all(
        estimate(x.numel()) for x in inputs
    ):
        return False
    if operator._schema.is_mutable or _READING_VALUES.intersection(operator.tags):
        return False
    # Attention and recurrent kernels also draw, and are too costly to run at full size.
    if is_draw(operator) and len(results) > 1:
        return False
    if operator.is_view or operator in RESHAPES or operator in _writes.SCATTERS:
        return False
    # An integer may be an index, and a wrong one is fatal on CUDA.
    return operator in _INDEXED or not any(_is_integer(x.dtype) for x in inputs)


class Oracle:
    """Lasts for one trace, since the answers depend on PyTorch's settings."""

    def __init__(self) -> None:
        self._answers: dict[str, list[Any] | Refused] = {}

    def order_of(self, operator: OpOverload, args: Any, kwargs: Any, limit: int | None = None) -> Order:
        """The memory order of the only result, with sizes above `limit` cut down. Raises `Refused`."""
        results = self._ask(operator, args, kwargs, limit)
        return results[0][1] if results else tuple(range(args[0].ndim))

    @contextlib.contextmanager
    def correcting(self, mode: FakeTensorMode) -> Iterator[None]:
        """The mode's results get real strides, and it raises `Refused` where fuseprim would hide an error."""
        dispatch, depth = mode.dispatch, 0

        def corrected(operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            nonlocal depth
            depth += 1
            try:
                results = dispatch(operator, types, args, kwargs or {})
                # Only the outermost call is in the graph. The others work out its shapes.
                if depth > 1 or not (isinstance(operator, OpOverload) and operator.namespace == "aten"):
                    return results
                allocate = partial(dispatch, aten.new_empty_strided.default, types)
                return self._correct(operator, args, kwargs or {}, results, allocate)
            finally:
                depth -= 1

        mode.dispatch = corrected  # type: ignore[assignment, method-assign]
        try:
            yield
        finally:
            del mode.dispatch

    def _correct(
        self, operator: OpOverload, args: Any, kwargs: Any, results: Any, allocate: Callable[..., Any]
    ) -> Any:
        fakes, structure = tree_flatten(results)
        if not _can_ask(operator, _tensors_in((args, kwargs)), _tensors_in(fakes)):
            return results
        try:
            reals = self._ask(operator, args, kwargs, _MINIATURE if _fits_miniature(operator) else None)
            if all(map(_agrees, fakes, reals)):
                return results
            reals = self._ask(operator, args, kwargs, None)
        except Refused:
            # A size that depends on data is only a guess.
            if _is_taken(operator) and not free_unbacked_symbols(_tensors_in((args, kwargs))):
                raise
            return results  # PyTorch runs this call, and may only have objected to the values.
        for index, (fake, real) in enumerate(zip(fakes, reals, strict=False)):
            if not _agrees(fake, real):
                fakes[index] = allocate((fake, fake.shape, dense_strides(fake.shape, real[1])), {})
        return tree_unflatten(fakes, structure)

    def _ask(self, operator: OpOverload, args: Any, kwargs: Any, limit: int | None) -> list[Any]:
        """The shape and the memory order of each result, or nothing if memory ran out."""
        leaves, structure = tree_flatten((args, kwargs))
        whole = list(map(_describe, leaves))
        if limit:
            with contextlib.suppress(Refused):  # Such arguments as `groups` may not fit the new sizes.
                return self._run(operator, *tree_unflatten(_shrunk(whole, limit), structure))
        return self._run(operator, *tree_unflatten(whole, structure))

    def _run(self, operator: OpOverload, args: Any, kwargs: Any) -> list[Any]:
        # `sdpa_kernel` may change within a graph.
        key = repr((operator, args, kwargs, torch.nn.attention._cur_sdpa_kernel_backends()))
        if key not in self._answers:
            self._answers[key] = _run_on_stand_ins(operator, args, kwargs)
        answer = self._answers[key]
        if isinstance(answer, Refused):
            raise Refused(*answer.args)
        return answer


def _run_on_stand_ins(operator: OpOverload, args: Any, kwargs: Any) -> list[Any] | Refused:
    devices = {each.device for each in tree_leaves((args, kwargs)) if isinstance(each, _Layout)}
    gpus = [each for each in devices if each.type == "cuda"]
    with _outside_the_trace(), torch.random.fork_rng(gpus, enabled=is_draw(operator)):
        try:
            args, kwargs = tree_map_only(_Layout, _Layout.stand_in, (args, kwargs))
            results = tree_leaves(operator(*args, **kwargs))
        except Exception as error:
            is_too_large = isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)
            return [] if is_too_large else Refused(f"PyTorch refuses {operator}: {error}")
        return [(tuple(y.shape), memory_order(y)) if isinstance(y, Tensor) else None for y in results]
