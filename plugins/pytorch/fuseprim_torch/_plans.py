"""A region at one set of sizes: allocates its results and runs it, at once or from a CUDA graph."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import fuseprim as fp
import torch
from fuseprim._devices import Device
from torch import Tensor

_CAPTURES = 8  # that a plan keeps, and as many sets of addresses that it has seen only once
_STAGED_TENSORS, _STAGED_BYTES = 8, 4 << 20  # each costs a copy in every call


class Plan:
    def __init__(
        self,
        native: fp.GraphPlan,
        device: Device,
        passed: list[int],
        given: int,
        copied: list[int],
        results: int,
    ) -> None:
        """Of the `given` inputs, those that are `passed` are no constants, and those `copied` have gaps."""
        self.native, self.device, self.input_count = native, device, len(passed)
        self._passed, self._copied = passed if len(passed) < given else None, copied
        self.allocators = [device.allocator(native.desc_of(len(passed) + at)) for at in range(results)]
        size = native.scratchpad_size
        self.scratchpad = device.allocator(fp.MemoryDesc((size,), "u8")) if size else lambda: None

    def inputs(self, given: list[Tensor]) -> list[Tensor]:
        if self._copied:
            given = [x.contiguous() if at in self._copied else x for at, x in enumerate(given)]
        return given if self._passed is None else [given[at] for at in self._passed]

    def __call__(self, given: list[Tensor], stream: fp.Stream) -> list[Tensor]:
        results = [allocate() for allocate in self.allocators]
        self.native.execute(stream, self.inputs(given) + results, self.scratchpad())
        return results


@functools.cache
def error_check(device: Device) -> fp.GraphPlan:
    """The library reports a replay's bad index at its next execution, be it of nothing."""
    nothing = fp.Graph(device.engine)
    nothing.compile(fp.Stream(device.engine))
    return nothing.plan()


def capture(plan: Plan, addresses: Sequence[int]) -> Callable[[], None]:
    """Gives the function that replays it on the current stream. The last address is the scratchpad's."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(plan.device.index)
    # A capture begins by resetting the generator's state for graphs, which the caller's own may be reading.
    current = torch.cuda.current_stream(plan.device.index)
    side.wait_stream(current)
    # `torch.cuda.graph` would also synchronize, and empty the allocator's cache.
    with torch.cuda.stream(side), torch.inference_mode(False):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            plan.native.execute(
                fp.Stream.wrap(plan.device.engine, side.cuda_stream), addresses[:-1], addresses[-1]
            )
        finally:
            graph.capture_end()
    current.wait_stream(side)
    return graph.replay


class Replayed:
    """Keeps a CUDA graph for each set of addresses that recurs, as they do with PyTorch's caching allocator.

    So results are the caller's to keep. In inference, small tensors that come and go pass through buffers.
    """

    def __init__(self, plan: Plan, moving: list[int] | None) -> None:
        """`moving` holds the inputs that may have buffers. With None there are no buffers at all."""
        self._plan, self._moving = plan, moving
        self._buffers: dict[int, dict[int, Any]] = {}  # for each stream, by the argument's number
        self._seen: dict[tuple[int, ...], None] = {}
        self._replays: dict[tuple[int, ...], Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._has_run = False

    def __call__(self, given: list[Tensor], stream: fp.Stream) -> list[Tensor]:
        plan = self._plan
        if not self._has_run or torch.cuda.is_current_stream_capturing():
            self._has_run = True
            return plan(given, stream)
        with self._lock:
            arguments: list[Any] = [*plan.inputs(given), *(allocate() for allocate in plan.allocators)]
            results = arguments[plan.input_count :]
            buffers = self._buffers_for(stream.native, arguments)
            arguments.append(None if len(arguments) in buffers else plan.scratchpad())
            for at, buffer in buffers.items():
                arguments[at] = buffer.copy_(arguments[at]) if at < plan.input_count else buffer
            self._run(tuple([0 if x is None else x.data_ptr() for x in arguments]), stream)
            for at, result in enumerate(results, plan.input_count):
                if at in buffers:
                    result.copy_(buffers[at])
        return results

    def _buffers_for(self, native: int, arguments: list[Tensor]) -> dict[int, Any]:
        if self._moving is None:
            return {}
        if native not in self._buffers:
            plan, room = self._plan, _STAGED_BYTES
            buffers: dict[int, Any] = {}
            candidates = [*self._moving, *range(plan.input_count, len(arguments))]
            with torch.inference_mode(False):
                for at in sorted(candidates, key=lambda each: arguments[each].nbytes)[:_STAGED_TENSORS]:
                    x = arguments[at]
                    if x.nbytes <= room and (buffer := torch.empty_like(x)).stride() == x.stride():
                        buffers[at], room = buffer, room - x.nbytes
                if plan.native.scratchpad_size <= _STAGED_BYTES:
                    buffers[len(arguments)] = plan.scratchpad()
            self._buffers[native] = buffers
        return self._buffers[native]

    def _run(self, addresses: tuple[int, ...], stream: fp.Stream) -> None:
        if replay := self._replays.get(addresses):
            error_check(self._plan.device).execute(stream, ())
            replay()
            return
        self._plan.native.execute(stream, addresses[:-1], addresses[-1])
        if addresses in self._seen:
            del self._seen[addresses]
            _keep(self._replays, addresses, capture(self._plan, addresses))
        else:
            _keep(self._seen, addresses, None)


def _keep(recent: dict[tuple[int, ...], Any], key: tuple[int, ...], entry: Any) -> None:
    if len(recent) >= _CAPTURES:
        del recent[next(iter(recent))]
    recent[key] = entry
