"""An array library on one device: its engine, its allocator and its streams."""

import functools
import importlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from fuseprim import _streams
from fuseprim._core import Engine, MemoryDesc, Tensor
from fuseprim._libraries import DTYPE_NAMES, Kind, kind_of, numpy_dtype
from fuseprim._streams import Allocator

Hook = Callable[[Any], None]
HOST = -1


@functools.cache
def _engine(index: int) -> Engine:
    return Engine("cpu") if index == HOST else Engine("cuda", index)


class Device(ABC):
    streams: _streams.Streams | None = None
    # Tells the library that the array is about to be overwritten.
    before_writing: Hook | None = None

    def __init__(self, module: str, index: int) -> None:
        self.module = importlib.import_module(module)
        self.index = index
        self.engine = _engine(index)
        # CPU primitives are quickly made, and for the OpenMP team of the thread that makes them.
        self.compiles = index != HOST

    @abstractmethod
    def allocator(self, desc: MemoryDesc) -> Allocator:
        """Makes uninitialized arrays of a dense layout."""

    def workspace_allocator(self, desc: MemoryDesc) -> Allocator:
        """Makes memory that is dropped as soon as the call's work is queued."""
        return self.allocator(desc)

    @property
    def current_stream(self) -> Callable[[], int] | None:
        return None if self.streams is None else self.streams.current

    @property
    def enter_stream(self) -> Callable[..., _streams.Entered]:
        return functools.partial(_streams.enter, self.streams)


class _NumPy(Device):
    def allocator(self, desc: MemoryDesc) -> Allocator:
        dtype = numpy_dtype(desc.dtype)
        strides = tuple(stride * dtype.itemsize for stride in desc.strides)
        return functools.partial(self.module.ndarray, desc.shape, dtype, None, 0, strides)


class _Torch(Device):
    def __init__(self, module: str, index: int) -> None:
        super().__init__(module, index)
        torch = self.module
        self.device = torch.device("cpu") if index == HOST else torch.device("cuda", index)
        increment_versions = torch._C._increment_version  # the public wrapper only adds a slow isinstance
        self.before_writing = lambda tensor: increment_versions((tensor,))
        if index != HOST:
            self.streams = _streams.TorchStreams(torch, index)

    def allocator(self, desc: MemoryDesc) -> Allocator:
        torch, index, shape, strides = self.module, self.index, desc.shape, desc.strides
        dtype = getattr(torch, DTYPE_NAMES[desc.dtype])
        # Inductor's allocators skip the dispatcher, most of the cost, but serve only the current GPU.
        if index == HOST:
            return functools.partial(torch._C._dynamo.guards._empty_strided_cpu, shape, strides, dtype)
        anywhere = functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=self.device)
        direct, current_device = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
        if torch.cuda.device_count() == 1:
            return functools.partial(direct, shape, strides, dtype)
        return lambda: direct(shape, strides, dtype) if current_device() == index else anywhere()


class _GraphMemory:
    """Allocated and freed by nodes of the graph that is being captured."""

    def __init__(self, runtime: Any, size: int, stream: int) -> None:
        self.data = SimpleNamespace(ptr=runtime.mallocAsync(size, stream))  # as in a CuPy array
        weakref.finalize(self, runtime.freeAsync, self.data.ptr, stream)


class _CuPy(Device):
    streams: _streams.Streams

    def __init__(self, module: str, index: int) -> None:
        super().__init__(module, index)
        self.streams = _streams.CuPyStreams(self.module, index)

    def allocator(self, desc: MemoryDesc) -> Allocator:
        cupy, index, dtype = self.module, self.index, numpy_dtype(desc.dtype)
        # CuPy allocates only row-major arrays, so another order is a transposed view of one.
        order = sorted(range(len(desc.shape)), key=lambda axis: -desc.strides[axis])
        stored_shape = tuple(desc.shape[axis] for axis in order)
        axes = None if order == sorted(order) else tuple(order.index(axis) for axis in sorted(order))

        def allocate() -> Any:
            with cupy.cuda.Device(index):
                array = cupy.ndarray(stored_shape, dtype)
            return array if axes is None else array.transpose(axes)

        return allocate

    def workspace_allocator(self, desc: MemoryDesc) -> Allocator:
        """CuPy's pool knows nothing of graphs, and would give out memory that a replay still writes."""
        pooled, size = self.allocator(desc), desc.nbytes
        runtime, streams = self.module.cuda.runtime, self.streams
        return lambda: _GraphMemory(runtime, size, streams.current()) if streams.is_capturing() else pooled()


@functools.cache
def _device(library: Kind, index: int) -> Device:
    classes: dict[Kind, type[Device]] = {Kind.NUMPY: _NumPy, Kind.TORCH: _Torch, Kind.CUPY: _CuPy}
    return classes[library](library.name.lower(), index)


def device_of(tensor: Tensor) -> Device:
    return _device(Kind(kind_of(type(tensor.array))), tensor.device)


def torch_device(index: int) -> Device:
    return _device(Kind.TORCH, index)


def forget_devices() -> None:
    _device.cache_clear()
    _engine.cache_clear()
