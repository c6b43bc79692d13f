"""The primitives that one call runs, and the memory that they use. `src/plan.cpp` carries it out.

Most calls are one primitive. The rest first prepare an argument in a workspace, which also holds the
scratchpad. Host values get there through a fill and not a copy, since a CUDA graph can capture a fill.
"""

import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from fuseprim import _nibbles, _shapes
from fuseprim._core import Arg, Attr, Engine, MemoryDesc, Primitive, PrimitiveDesc, RuntimeInt, Tensor
from fuseprim._devices import Device, Hook, device_of
from fuseprim._libraries import NIBBLE_TYPES
from fuseprim._streams import Allocator

_WORKSPACE_ALIGNMENT = 256
_WORKSPACE = -1  # stands for the workspace's slot until the results are counted


class Buffer(NamedTuple):
    desc: MemoryDesc
    slot: int
    offset: int = 0
    aligned: bool = True


# A primitive, and the id, the slot and the offset of each argument.
_Step: TypeAlias = tuple[Primitive, list[tuple[int, int, int]]]


def new_attr() -> Attr:
    return Attr().set_scratchpad_mode("user")


def _parts(target: Buffer, value: complex) -> list[tuple[Buffer, float]]:
    """What to fill for a scalar: two halves where one double cannot carry it."""
    dtype = target.desc.dtype
    if dtype in ("c64", "c128"):
        halves, half_type = (value.real, value.imag), "f32" if dtype == "c64" else "f64"
    elif dtype == "s64" and not is_double(value):
        halves, half_type = struct.unpack("=ii", struct.pack("=q", value)), "s32"
    else:
        return [(target, value.real)]
    half = MemoryDesc((), half_type)
    return [
        (Buffer(half, target.slot, target.offset + index * half.nbytes), part)
        for index, part in enumerate(halves)
    ]


def _int_writer(engine: Engine, target: Buffer, to_s64: Callable[[int], int]) -> Callable[[int], list[_Step]]:
    @functools.lru_cache(maxsize=1)  # a model's layers pass the same value
    def steps(value: int) -> list[_Step]:
        return [
            (
                Primitive(PrimitiveDesc.fill(engine, part, at.desc, new_attr())),
                [(Arg.DST, at.slot, at.offset)],
            )
            for at, part in _parts(target, to_s64(value))
        ]

    return steps


class Schedule:
    def __init__(self, device: Device, array_count: int) -> None:
        self.device = device
        self.engine = device.engine
        self.steps: list[_Step] = []  # once it is closed, like the next
        self.int_writers: list[tuple[Callable[[int], list[_Step]], int]] = []
        self.results: list[int] = []
        self.hooks: list[tuple[Hook, int]] = []  # each with the slot of its argument
        self.allocators: list[Allocator] = []
        self._added: list[tuple[PrimitiveDesc, Mapping[int, Buffer]]] = []
        self._ints: list[tuple[RuntimeInt, Buffer, Callable[[int], int]]] = []
        self._array_count = array_count
        self._workspace_bytes = 0

    def read(self, tensor: Tensor) -> Buffer:
        return Buffer(tensor.desc, tensor.slot, aligned=tensor.aligned)

    def write(self, tensor: Tensor) -> Buffer:
        if hook := device_of(tensor).before_writing:
            self.hooks.append((hook, tensor.slot))
        return self.read(tensor)

    def allocate(self, desc: MemoryDesc) -> Buffer:
        """A new array for each call."""
        if desc.dtype not in NIBBLE_TYPES:
            return self._allocate_with(self.device.allocator(desc), desc)
        whole, axis = _nibbles.bytes_of(desc)
        result = self._allocate_with(_nibbles.allocator(self.device.allocator(whole), desc, axis), desc)
        # No primitive writes the spare half of a line's last byte, and callers save and compare bytes.
        if axis < 0 or desc.shape[axis] % 2:
            shape = [1 if at == axis else size for at, size in enumerate(whole.shape)]
            last = whole.shape[axis] - 1 if whole.shape else 0
            self._fill(Buffer(MemoryDesc(shape, "u8", whole.strides), result.slot, last), 0, new_attr())
        return result

    def _allocate_with(self, allocator: Allocator, desc: MemoryDesc) -> Buffer:
        self.allocators.append(allocator)
        return Buffer(desc, self._array_count + len(self.allocators) - 1)

    def temporary(self, desc: MemoryDesc) -> Buffer:
        offset = self._workspace_bytes
        self._workspace_bytes += (desc.nbytes // _WORKSPACE_ALIGNMENT + 1) * _WORKSPACE_ALIGNMENT
        return Buffer(desc, _WORKSPACE, offset)

    def add(self, desc: PrimitiveDesc, buffers: Mapping[int, Buffer]) -> None:
        if desc.scratchpad_size:
            buffers = {**buffers, Arg.SCRATCHPAD: self.temporary(desc.desc_of(Arg.SCRATCHPAD))}
        self._added.append((desc, buffers))

    def close(self) -> None:
        slots = {}
        if self._workspace_bytes:
            space = MemoryDesc((self._workspace_bytes,), "u8")
            slots[_WORKSPACE] = self._allocate_with(self.device.workspace_allocator(space), space).slot
        self.steps = [
            (Primitive(desc), [(arg, slots.get(at.slot, at.slot), at.offset) for arg, at in buffers.items()])
            for desc, buffers in self._added
        ]
        for given, target, to_s64 in self._ints:
            writer = _int_writer(self.engine, target._replace(slot=slots[_WORKSPACE]), to_s64)
            writer(given.value)  # compiles the fill with the rest
            self.int_writers.append((writer, given.slot))

    def copy(self, source: Buffer, desc: MemoryDesc, attr: Attr | None = None) -> Buffer:
        target = self.temporary(desc)
        reorder = PrimitiveDesc.reorder(self.engine, source.desc, desc, attr or new_attr())
        self.add(reorder, {Arg.SRC: source, Arg.DST: target})
        return target

    def realigned(self, source: Buffer) -> Buffer:
        """A copy made byte by byte, since the library reads no value at an address that is not its type's."""
        desc = source.desc
        size = MemoryDesc((), desc.dtype).nbytes
        dense = _shapes.dense(desc.shape, desc.dtype, _shapes.memory_order(desc))
        given, wanted = (
            MemoryDesc((*desc.shape, size), "u8", (*(stride * size for stride in each.strides), 1))
            for each in (desc, dense)
        )
        return self.copy(source._replace(desc=given), wanted)._replace(desc=dense)

    def row_major(self, source: Buffer, dtype: str) -> Buffer:
        wanted = MemoryDesc(source.desc.shape, dtype)
        return source if source.desc == wanted else self.copy(source, wanted)

    def zeros(self, desc: MemoryDesc) -> Buffer:
        target = self.temporary(desc)
        self._fill(target, 0, new_attr())
        return target

    def floats(self, values: Sequence[float], shape: _shapes.Shape, dtype: str = "f32") -> Buffer:
        """They pass through f32."""
        target = self.temporary(MemoryDesc((len(values),), dtype))
        if values:
            self._fill(target, 1, new_attr().set_output_scales(1, values))
        return target._replace(desc=MemoryDesc(shape, dtype))

    def scalar(self, value: complex, dtype: str) -> Buffer:
        """Holds the value as exactly as the type allows."""
        target = self.temporary(MemoryDesc((), dtype))
        for at, part in _parts(target, value):
            self._fill(at, part, new_attr())
        return target

    def runtime_int(self, given: RuntimeInt, to_s64: Callable[[int], int]) -> Buffer:
        """An s64 that each call fills with its own value."""
        target = self.temporary(MemoryDesc((), "s64"))
        self._ints.append((given, target, to_s64))
        return target

    def _fill(self, target: Buffer, value: float, attr: Attr) -> None:
        self.add(PrimitiveDesc.fill(self.engine, value, target.desc, attr), {Arg.DST: target})


def is_double(value: object) -> bool:
    """Whether this is a number that the library's scalar parameters hold exactly."""
    return isinstance(value, float) or (isinstance(value, int) and float(value) == value)
