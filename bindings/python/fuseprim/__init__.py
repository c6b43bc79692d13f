"""Fused primitives for NumPy, PyTorch and CuPy arrays, on the CPU and on CUDA."""

from fuseprim import _core, formats
from fuseprim._cache import CacheInfo, cache_info, clear_cache, set_cache_capacity
from fuseprim._core import (
    Arg,
    AttentionParams,
    Attr,
    ConvolutionParams,
    CrossEntropyParams,
    Engine,
    FftParams,
    GatherParams,
    Graph,
    GraphPlan,
    GraphSize,
    Memory,
    MemoryDesc,
    NormalizationParams,
    PadParams,
    PoolingParams,
    PostOps,
    Primitive,
    PrimitiveDesc,
    Quantization,
    ResamplingParams,
    ScanParams,
    Stream,
    TopKParams,
    clear_disk_cache,
    disk_cache_report,
)
from fuseprim._fuse import fuse
from fuseprim._nibbles import Nibbles
from fuseprim._packing import pack_weights
from fuseprim._preparation import preparing
from fuseprim._primitives.attention import (
    attention,
    attention_backward,
    mask_summary,
    packed_attention,
    packed_attention_backward,
)
from fuseprim._primitives.binary import binary
from fuseprim._primitives.concat import concat
from fuseprim._primitives.convolution import conv, conv_backward_data, conv_backward_weights, conv_transpose
from fuseprim._primitives.cross_entropy import cross_entropy, cross_entropy_backward
from fuseprim._primitives.eltwise import eltwise, eltwise_backward
from fuseprim._primitives.fft import fft, ifft, irfft, rfft
from fuseprim._primitives.fill import fill, iota, normal, uniform
from fuseprim._primitives.gate import gate_backward, gated_matmul, gated_matmul_backward
from fuseprim._primitives.grouped_matmul import (
    grouped_matmul,
    grouped_matmul_backward_data,
    grouped_matmul_backward_weights,
)
from fuseprim._primitives.indexed import (
    gather,
    gather_along,
    gather_along_backward,
    gather_backward,
    scatter,
    scatter_along,
)
from fuseprim._primitives.matmul import matmul
from fuseprim._primitives.normalization import (
    batch_norm,
    batch_norm_backward,
    group_norm,
    group_norm_backward,
    layer_norm,
    layer_norm_backward,
    rms_norm,
    rms_norm_backward,
)
from fuseprim._primitives.pad import pad
from fuseprim._primitives.pooling import adaptive_pool, pool, pool_backward
from fuseprim._primitives.reduce import reduce
from fuseprim._primitives.reorder import quantize, reorder
from fuseprim._primitives.resampling import resample, resample_backward
from fuseprim._primitives.rotary import rotary, rotary_backward
from fuseprim._primitives.scan import scan, scan_backward
from fuseprim._primitives.select import select
from fuseprim._primitives.softmax import log_softmax, softmax, softmax_backward
from fuseprim._primitives.top_k import top_k
from fuseprim._records import PackedWeights, Quantized
from fuseprim._streams import synchronize

__version__ = _core.version

__all__ = [
    "Arg",
    "AttentionParams",
    "Attr",
    "CacheInfo",
    "ConvolutionParams",
    "CrossEntropyParams",
    "Engine",
    "FftParams",
    "GatherParams",
    "Graph",
    "GraphPlan",
    "GraphSize",
    "Memory",
    "MemoryDesc",
    "Nibbles",
    "NormalizationParams",
    "PackedWeights",
    "PadParams",
    "PoolingParams",
    "PostOps",
    "Primitive",
    "PrimitiveDesc",
    "Quantization",
    "Quantized",
    "ResamplingParams",
    "ScanParams",
    "Stream",
    "TopKParams",
    "adaptive_pool",
    "attention",
    "attention_backward",
    "batch_norm",
    "batch_norm_backward",
    "binary",
    "cache_info",
    "clear_cache",
    "clear_disk_cache",
    "concat",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "cross_entropy",
    "cross_entropy_backward",
    "disk_cache_report",
    "eltwise",
    "eltwise_backward",
    "fft",
    "fill",
    "formats",
    "fuse",
    "gate_backward",
    "gated_matmul",
    "gated_matmul_backward",
    "gather",
    "gather_along",
    "gather_along_backward",
    "gather_backward",
    "group_norm",
    "group_norm_backward",
    "grouped_matmul",
    "grouped_matmul_backward_data",
    "grouped_matmul_backward_weights",
    "ifft",
    "iota",
    "irfft",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "mask_summary",
    "matmul",
    "normal",
    "pack_weights",
    "packed_attention",
    "packed_attention_backward",
    "pad",
    "pool",
    "pool_backward",
    "preparing",
    "quantize",
    "reduce",
    "reorder",
    "resample",
    "resample_backward",
    "rfft",
    "rms_norm",
    "rms_norm_backward",
    "rotary",
    "rotary_backward",
    "scan",
    "scan_backward",
    "scatter",
    "scatter_along",
    "select",
    "set_cache_capacity",
    "softmax",
    "softmax_backward",
    "synchronize",
    "top_k",
    "uniform",
]
