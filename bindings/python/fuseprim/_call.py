"""Plans a call that the cache has not seen.

A function hands `dispatch` a planner and its arguments. On a miss the planner gets a `Call` and those
arguments, with a `Tensor` for each array and a list for each sequence, and returns the `Problem`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias

from fuseprim import _post_ops, _preparation, _quantization, _shapes
from fuseprim._arguments import Arguments
from fuseprim._core import Arg, MemoryDesc, PrimitiveDesc, Tensor, promised_alignment
from fuseprim._result_types import ResultType
from fuseprim._schedule import Buffer, Schedule
from fuseprim._shapes import Shape

# Makes the primitive descriptor. That may take long, so it can be left to another thread.
Problem: TypeAlias = Callable[[], PrimitiveDesc]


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

    def quantize(self, arg: int, prefix: str, shape: Shape, vector_axis: int = -1) -> None:
        """Takes the options `<prefix>_scale` and `<prefix>_zero_point` for an input."""
        scale, zero_point = f"{prefix}_scale", f"{prefix}_zero_point"
        _quantization.input_scales(self, scale, self.options.pop(scale, None), arg, shape, vector_axis)
        _quantization.zero_point(self, zero_point, self.options.pop(zero_point, None), arg)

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
        if "scales" in options:
            values, self.scales_result = values.real(), True
        _quantization.output_scales(self, options.pop("scales", None), options.pop("scale_mask", None), shape)
        chain, values = _post_ops.build(self, "post_ops", shape, values)
        attr.set_post_ops(chain)
        dtype = values.name(has_zero_point="dst_zero_point" in options)
        _quantization.zero_point(self, "dst_zero_point", options.pop("dst_zero_point", None), arg)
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
    if call.asks_for_layout:
        raise LayoutChosen(problem().desc_of(Arg.WEIGHTS))
    schedule, buffers = call.schedule, call.buffers | call.parameters

    def complete() -> Schedule:
        schedule.add(problem(), buffers)
        schedule.close()
        return schedule

    if may_wait and schedule.device.compiles:
        return schedule, _preparation.workers().submit(complete)
    return complete(), None
