"""Runs a region with one call of the library."""

import re
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import fuseprim as fp
import torch
from fuseprim._devices import HOST, Device, torch_device
from torch import Tensor
from torch._C import _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from fuseprim_torch._nodes import dense_strides, is_dense, memory_order
from fuseprim_torch._plans import Plan, Replayed
from fuseprim_torch._recipe import REFUSALS, Operation, Recipe, Variant, follow
from fuseprim_torch._report import Entry, Taken
from fuseprim_torch._settings import Settings
from fuseprim_torch._sizes import Dim, evaluate
from fuseprim_torch._source import Source

_PLANS = 128  # as many as a graph keeps
_ALIGNMENT = 16
# Misaligned inputs up to this size are copied, which spares compiling kernels for any address.
_COPIED_BYTES = 1 << 20

_compilers = ThreadPoolExecutor(8, "fuseprim")
_with_frozen_weights: "weakref.WeakSet[Runner]" = weakref.WeakSet()


class BadIndex(IndexError, RuntimeError):
    """PyTorch's operators raise one or the other."""


class Role(NamedTuple):
    """Of a region's input."""

    is_certain: bool  # to have the traced layout
    is_written: bool
    is_static: bool  # at the same address in each call
    is_frozen: bool


@dataclass(frozen=True, eq=False)
class Region:
    """The recipe's inputs are the tensors that have roles, and then numbers."""

    stage: int
    device: torch.device
    recipe: Recipe
    roles: tuple[Role, ...]
    in_pytorch: Source


class _Choice(NamedTuple):
    """What a region is compiled for, besides its frozen weights."""

    modes: tuple[Any, ...]
    orders: tuple[tuple[int, tuple[int, ...]], ...] = ()  # of the inputs that differ from the traced ones
    is_aligned: bool = True


class _Compiled:
    """A region's graphs and plans for one set of frozen weights."""

    def __init__(self, constants: dict[int, int]) -> None:
        self.constants = constants
        self.graphs: dict[_Choice, fp.Graph | Exception] = {}
        self.plans: dict[tuple[Any, ...], Plan | Replayed | Exception] = {}
        self.watchers: list[Any] = []


class _Streams(threading.local):
    """A handle serves one thread at a time."""

    def __init__(self) -> None:
        self.known: dict[tuple[Device, int], fp.Stream] = {}

    def get(self, device: Device, native: int) -> fp.Stream:
        stream = self.known.get((device, native))
        if stream is None:
            if len(self.known) > _PLANS:
                self.known.clear()
            engine = device.engine
            stream = self.known[device, native] = (
                fp.Stream.wrap(engine, native) if device.streams else fp.Stream(engine)
            )
        return stream


_streams = _Streams()


def device_of(device: torch.device) -> Device:
    return torch_device(HOST if device.type == "cpu" else device.index)


def forget_packed_weights() -> None:
    """Frees all packed copies. The next call of a model packs its weights again."""
    for runner in list(_with_frozen_weights):
        runner.frozen.clear()


def _is_traced() -> bool:
    """Other modes only watch operators."""
    return any(mode.is_infra_mode() for mode in _get_current_dispatch_mode_stack())


def _product_math() -> str:
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "strict"


def _convolution_math() -> str:
    cudnn: Any = torch.backends.cudnn
    if not cudnn.enabled:
        return _product_math()
    return "tf32" if cudnn.conv.fp32_precision == "tf32" else "strict"


_SWITCHES = {"product": _product_math, "convolution": _convolution_math}


class Runner:
    def __init__(self, region: Region, settings: Settings, entry: Entry, *, is_inference: bool) -> None:
        self._region, self._settings, self._entry, self._is_inference = region, settings, entry, is_inference
        self._device = device = device_of(region.device)
        self._current_stream = device.current_stream
        roles = list(enumerate(region.roles))
        self._uncertain = [at for at, role in roles if not role.is_certain]
        self._frozen_inputs = [at for at, role in roles if role.is_frozen]
        self._numbers = list(region.recipe.inputs)[len(roles) :]
        used = {step.math for step in region.recipe.steps if isinstance(step, Operation)}
        self._switches = {name: read for name, read in _SWITCHES.items() if name in used}
        self._plain = _Compiled({})
        self.frozen: dict[tuple[int, ...], _Compiled] = {}  # by the weights' addresses
        self._lock = threading.Lock()
        self._ahead: Future[Any] | None = None
        self._function: Callable[[list[Any]], Any] | None = None

    def compile_ahead(self) -> None:
        """CUDA's kernels then compile while Dynamo builds its guards. A measurement must not be disturbed."""
        if self._current_stream and not self._uncertain and self._settings.tuning != "measure":
            self._ahead = _compilers.submit(self._graph, self._plain, _Choice(self._modes()), None)

    def __call__(self, tensors: list[Tensor], sizes: tuple[int, ...], numbers: tuple[Any, ...] = ()) -> Any:
        # Only PyTorch's operators carry tangents, or are seen by a tracer.
        if forward_ad._current_level >= 0 or (_len_torch_dispatch_stack() and _is_traced()):
            return self._in_pytorch(tensors, sizes, numbers)
        given = tensors
        if numbers:
            device = self._region.device
            pairs = zip(numbers, self._numbers, strict=True)
            given = tensors + [torch.full((), number, dtype=x.dtype, device=device) for number, x in pairs]
        stream = _streams.get(self._device, self._current_stream() if self._current_stream else 0)
        plan = self._plan(given, sizes, stream, is_aligned=True)
        if isinstance(plan, Exception):
            return self._refused(plan, tensors, sizes, numbers)
        try:
            return plan(given, stream)
        except (ValueError, TypeError, RuntimeError) as error:
            if not all(type(x) in (Tensor, torch.nn.Parameter) and torch._C._has_storage(x) for x in tensors):
                return self._in_pytorch(tensors, sizes, numbers)
            if not isinstance(error, ValueError):
                raise
            failure = error
        # The library checks the addresses before it runs anything.
        if "aligned" in str(failure) or "address" in str(failure):
            results = self._misaligned(given, sizes, stream) if "aligned" in str(failure) else None
            return self._in_pytorch(tensors, sizes, numbers) if results is None else results
        # PyTorch raises its own error, unless it would repeat a write, or the index was an earlier call's.
        if not (self._current_stream or any(role.is_written for role in self._region.roles)):
            return self._in_pytorch(tensors, sizes, numbers)
        raise BadIndex(*failure.args) from None

    def _misaligned(self, given: list[Tensor], sizes: tuple[int, ...], stream: fp.Stream) -> Any:
        if any(x.data_ptr() % x.itemsize for x in given):
            return None
        roles = self._region.roles
        odd = [at for at, x in enumerate(given) if x.data_ptr() % _ALIGNMENT and not roles[at].is_frozen]
        is_copied = sum(given[at].nbytes for at in odd) <= _COPIED_BYTES and all(
            is_dense(given[at]) and not roles[at].is_written for at in odd
        )
        plan = self._plan(given, sizes, stream, is_aligned=is_copied)
        if isinstance(plan, Exception):
            return None
        return plan([x.clone() if is_copied and at in odd else x for at, x in enumerate(given)], stream)

    def _refused(self, refusal: Exception, *arguments: Any) -> Any:
        operators = {each.node: each.operator for each in self._working_origins()}
        self._entry.leave(self._region.stage, operators.values(), f"the library refused it: {refusal}")
        return self._in_pytorch(*arguments)

    def _working_origins(self) -> list[Any]:
        recipe = self._region.recipe
        return [recipe.origins[step.origin] for step in recipe.steps if isinstance(step, Operation)]

    def _in_pytorch(self, tensors: list[Tensor], sizes: tuple[int, ...], numbers: tuple[Any, ...]) -> Any:
        self._function = self._function or self._region.in_pytorch.load()
        return self._function([*tensors, *sizes, *numbers])

    def _modes(self) -> tuple[Any, ...]:
        """PyTorch's switches for TF32, or the size of the CPU's team."""
        if self._current_stream:
            return tuple([read() for read in self._switches.values()])
        return (self._device.engine.thread_count,)

    def _plan(
        self, given: list[Tensor], sizes: tuple[int, ...], stream: fp.Stream, *, is_aligned: bool
    ) -> Any:
        compiled = self._compiled_for(given) if self._frozen_inputs else self._plain
        layouts = [((x := given[at]).shape, x.stride(), x.dtype) for at in self._uncertain]
        key = (sizes, self._modes(), is_aligned, *layouts)
        plan = compiled.plans.get(key)
        if plan is None:
            if self._ahead:
                self._ahead.result()
            with self._lock:
                plan = self._new_plan(compiled, given, sizes, stream, is_aligned)
                if len(compiled.plans) >= _PLANS:
                    del compiled.plans[next(iter(compiled.plans))]
                compiled.plans[key] = plan
        return plan

    def _compiled_for(self, given: list[Tensor]) -> _Compiled:
        # A CUDA graph of the caller's would go on reading copies that have been freed.
        if self._current_stream and torch.cuda.is_current_stream_capturing():
            return self._plain
        addresses = tuple([given[at].data_ptr() for at in self._frozen_inputs])
        compiled = self.frozen.get(addresses)
        if compiled is None:
            compiled = self.frozen[addresses] = _Compiled(
                dict(zip(self._frozen_inputs, addresses, strict=True))
            )
            forget = _forgetting(weakref.ref(self), addresses)
            compiled.watchers = [
                weakref.ref(given[at].untyped_storage(), forget) for at in self._frozen_inputs
            ]
            _with_frozen_weights.add(self)
        return compiled

    def _new_plan(
        self,
        compiled: _Compiled,
        given: list[Tensor],
        sizes: tuple[int, ...],
        stream: fp.Stream,
        is_aligned: bool,
    ) -> Plan | Replayed | Exception:
        try:
            orders, copied = self._layouts_of(given, sizes)
        except ValueError as surprise:
            return surprise
        choice = _Choice(self._modes(), orders, is_aligned)
        if compiled.constants and self._current_stream:
            stream.wait()  # An earlier call's bad index is no refusal.
            self._graph(self._plain, choice, None)  # Nothing may compile while the caller captures a call.
        graph = self._graph(compiled, choice, stream if compiled.constants else None)
        if isinstance(graph, Exception):
            return graph
        try:
            native = graph.plan(sizes)
        except REFUSALS as refusal:
            return refusal.with_traceback(None)
        passed = [at for at in range(len(given)) if at not in compiled.constants]
        plan = Plan(native, self._device, passed, len(given), copied, len(self._region.recipe.outputs))
        if not (self._settings.cuda_graphs and self._current_stream):
            return plan
        roles = self._region.roles
        moving = [
            at for at in passed if at >= len(roles) or not (roles[at].is_static or roles[at].is_written)
        ]
        return Replayed(plan, [passed.index(at) for at in moving] if self._is_inference else None)

    def _layouts_of(self, given: list[Tensor], sizes: tuple[int, ...]) -> tuple[Any, list[int]]:
        """The memory orders that differ from the traced ones, and the inputs that need a dense copy."""
        recipe = self._region.recipe
        variables, inputs = dict(zip(recipe.variables, sizes, strict=True)), list(recipe.inputs.items())
        orders, copied = [], []
        for at in self._uncertain:
            x, (traced, strides) = given[at], inputs[at]
            shape = tuple(evaluate(each, variables) for each in traced.shape)
            if (x.shape, x.dtype) != (shape, traced.dtype):
                raise ValueError(
                    f"a tensor is {x.dtype} {list(x.shape)}, but was traced as {traced.dtype} {list(shape)}"
                )
            if x.numel() and any(
                x.stride(axis) != evaluate(strides[axis], variables)
                for axis in range(x.ndim)
                if shape[axis] > 1
            ):
                if not is_dense(x) and self._region.roles[at].is_written:
                    raise ValueError("a tensor that it writes has other gaps than were traced")
                orders.append((at, memory_order(x) if is_dense(x) else tuple(range(x.ndim))))
                copied += [] if is_dense(x) else [at]
        return tuple(orders), copied

    def _graph(self, compiled: _Compiled, choice: _Choice, stream: fp.Stream | None) -> fp.Graph | Exception:
        if choice not in compiled.graphs:
            recipe, engine = self._region.recipe, self._device.engine
            try:
                graph = follow(recipe, engine, self._variant(compiled, choice))
                graph.compile(stream or fp.Stream(engine))
                self._entry.take(
                    self._region.stage, _steps(recipe, graph.plan(list(recipe.variables.values())).text)
                )
                compiled.graphs[choice] = graph
            except REFUSALS as refusal:
                compiled.graphs[choice] = refusal.with_traceback(None)
        return compiled.graphs[choice]

    def _variant(self, compiled: _Compiled, choice: _Choice) -> Variant:
        recipe = self._region.recipe
        attr = fp.Attr().set_tuning_mode(
            self._settings.tuning or ("heuristic" if recipe.variables else "specialize")
        )
        # On the CPU, the stream's own scratchpad spares the page faults of a new one.
        if self._current_stream:
            attr.set_scratchpad_mode("user").set_pointer_alignment(_ALIGNMENT if choice.is_aligned else 0)
        shapes: list[tuple[Dim, ...]] = [x.shape for x in recipe.inputs]
        strides = {at: tuple(dense_strides(shapes[at], order)) for at, order in choice.orders}
        math = dict(zip(self._switches, choice.modes, strict=False))
        return Variant(attr, self._settings.nan, math, strides, compiled.constants)


def _forgetting(runner: "weakref.ref[Runner]", addresses: tuple[int, ...]) -> Callable[[Any], None]:
    def forget(_: object) -> None:
        if alive := runner():
            alive.frozen.pop(addresses, None)

    return forget


def _steps(recipe: Recipe, text: str) -> tuple[Taken, ...]:
    """From a plan's text, whose lines end with the names of their operations."""
    steps = []
    for line in text.splitlines()[1:]:
        numbers = sorted(map(int, re.findall(r" @(\d+)", line)))
        # A copy that only makes an output has given its name up to that.
        copies = [recipe.outputs[int(at)][0].maker for at in re.findall(r"output (\d+)", line)]
        origins = [recipe.origins[at] for at in numbers or copies if at is not None]
        functions = [each.function for each in origins if each.function != "elementwise"]
        operators = {each.node: each.operator for each in origins}
        steps.append(Taken(next(iter(functions), "elementwise"), tuple(operators.values())))
    return tuple(steps)
