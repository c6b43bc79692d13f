"""The arguments of a call that is being planned: the buffer behind each id, and the type of its values."""

from collections.abc import Sequence
from typing import Any, NoReturn

from fuseprim import _shapes
from fuseprim._core import Arg, MemoryDesc, PostOps, Tensor
from fuseprim._devices import device_of
from fuseprim._libraries import DOUBLE_TYPES, INTEGER_TYPES, data_type_of
from fuseprim._records import PackedWeights
from fuseprim._result_types import ResultType, integer_type_for, is_whole_float
from fuseprim._schedule import Buffer, Schedule, new_attr


def rounded_type(entry: object) -> str | None:
    """The type of the post-op `("round", dtype)`. Without one, round is the eltwise function."""
    match entry:
        case [str("round"), dtype, *_] if not isinstance(dtype, dict | None):
            return data_type_of(dtype)
    return None


def _written_arrays(chain: object, name: str) -> list[Tensor]:
    """Those of a chain's steps "store" or "reduce"."""
    entries = [entry for entry in chain if isinstance(entry, list)] if isinstance(chain, list) else []
    return [entry[-1] for entry in entries if entry[:1] == [name] and isinstance(entry[-1], Tensor)]


def _name_of(arg: int) -> str:
    return next((name.lower() for name, value in vars(Arg).items() if value == arg), "an operand")


def _kind_of(value: object) -> str:
    """Planners get a list for a tuple too."""
    if isinstance(value, list) and len(value) > 1 and all(isinstance(each, Tensor) for each in value):
        return "a tuple or list of arrays; wrap what quantize returns as fp.Quantized(*returned, groups=...)"
    return type(value).__name__


_TAKING_PACKED = ("matmul", "gated_matmul", "grouped_matmul", "conv")


class Arguments:
    def __init__(
        self, name: str, tensors: Sequence[Tensor], options: dict[str, Any], schedule: Schedule | None = None
    ) -> None:
        self.name = name
        self.options = options  # each is removed by the code that takes it
        if not tensors:
            self.fail("no argument is an array", TypeError)
        self.schedule = schedule or Schedule(device_of(tensors[0]), len(tensors))
        self.engine = self.schedule.engine
        self.attr = new_attr()
        self.has_out = "out" in options
        self.wanted_layouts: list[int] = []  # the weights whose layout the engine is to choose
        self.scales_result = False  # known once the output is declared
        self._tensors = tensors
        self.buffers: dict[int, Buffer] = {}
        self.parameters: dict[int, Buffer] = {}  # scales and zero points
        self.ungrouped: set[int] = set()  # the Quantized inputs that have no groups
        self._dtype = data_type_of(options.pop("dtype")) if "dtype" in options else None
        chains = (options.get("pre_ops"), options.get("post_ops"))
        entries = [entry for chain in chains if isinstance(chain, list) for entry in chain]
        # These have no say in the type of t.
        aside = [each for key, each in options.items() if "scale" in key]
        aside += [
            each for chain in chains for name in ("store", "reduce") for each in _written_arrays(chain, name)
        ]
        slots = {each.slot for each in aside if isinstance(each, Tensor)}
        types = {self._dtype, *(tensor.desc.dtype for tensor in tensors if tensor.slot not in slots)}
        types.update(map(rounded_type, entries))
        self._types = types
        self._reduced_shapes = [
            each.desc.shape for chain in chains for each in _written_arrays(chain, "reduce")
        ]
        self._stores_early = bool(_written_arrays(chains[0], "store"))
        self._is_wide = not types.isdisjoint(DOUBLE_TYPES)
        self._is_integer = types <= {None, *INTEGER_TYPES}

    def fail(self, message: str, kind: type[Exception] = ValueError) -> NoReturn:
        raise kind(f"{self.name}: {message}")

    def number(self, name: str, value: object) -> float:
        if not isinstance(value, int | float):
            self.fail(f"{name} must be a number, got {type(value).__name__}", TypeError)
        return value

    def read(self, tensor: object, *, may_be_out: bool = False) -> Buffer:
        """The tensor's values, where writing the results cannot disturb them."""
        if not isinstance(tensor, Tensor):
            self.fail(f"expected an array, got {type(tensor).__name__}", TypeError)
        if tensor.by_value:
            self.fail(f"the arrays are on different devices: cuda:{self.engine.device_index} and cpu")
        desc = tensor.desc
        if tensor.zeros:
            return self.schedule.zeros(_shapes.dense(desc.shape, desc.dtype, _shapes.memory_order(desc)))
        if tensor.negated and desc.dtype in INTEGER_TYPES:
            self.fail("a lazily negated integer view would saturate where PyTorch wraps; resolve it first")
        buffer = self.schedule.read(tensor)
        in_the_way = tensor.overlaps_output and not (may_be_out and tensor.is_output)
        if tensor.misaligned:
            buffer, in_the_way = self.schedule.realigned(buffer), False
        if not (in_the_way or tensor.conjugated or tensor.negated):
            return buffer
        pending = PostOps()
        for alg, is_pending in (("conj", tensor.conjugated), ("neg", tensor.negated)):
            if is_pending:
                pending.append_eltwise(alg, 0, 0)
        copy = _shapes.dense(desc.shape, desc.dtype, _shapes.memory_order(desc))
        return self.schedule.copy(buffer, copy, new_attr().set_post_ops(pending))

    def write(self, name: str, tensor: object) -> Buffer:
        """For `out`, or the array of a store or a reduce."""
        if not isinstance(tensor, Tensor):
            self.fail(f"{name} must be an array, got {type(tensor).__name__}", TypeError)
        if not tensor.writable:
            self.fail(f"{name} is read-only")
        if tensor.conjugated or tensor.negated:
            self.fail(f"{name} is a lazily conjugated or negated view; resolve it first")
        if tensor.overlaps_output:
            self.fail(f"{name} may overlap another array that the call writes")
        return self.schedule.write(tensor)

    def input(self, arg: int, tensor: object, *, may_be_out: bool = False) -> MemoryDesc:
        is_packed = isinstance(tensor, PackedWeights)
        if not (is_packed or isinstance(tensor, Tensor)):
            self.fail(f"expected an array for {_name_of(arg)}, got {_kind_of(tensor)}", TypeError)
        may_be_out = may_be_out and isinstance(tensor, Tensor) and self._is_read_in_time(arg, tensor)
        self.buffers[arg] = (
            self._packed(arg, tensor) if is_packed else self.read(tensor, may_be_out=may_be_out)
        )
        return self.buffers[arg].desc

    def _is_read_in_time(self, arg: int, tensor: Tensor) -> bool:
        """No input may share a reduce's view, and only those of the pre-ops may share their stores'."""
        source = Arg.DIFF_DST if self.name.endswith("backward") else Arg.SRC
        is_of_pre_ops = arg == source or Arg.pre_op(0) <= arg < Arg.multiple_src(0)
        return tensor.desc.shape not in self._reduced_shapes and (is_of_pre_ops or not self._stores_early)

    def _packed(self, arg: int, weights: Any) -> Buffer:
        if arg not in (Arg.WEIGHTS, Arg.UP_WEIGHTS) or self.name not in _TAKING_PACKED:
            self.fail(f"packed weights stand only for the weights of {', '.join(_TAKING_PACKED)}", TypeError)
        data, layout = weights.data, weights.layout
        if layout.layout == "any":
            self.wanted_layouts.append(arg)
        elif data.desc != MemoryDesc((layout.nbytes,), "u8"):
            self.fail(f"the packed weights need {layout.nbytes} dense bytes, got {data.desc}")
        return self.read(data)._replace(desc=layout)

    def operand(self, arg: int, value: object) -> MemoryDesc:
        """An input that is read element by element, and may be a number."""
        if not isinstance(value, int | float | complex):
            return self.input(arg, value, may_be_out=True)
        self.buffers[arg] = self.schedule.scalar(value, self._type_for(value))
        return self.buffers[arg].desc

    def exact(self, value: object) -> object:
        """Among integer arrays a whole float becomes an int, since an f32 operand would make `t` f32."""
        return int(value) if self._is_integer and is_whole_float(value) else value

    def _type_for(self, number: complex) -> str:
        """A number never widens the arithmetic, and is not rounded more than the arithmetic rounds it."""
        if isinstance(number, bool):
            return "bool"
        if isinstance(number, int) and -(1 << 63) <= number < 1 << 63:
            return integer_type_for(number, self._types - {"bool"})
        if isinstance(number, complex):
            return "c128" if self._is_wide else "c64"
        return "f64" if self._is_wide else "f32"

    def type_of(self, arg: int) -> ResultType:
        """What holds an input's values, after any scales and zero point that it has been given."""
        values = ResultType.of(self.buffers[arg].desc.dtype)
        if zero_points := self.parameters.get(Arg.zero_point(arg)):
            is_whole = zero_points.desc.dtype in INTEGER_TYPES
            values = values.holding(ResultType.of("s32")) if is_whole else values.real()
        return values.real() if Arg.scales(arg) in self.parameters else values

    def operand_type(self, arg: int, value: object) -> ResultType | complex:
        """A number stands for itself, since it fits types other than the one it is stored in."""
        is_quantized = Arg.scales(arg) in self.parameters or Arg.zero_point(arg) in self.parameters
        return value if isinstance(value, int | float | complex) and not is_quantized else self.type_of(arg)
