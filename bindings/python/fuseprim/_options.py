"""The types of the functions' arguments, and their keyword-only options. None always means the default."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar


class Array(Protocol):
    """A NumPy, PyTorch or CuPy array, or what stands for one."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)
Scales: TypeAlias = float | Sequence[Any] | Array | None
ZeroPoint: TypeAlias = Scales
Groups: TypeAlias = int | Sequence[int] | None
PostOp: TypeAlias = str | tuple[Any, ...]


class OptionsWithoutOut(TypedDict, total=False):
    dtype: Any
    scales: Scales
    scale_mask: int | None
    post_ops: Sequence[PostOp] | None
    dst_scale: Scales
    dst_zero_point: ZeroPoint
    dst_groups: Groups
    math: Literal["strict", "tf32"] | None
    nan: Literal["propagate", "any"] | None
    tuning: Literal["heuristic", "specialize", "measure"] | None
    stream: Any


class Options(OptionsWithoutOut, total=False):
    out: Array | None
    order: Sequence[int] | Literal["K"] | None
    quantize: Groups
    symmetric: bool | None
    scale_dtype: Any
    scales_out: Array | None
    zero_points_out: Array | None


class SrcOptions(Options, total=False):
    src_scale: Scales
    src_zero_point: ZeroPoint
    src_groups: Groups


class BinaryOptions(SrcOptions, total=False):
    src1_scale: Scales
    src1_zero_point: ZeroPoint
    src1_groups: Groups


class WeightsOptions(SrcOptions, total=False):
    weights_scale: Scales
    weights_zero_point: ZeroPoint
    weights_groups: Groups


class GateOptions(SrcOptions, total=False):
    gate_scale: Scales
    gate_zero_point: ZeroPoint
    gate_groups: Groups
    up_scale: Scales
    up_zero_point: ZeroPoint
    up_groups: Groups


class PreOpsOptions(Options, total=False):
    pre_ops: Sequence[PostOp] | None


class SharedAttentionOptions(Options, total=False):
    window: tuple[int | None, int | None] | None
    softcap: float | None
    slopes: Array | None
    sinks: Array | None
    dropout: tuple[float, int | Array] | tuple[float, int | Array, int | Array] | None
    mask_summary: Array | None


class AttentionOptions(SharedAttentionOptions, total=False):
    page_table: Array | None
    key_scale: Scales
    value_scale: Scales


class AttentionBackwardOptions(SharedAttentionOptions, total=False):
    extra_gradients: Sequence[Literal["mask", "slopes", "sinks"]] | None
