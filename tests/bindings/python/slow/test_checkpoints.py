"""Each format's own package quantizes a layer of a pretrained model, and is the oracle for its values."""

import importlib.util
import sys
import types

import auto_gptq_linear
import auto_gptq_quantizer
import fuseprim as fp
import gguf
import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme, preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

N, K = 128, 1536
ROUNDING = 2.0**-24


@pytest.fixture(scope="module")
def weights():
    """[N, K]: the first outputs of a feed-forward layer."""
    path = huggingface_hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    with safetensors.safe_open(path, "pt") as model:
        return model.get_tensor("encoder.layer.0.output.dense.weight")[:N].clone()


def check(lib, w, oracle, weights, roundings=0):
    """The oracle's values are [K, N]. Ours equal them."""
    oracle = np.asarray(oracle, np.float64)
    original = weights.numpy().T[: len(oracle)]
    # So the checkpoint was made well: values out of place would be off by more than their size.
    assert np.linalg.norm(oracle - original) < 0.6 * np.linalg.norm(original)
    largest = abs(oracle).max(0)
    assert (abs(lib.get(fp.reorder(w)) - oracle) <= roundings * ROUNDING * largest).all()
    x = np.random.default_rng(0).standard_normal((5, len(oracle)), np.float32)
    # The bound of a sum, over magnitudes that count zero points.
    bound = (len(oracle) + 8) * ROUNDING * abs(x).sum(1, keepdims=True) * 4 * largest
    assert (abs(lib.get(fp.matmul(lib.put(x), w)) - x @ oracle) <= bound).all()


def put(lib, tensor):
    return lib.put(
        tensor.contiguous().view(-1).view(torch.uint8).numpy().view(_dtype(tensor)).reshape(tensor.shape)
    )


def _dtype(tensor):
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def linear(weights):
    layer = torch.nn.Linear(K, N, bias=False).requires_grad_(False)
    layer.weight.copy_(weights)
    return layer


def gptq_parameters(weights, g_idx, bits):
    """Scales and zero points [N, groups], and the weights on their grid."""
    quantizer = auto_gptq_quantizer.Quantizer()
    quantizer.configure(bits, perchannel=True, sym=False)
    rounded, scales, zeros = torch.empty_like(weights), [], []
    for group in range(int(g_idx.max()) + 1):
        quantizer.find_params(weights[:, g_idx == group], weight=True)
        # AutoGPTQ's packer spills a zero point of 0, less 1, over the rest of its word.
        quantizer.zero.clamp_(min=1)
        rounded[:, g_idx == group] = quantizer.quantize(weights[:, g_idx == group])
        scales.append(quantizer.scale)
        zeros.append(quantizer.zero)
    return rounded, torch.cat(scales, 1), torch.cat(zeros, 1)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("by_magnitude", [False, True])
def test_gptq(lib, weights, bits, by_magnitude):
    importlib.import_module("transformers.pytorch_utils")  # the packer takes it for imported
    places = weights.norm(dim=0).argsort().argsort() if by_magnitude else torch.arange(K)
    g_idx = (places // 128).int()
    rounded, scales, zeros = gptq_parameters(weights, g_idx, bits)
    layer = auto_gptq_linear.QuantLinear(bits, 128, K, N, bias=False, weight_dtype=torch.float32)
    layer.pack(linear(rounded), scales, zeros, g_idx)
    arrays = (put(lib, each) for each in (layer.qweight, layer.qzeros, layer.scales, layer.g_idx))
    check(lib, fp.formats.from_gptq(*arrays, bits=bits), layer(torch.eye(K)), weights)


@pytest.fixture
def awq_gemm(monkeypatch):
    """The module of its packer, without the package's models, which need an old Transformers."""
    package = importlib.util.module_from_spec(importlib.util.find_spec("awq"))
    monkeypatch.setitem(sys.modules, "awq", package)
    monkeypatch.setitem(sys.modules, "awq.utils.utils", types.SimpleNamespace(get_best_device=lambda: "cpu"))
    return importlib.import_module("awq.modules.linear.gemm")


def test_awq(lib, weights, awq_gemm):
    rounded, scales, zeros = gptq_parameters(weights, torch.arange(K) // 64, 4)
    layer = awq_gemm.WQLinear_GEMM.from_linear(linear(rounded), 4, 64, scales=scales.T, zeros=zeros.T)
    w = fp.formats.from_awq(*(put(lib, each) for each in (layer.qweight, layer.qzeros, layer.scales)))
    check(
        lib,
        w,
        awq_gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, 64),
        weights,
    )


def compressed(weights, name, scheme):
    """The checkpoint's arrays, and the values that the package reads from them."""
    rule = scheme.weights
    blocks = weights.reshape(N, -1, rule.group_size or K)
    state = {"weight": weights}
    if name.startswith("nvfp4"):
        state["weight_global_scale"] = generate_gparam(weights.min(), weights.max())
    state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
        blocks.amin(-1), blocks.amax(-1), rule, state.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(name)
    stored = compressor.compress(state, scheme)
    return stored, compressor.decompress(stored, scheme)["weight"].T


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("grouping", [{"strategy": "group", "group_size": 128}, {"strategy": "channel"}])
def test_compressed_tensors(lib, weights, bits, symmetric, grouping):
    rule = QuantizationArgs(num_bits=bits, symmetric=symmetric, **grouping)
    stored, oracle = compressed(
        weights, "pack-quantized", QuantizationScheme(targets=["Linear"], weights=rule)
    )
    w = fp.formats.from_compressed_tensors(
        **{name: put(lib, each) for name, each in stored.items()}, bits=bits
    )
    check(lib, w, oracle, weights)


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4"])
def test_compressed_tensors_of_floats(lib, weights, name):
    if lib.missing_types:
        pytest.skip("not every CuPy has these types of scales")
    scheme = preset_name_to_scheme(f"{name}A16".upper(), ["Linear"])
    stored, oracle = compressed(weights, f"{name}-pack-quantized", scheme)
    w = fp.formats.from_compressed_tensors(**{name: put(lib, each) for name, each in stored.items()})
    # The package gives only bf16.
    lib.check(fp.reorder(w, dtype="bf16"), lib.get(put(lib, oracle)))
    check(lib, w, oracle.float(), weights, roundings=2**16)


def onnx_model(node, k, initializers):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    inputs, outputs = (
        [helper.make_tensor_value_info(name, real, [k, size])] for name, size in (("a", k), ("y", N))
    )
    graph = helper.make_graph([node], "layer", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")]
)
@pytest.mark.parametrize("k", [K, 1377])
def test_matmul_nbits(lib, weights, bits, zero_points, k):
    dense = onnx.numpy_helper.from_array(weights.numpy().T[:k].copy(), "b")
    model = onnx_model(onnx.helper.make_node("MatMul", ["a", "b"], ["y"], "layer"), k, [dense])
    quantizer = MatMulNBitsQuantizer(model, bits=bits, block_size=32, is_symmetric=not zero_points)
    quantizer.process()
    model = quantizer.model.model
    [node], stored = model.graph.node, {each.name: each for each in model.graph.initializer}
    arrays = [onnx.numpy_helper.to_array(stored[name]) for name in node.input[1:]]
    if zero_points == "float":
        both = np.stack([arrays[2] & 15, arrays[2] >> 4], -1).reshape(N, -1)
        arrays[2] = both[:, : arrays[0].shape[1]] + np.float32(0.25)
        stored[node.input[3]].CopyFrom(onnx.numpy_helper.from_array(arrays[2], node.input[3]))
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    [oracle] = session.run(None, {"a": np.eye(k, dtype=np.float32)})
    w = fp.formats.from_matmul_nbits(*map(lib.put, arrays), k=k, bits=bits)
    # With float zero points, the package rounds both `q * scale` and `zero_point * scale`.
    check(lib, w, oracle, weights, roundings=4 * (zero_points == "float"))


def k_quantized(weights, name):
    """The package only reads these two, so this rounds to the nearest."""
    blocks = weights.numpy().reshape(-1, 256)
    count = len(blocks)

    def halves(q, run):
        low, high = np.moveaxis(q.reshape(count, -1, 2, run) & 15, 2, 0)
        return (low | high << 4).reshape(count, -1)

    def multiples(values, most):
        unit = np.float16(values.max(1, keepdims=True) / most)
        return unit, np.ceil(values / unit).clip(0, most).astype(np.uint8)

    if name == "Q6_K":
        d, steps = multiples(abs(blocks).reshape(count, 16, 16).max(-1) / 31, 127)
        q = (np.rint(blocks / (np.float32(d) * steps.repeat(16, 1))).clip(-32, 31) + 32).astype(np.uint8)
        high = ((q >> 4).reshape(count, 2, 4, 32) << np.uint8([[0], [2], [4], [6]])).sum(2, np.uint8)
        fields = [halves(q, 64), high.reshape(count, 64), steps, d]
    else:
        parts = blocks.reshape(count, 8, 32)
        d_min, lows = multiples(np.maximum(-parts.min(-1), 0), 63)
        raised = parts + (np.float32(d_min) * lows)[..., None]
        d, steps = multiples(raised.max(-1) / 15, 63)
        q = np.rint(raised / (np.float32(d) * steps)[..., None]).clip(0, 15).astype(np.uint8)
        first = [each[:, :4] | each[:, 4:] >> 4 << 6 for each in (steps, lows)]
        fields = [d, d_min, *first, steps[:, 4:] & 15 | lows[:, 4:] << 4, halves(q, 32)]
    return np.hstack([each.view(np.uint8) for each in fields]).reshape(N, -1)


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q8_0", "Q4_K", "Q6_K", "MXFP4"])
def test_gguf(lib, weights, name, tmp_path):
    if name == "MXFP4" and lib.missing_types:
        pytest.skip("not every CuPy has e8m0")
    kind = gguf.GGMLQuantizationType[name]
    raw = k_quantized(weights, name) if name.endswith("K") else gguf.quantize(weights.numpy(), kind)
    has_minima = name in ("Q4_1", "Q4_K")
    if has_minima:
        raw[0, :2] = 0  # the first block's step, but not its minimum
    writer = gguf.GGUFWriter(tmp_path / "layer.gguf", "bert")
    writer.add_tensor("layer", raw, raw_dtype=kind)
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()
    [tensor] = gguf.GGUFReader(tmp_path / "layer.gguf").tensors
    data = tensor.data if lib.array_type is np.ndarray else lib.put(tensor.data)
    w = fp.formats.from_gguf(data, tensor.tensor_type, tensor.shape[::-1])
    # A minimum becomes a zero point, which is rounded to f32, as is the difference from it.
    check(lib, w, gguf.dequantize(raw, kind).T, weights, roundings=4 * has_minima)
