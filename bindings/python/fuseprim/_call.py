"""Plans a call that the cache has not seen.

A function hands `dispatch` a planner and its arguments. On a miss the planner gets a `Call` and those
arguments, with a `Tensor` for each array and a list for each sequence, and returns the `Problem`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias

from fuseprim import _permuted, _post_ops, _preparation, _quantization, _shapes
from fuseprim._arguments import Arguments
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Quantization, Tensor, promised_alignment
from fuseprim._libraries import data_type_of
from fuseprim._records import Quantized
from fuseprim._result_types import ResultType
from fuseprim._schedule import Buffer, Schedule
from fuseprim._shapes import Shape

# Makes the primitive descriptor. That may take long, so it can be left to another thread.
Problem: TypeAlias = Callable[[], PrimitiveDesc]


_COMPUTING = ("quantize", "symmetric", "scale_dtype", "scales_out", "zero_points_out")


class LayoutChosen(Exception):
    """Ends a call that was planned only to learn the layout of its weights."""


class Call(Arguments):
    """Adds the options that quantize inputs, and the results with all the options that apply to them."""

    def axes(self, given: object, shape: Shape) -> list[int]:
        """An axis or several, counted from the front. None is all of them."""
        if given is None:
            return list(range(len(shape)))
        axes: list[int] = []
        for axis in given if isinstance(given, list) else [given]:
            if not isinstance(axis, int):
                self.fail(f"an axis must be an int, got {type(axis).__name__}", TypeError)
            if not -len(shape) <= axis < len(shape):
                self.fail(f"axis {axis} is outside the shape {list(shape)}")
            if axis % len(shape) in axes:
                self.fail(f"axis {axis} is named twice")
            axes.append(axis % len(shape))
        return axes

    def input(self, arg: int, tensor: object, *, may_be_out: bool = False) -> MemoryDesc:
        if not isinstance(tensor, Quantized):
            return super().input(arg, tensor, may_be_out=may_be_out)
        desc = super().input(arg, tensor.data)
        given = (tensor.scales, tensor.zero_points, tensor.groups)
        _quantization.give(self, "Quantized ", arg, desc.shape, given)
        if not tensor.groups:
            self.ungrouped.add(arg)
        return desc if tensor.permutation is None else _permuted.restore(self, arg, tensor)

    def quantize(self, arg: int, prefix: str, shape: Shape, vector_axis: int = -1) -> None:
        """Takes the options `<prefix>_scale`, `<prefix>_zero_point` and `<prefix>_groups` for a tensor."""
        if vector_axis != -1:
            _quantization.refuse_ambiguous(self, f"{prefix}_scale", arg, shape, most_axes=1)
        given = [self.options.pop(f"{prefix}_{name}", None) for name in ("scale", "zero_point", "groups")]
        _quantization.give(self, f"{prefix}_", arg, shape, given, vector_axis)

    def pre_ops(self, shape: Shape, values: ResultType) -> ResultType:
        """Takes that option, for a source of this shape. Returns the type that holds the values after it."""
        chain, values = _post_ops.build(self, "pre_ops", shape, values)
        self.attr.set_pre_ops(chain)
        return values

    def filled(self) -> MemoryDesc:
        """The result of a function that only writes `out`."""
        if not self.has_out:
            self.fail("out must be an array", TypeError)
        like = self.options["out"].desc
        return self.output(like.shape, ResultType.of(like.dtype))

    def output(
        self, shape: Shape, values: ResultType, order: Sequence[int] | None = None, arg: int = Arg.DST
    ) -> MemoryDesc:
        """The main result, with all the options that apply to it. Call it after the inputs are given."""
        computed = {name: self.options.pop(name) for name in _COMPUTING if name in self.options}
        if self.has_out:
            if "order" in self.options:
                self.fail("order and out are both given")
            result = self._given_output(self.options.pop("out"))
            self._take_attributes(arg, result.desc.shape, values)
        else:
            if "order" in self.options:
                order = self._given_order(self.options.pop("order"), shape)
            dtype = self._take_attributes(arg, shape, values)
            result = self.schedule.allocate(_shapes.dense(shape, self._dtype or dtype, order))
        self.buffers[arg] = result
        self.schedule.results.append(result.slot)
        if computed:
            self._compute_quantization(arg, result.desc, computed)
        # Alignment is part of the cache key, so the promise holds for every call that finds this plan.
        if all(buffer.aligned for buffer in self.buffers.values()):
            self.attr.set_pointer_alignment(promised_alignment)
        return result.desc

    def side_output(
        self, arg: int, shape: Shape, dtype: str, order: Sequence[int] | None = None
    ) -> MemoryDesc:
        """A further result, which is always new. Results are returned in the order that they are declared."""
        self.buffers[arg] = self.schedule.allocate(_shapes.dense(shape, dtype, order))
        self.schedule.results.append(self.buffers[arg].slot)
        return self.buffers[arg].desc

    def gradient_type(self, dtype: str) -> str:
        """For a further gradient of an array of this type. Call it after the output is declared."""
        # A scale that brings the main result into the range of f16 does not apply to the others.
        return "f32" if dtype == "f16" and self.scales_result else ResultType.of(dtype).real().name()

    def bias_gradient_type(self, diff_weights: MemoryDesc, values: ResultType) -> str:
        """It takes no scales, so a type that was chosen for the scaled result may not hold it."""
        types = {diff_weights.dtype, values.name()}
        return self.gradient_type(values.name()) if len(types) == 1 else "f64" if "f64" in types else "f32"

    def _compute_quantization(self, arg: int, dst: MemoryDesc, options: dict[str, Any]) -> None:
        """Its scales and zero points are the next results."""
        if "quantize" not in options:
            self.fail(f"{next(iter(options))} is given without quantize")
        if not (self._dtype or self.has_out):
            self.fail("quantize needs dtype or out, for the type to quantize to")
        if Arg.scales(arg) in self.parameters or Arg.zero_point(arg) in self.parameters:
            self.fail("quantize computes the result's scales, so it takes no dst_scale or dst_zero_point")
        is_symmetric = options.get("symmetric", "zero_points_out" not in options)
        if is_symmetric and "zero_points_out" in options:
            self.fail("zero_points_out is given, but symmetric is true")
        groups = _quantization.groups_of(self, "groups", options["quantize"], dst.shape)
        blocks = _quantization.blocks_of(dst.shape, groups)

        def result(name: str, parameter: int, dtype: str) -> MemoryDesc:
            if name in options:
                buffer = self.write(name, options[name])
            else:
                buffer = self.schedule.allocate(_shapes.dense(blocks, dtype))
            if buffer.desc.shape != blocks:
                self.fail(f"{name} must have the shape {list(blocks)}, got {list(buffer.desc.shape)}")
            self.parameters[parameter] = buffer
            self.schedule.results.append(buffer.slot)
            return buffer.desc

        scale_type = data_type_of(options.get("scale_dtype", "f32"))
        scales = result("scales_out", Arg.scales(arg), scale_type)
        if "scale_dtype" in options and scales.dtype != scale_type:
            self.fail(f"scale_dtype is {scale_type}, but scales_out is {scales.dtype}")
        zero_points = None if is_symmetric else result("zero_points_out", Arg.zero_point(arg), dst.dtype)
        self.attr.set_computed_quantization(Quantization(scales, zero_points, groups))

    def _given_order(self, given: object, shape: Shape) -> list[int] | None:
        if given == "K":
            return _shapes.leading_order(shape, [tensor.desc for tensor in self._tensors])
        if not (isinstance(given, list) and len(given) == len(shape)):
            self.fail(f'order must be "K" or list every axis of the result {list(shape)}, got {given!r}')
        return self.axes(given, shape)

    def _given_output(self, out: Tensor) -> Buffer:
        buffer = self.write("out", out)
        if self._dtype not in (None, out.desc.dtype):
            self.fail(f"dtype is {self._dtype}, but out is {out.desc.dtype}")
        return buffer

    def _take_attributes(self, arg: int, shape: Shape, values: ResultType) -> str:
        """Returns the type that holds the values after them."""
        options, attr = self.options, self.attr
        self.scales_result |= "scales" in options or "dst_scale" in options
        if "scales" in options:
            values = values.real()
        _quantization.output_scales(self, options.pop("scales", None), options.pop("scale_mask", None), shape)
        chain, values = _post_ops.build(self, "post_ops", shape, values)
        attr.set_post_ops(chain)
        dtype = values.name(has_zero_point="dst_zero_point" in options or "dst_scale" in options)
        self.quantize(arg, "dst", shape)
        attr.set_math_mode(str(options.pop("math", "strict")))
        attr.set_nan_mode(str(options.pop("nan", "propagate")))
        attr.set_tuning_mode(str(options.pop("tuning", "heuristic")))
        if options:
            self.fail(f"unexpected keyword argument {next(iter(options))!r}", TypeError)
        return dtype


def make_schedule(
    planner: Callable[..., Problem],
    tensors: list[Tensor],
    arguments: list[Any],
    options: dict[str, Any],
    is_preparing: bool,
) -> tuple[Schedule, Future[Schedule] | None]:
    """With a future, the schedule can only allocate its results so far."""
    # Other work on the device would disturb a measurement.
    may_wait = is_preparing and options.get("tuning") != "measure"
    call = Call(planner.__name__.removeprefix("_plan_"), tensors, options)
    problem = planner(call, *arguments)
    if call.wanted_layouts:
        raise LayoutChosen(*map(problem().desc_of, call.wanted_layouts))
    schedule, buffers = call.schedule, call.buffers | call.parameters

    def complete() -> Schedule:
        schedule.add(problem(), buffers)
        schedule.close()
        return schedule

    if may_wait and schedule.device.compiles:
        return schedule, _preparation.workers().submit(complete)
    return complete(), None
