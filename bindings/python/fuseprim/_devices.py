"""An array library on one device: its engine, its allocator and its current stream."""

import functools
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from fuseprim._core import Engine, MemoryDesc, Stream, Tensor
from fuseprim._libraries import DTYPE_NAMES, Kind, kind_of

Allocator = Callable[[], Any]
Hook = Callable[[Any], None]
HOST = -1


@functools.cache
def _engine(index: int) -> Engine:
    return Engine("cpu") if index == HOST else Engine("cuda", index)


def _native_stream(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    if isinstance(stream, Stream):
        return stream.native
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"stream must be a PyTorch, CuPy or fuseprim stream or a handle, got {stream!r}")


def _numpy_dtype(data_type: str) -> Any:
    provider = "ml_dtypes" if data_type in ("bf16", "f8_e4m3", "f8_e5m2") else "numpy"
    module = importlib.import_module(provider)
    return importlib.import_module("numpy").dtype(getattr(module, DTYPE_NAMES[data_type]))


class Device(ABC):
    current_stream: Callable[[], int] | None = None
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

    def using_stream(self, native: int) -> AbstractContextManager[object]:
        return nullcontext()

    def allocate_on(self, stream: Any, allocators: Sequence[Allocator]) -> tuple[int, list[Any]]:
        """GPU allocators reuse memory in stream order, so they must know the stream that will use it."""
        native = _native_stream(stream)
        switches = allocators and self.current_stream is not None and self.current_stream() != native
        with self.using_stream(native) if switches else nullcontext():
            return native, [allocate() for allocate in allocators]


class _NumPy(Device):
    def allocator(self, desc: MemoryDesc) -> Allocator:
        dtype = _numpy_dtype(desc.dtype)
        strides = tuple(stride * dtype.itemsize for stride in desc.strides)
        return functools.partial(self.module.ndarray, desc.shape, dtype, None, 0, strides)


class _Torch(Device):
    def __init__(self, module: str, index: int) -> None:
        super().__init__(module, index)
        torch = self.module
        self.device = torch.device("cpu") if index == HOST else torch.device("cuda", index)
        self.before_writing = torch.autograd.graph.increment_version
        if index != HOST:
            # What Triton and Inductor use: torch.cuda.current_stream() takes several microseconds.
            self.current_stream = functools.partial(torch._C._cuda_getCurrentRawStream, index)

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

    def using_stream(self, native: int) -> AbstractContextManager[object]:
        cuda = self.module.cuda
        # ExternalStream(0) would be a new stream, not the default one.
        stream = cuda.ExternalStream(native, self.device) if native else cuda.default_stream(self.device)
        scope: AbstractContextManager[object] = cuda.stream(stream)
        return scope


class _CuPy(Device):
    def __init__(self, module: str, index: int) -> None:
        super().__init__(module, index)
        get_current_stream = self.module.cuda.get_current_stream
        self.current_stream = lambda: int(get_current_stream(index).ptr)

    def allocator(self, desc: MemoryDesc) -> Allocator:
        cupy, index, dtype = self.module, self.index, _numpy_dtype(desc.dtype)
        # CuPy allocates only row-major arrays, so another order is a transposed view of one.
        order = sorted(range(len(desc.shape)), key=lambda axis: -desc.strides[axis])
        stored_shape = tuple(desc.shape[axis] for axis in order)
        axes = None if order == sorted(order) else tuple(order.index(axis) for axis in sorted(order))

        def allocate() -> Any:
            with cupy.cuda.Device(index):
                array = cupy.ndarray(stored_shape, dtype)
            return array if axes is None else array.transpose(axes)

        return allocate

    @contextmanager
    def using_stream(self, native: int) -> Iterator[None]:
        cuda = self.module.cuda
        with cuda.Device(self.index):
            # CuPy 14 replaced ExternalStream.
            if hasattr(cuda.Stream, "from_external"):
                stream = cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, native)))
            else:
                stream = cuda.ExternalStream(native, self.index)
            with stream:
                yield


@functools.cache
def _device(library: Kind, index: int) -> Device:
    classes: dict[Kind, type[Device]] = {Kind.NUMPY: _NumPy, Kind.TORCH: _Torch, Kind.CUPY: _CuPy}
    return classes[library](library.name.lower(), index)


def device_of(tensor: Tensor) -> Device:
    return _device(Kind(kind_of(type(tensor.array))), tensor.device)
