"""ONNX Runtime's MatMulNBits, where that and `onnx` are installed."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import torch

from bench.contenders.contender import Contender, Declined

_F32_ARITHMETIC = 1  # its higher accuracy levels round the activations


@functools.cache
def _modules() -> tuple[Any, Any]:
    try:
        onnx, runtime = (importlib.import_module(name) for name in ("onnx", "onnxruntime"))
    except ImportError as error:
        raise Declined(error) from None
    # With a pool for each session, the idle ones would spin on the cores of the one that runs.
    runtime.set_global_thread_pool_sizes(torch.get_num_threads(), 1)
    return onnx, runtime


def matmul_nbits(src: torch.Tensor, blocks: torch.Tensor, scales: torch.Tensor, bits: int) -> Contender:
    """`blocks` is u8 [N, groups, bytes], with the default zero point, and `scales` f32 [N, groups]."""
    onnx, runtime = _modules()
    (m, k), (n, _, size) = src.shape, blocks.shape
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    sizes = {"K": k, "N": n, "bits": bits, "block_size": size * 8 // bits, "accuracy_level": _F32_ARITHMETIC}
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", ["a", "b", "scales"], ["y"], domain="com.microsoft", **sizes)],
        "layer",
        [helper.make_tensor_value_info("a", real, [m, k])],
        [helper.make_tensor_value_info("y", real, [m, n])],
        [
            onnx.numpy_helper.from_array(each.numpy(), name)
            for each, name in ((blocks, "b"), (scales, "scales"))
        ],
    )
    operators = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=operators, ir_version=10)
    options = runtime.SessionOptions()
    options.use_per_session_threads = False
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feed = {"a": src.numpy()}
    return Contender(lambda: session.run(None, feed)[0], thread_pool="onnxruntime")
