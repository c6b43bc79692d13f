"""An array library's streams on one GPU. A stream is given by its `cudaStream_t`, as an int."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

from fuseprim._core import Engine, Stream
from fuseprim._libraries import Kind, kind_of

Allocator = Callable[[], Any]


class Entered(NamedTuple):
    native: int
    allocated: list[Any]
    leave: Callable[[], None] | None = None  # to call once the work is queued


def _native(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    if isinstance(stream, Stream):
        return stream.native
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"stream must be a PyTorch, CuPy or fuseprim stream or a handle, got {stream!r}")


def enter(
    streams: "Streams | None", stream: Any, arrays: list[Any], allocators: Sequence[Allocator]
) -> Entered:
    """Readies a call for the stream that its caller names. The CPU has no `streams`."""
    named = _native(stream)
    if streams is None or (current := streams.current()) == named:
        return Entered(named, [allocate() for allocate in allocators])
    # GPU allocators reuse memory in stream order, so they must know the stream that will use it.
    with streams.using(named):
        allocated = [allocate() for allocate in allocators]
        is_captured = streams.is_capturing()
    # No event may cross the edge of a capture, and its owner decides which streams join it.
    if is_captured or streams.is_capturing():
        return Entered(named, allocated)
    streams.order(current, named)
    # A temporary array is freed when the call returns, and the current stream may then get its memory.
    if streams.reserve(arrays, stream):
        return Entered(named, allocated)
    return Entered(named, allocated, functools.partial(streams.order, named, current))


class Streams(ABC):
    current: Callable[[], int]

    @abstractmethod
    def using(self, native: int) -> AbstractContextManager[object]:
        """Makes it the current stream."""

    @abstractmethod
    def is_capturing(self) -> bool:
        """Whether the current stream is."""

    @abstractmethod
    def order(self, first: int, then: int) -> None:
        """Makes further work on `then` wait for what is queued on `first`."""

    def reserve(self, arrays: list[Any], stream: Any) -> bool:
        """Keeps their memory from reuse until the stream is done with it, if the allocator can."""
        return False


class TorchStreams(Streams):
    def __init__(self, torch: Any, index: int) -> None:
        self._cuda, self._device = torch.cuda, torch.device("cuda", index)
        # What Triton and Inductor use: torch.cuda.current_stream() takes several microseconds.
        self.current = functools.partial(torch._C._cuda_getCurrentRawStream, index)

    def _wrap(self, native: int) -> Any:
        # ExternalStream(0) would be a new stream, not the default one.
        if native == 0:
            return self._cuda.default_stream(self._device)
        return self._cuda.ExternalStream(native, self._device)

    def using(self, native: int) -> AbstractContextManager[object]:
        scope: AbstractContextManager[object] = self._cuda.stream(self._wrap(native))
        return scope

    def is_capturing(self) -> bool:
        with self._cuda.device(self._device):
            return bool(self._cuda.is_current_stream_capturing())

    def order(self, first: int, then: int) -> None:
        self._wrap(then).wait_stream(self._wrap(first))

    def reserve(self, arrays: list[Any], stream: Any) -> bool:
        # The allocator uses the stream when the array is freed, and only PyTorch's own are never destroyed.
        if type(stream) is not self._cuda.Stream:
            return False
        for array in arrays:
            array.record_stream(stream)
        return True


class CuPyStreams(Streams):
    def __init__(self, cupy: Any, index: int) -> None:
        self._cuda, self._index = cupy.cuda, index
        get_current_stream = cupy.cuda.get_current_stream
        self.current = lambda: int(get_current_stream(index).ptr)

    @contextmanager
    def using(self, native: int) -> Iterator[None]:
        cuda = self._cuda
        with cuda.Device(self._index):
            # CuPy 14 replaced ExternalStream.
            if hasattr(cuda.Stream, "from_external"):
                stream = cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, native)))
            else:
                stream = cuda.ExternalStream(native, self._index)
            with stream:
                yield

    def is_capturing(self) -> bool:
        # The default stream never is, and asking it fails while another one is.
        native = self.current()
        return native != 0 and bool(self._cuda.runtime.streamIsCapturing(native))

    def order(self, first: int, then: int) -> None:
        cuda = self._cuda
        with cuda.Device(self._index):
            event = cuda.Event(disable_timing=True)
            cuda.runtime.eventRecord(event.ptr, first)
            cuda.runtime.streamWaitEvent(then, event.ptr)


def synchronize(array: Any, stream: Any = None) -> None:
    """Waits for the current stream of the array's device, or for `stream`.

    Raises ValueError if the work met an index out of range, which the array library's own waits cannot know.
    """
    streams: Streams
    match kind_of(type(array)):
        case Kind.TORCH if array.is_cuda:
            index = array.device.index
            streams = TorchStreams(sys.modules["torch"], index)
        case Kind.CUPY:
            index = array.device.id
            streams = CuPyStreams(sys.modules["cupy"], index)
        case Kind.NIBBLES:
            return synchronize(array.bytes, stream)
        case Kind.TORCH | Kind.NUMPY:
            return
        case _:
            raise TypeError(f"synchronize: expected an array, got {type(array).__name__}")
    Stream.wrap(Engine("cuda", index), streams.current() if stream is None else _native(stream)).wait()
