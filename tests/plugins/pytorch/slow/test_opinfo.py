"""Samples from PyTorch's OpInfo database, for each operator that the backend claims, with their gradients.

FUSEPRIM_OPINFO_SAMPLES sets how many samples each entry gets, and FUSEPRIM_OPINFO_DTYPE their type.
"""

import os
import re

import fuseprim_torch
import pytest
import torch
from comparison import compiled, library_calls
from fuseprim_torch._rules import RULES
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES = int(os.environ.get("FUSEPRIM_OPINFO_SAMPLES", "5"))
DTYPE = getattr(torch, os.environ.get("FUSEPRIM_OPINFO_DTYPE", "float32"))
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5}[DTYPE]

# For each entry of the database, the operators that fuseprim must run.
SAME_NAME = """abs add addmm addmv amax amin atan baddbmm bmm ceil clamp clamp_max clamp_min clone cos dot erf
    exp expm1 floor log log1p masked_fill maximum mean minimum mm mul mv neg pow reciprocal round rsqrt rsub
    sin sqrt sub sum tan where
    addcdiv addcmul all any arange argmax argmin cat constant_pad_nd cumprod cumsum eq fill flip floor_divide
    full_like gather ge gt histc index_add index_copy index_fill index_put index_select isinf isnan le log10
    log2 logical_and logical_not logical_or logical_xor logsumexp lt ne new_full new_ones new_zeros ones_like
    prod remainder repeat roll scatter scatter_add select_scatter sgn sign slice_scatter sort stack std topk
    tril triu trunc var var_mean zeros_like"""
INTEGERS = [f"bitwise_{name}" for name in ("and", "or", "xor", "not", "left_shift", "right_shift")]
CLAIMS = {name: name for name in SAME_NAME.split() + INTEGERS} | {
    "div.no_rounding_mode": "div",
    "div.floor_rounding": "div",
    "div.trunc_rounding": "div",
    "__getitem__": "index",
    "linalg.vector_norm": "linalg_vector_norm",
    "max.reduction_with_dim": "max",
    "min.reduction_with_dim": "min",
    "max.reduction_no_dim": "max",
    "half": "_to_copy",
    "tanh": "tanh tanh_backward",
    "sigmoid": "sigmoid sigmoid_backward",
    "softmax": "_softmax _softmax_backward_data",
    "log_softmax": "_log_softmax _log_softmax_backward_data",
}
FUNCTIONAL = {
    "embedding": "embedding embedding_dense_backward",
    "cross_entropy": "cross_entropy cross_entropy_backward",
    "nll_loss": "nll_loss_forward nll_loss_backward",
    "binary_cross_entropy_with_logits": "binary_cross_entropy_with_logits",
    "pad.reflect": "",
    "pad.replicate": "",
    "interpolate.bilinear": "resample",
    "interpolate.nearest": "",
    "relu": "relu threshold_backward",
    "linear": "addmm",
    "scaled_dot_product_attention": "attention attention_backward",
}
for name in ("elu", "gelu", "leaky_relu", "mish", "mse_loss", "silu", "softplus"):
    FUNCTIONAL[name] = f"{name} {name}_backward"
for name in ("hardsigmoid", "hardswish", "hardtanh"):
    FUNCTIONAL[name] = f"{name} {name}_backward"
for name in ("layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm"):
    FUNCTIONAL[name] = "normalization normalization_backward"
for rank in (1, 2, 3):
    FUNCTIONAL[f"conv{rank}d"] = FUNCTIONAL[f"conv_transpose{rank}d"] = "convolution convolution_backward"
    for name, traced in (
        ("max_pool", "max_pool{}d_with_indices"),
        ("avg_pool", "avg_pool{}d"),
        ("adaptive_max_pool", "adaptive_max_pool{}d"),
        ("adaptive_avg_pool", "_adaptive_avg_pool{}d"),
    ):
        FUNCTIONAL[f"{name}{rank}d"] = "{0} {0}_backward".format(traced.format(max(rank, 2)))
CLAIMS |= {f"nn.functional.{name}": operators for name, operators in FUNCTIONAL.items()}
# The tests of whole models and of writes meet these, or the entries above under another name.
ELSEWHERE = (
    r"_.*|.*empty.*|.*_pad\dd|.*dropout.*|.*_copy|as_strided_scatter|convert_.*|"
    r"copy|full|ones|zeros?|rotary|scalar_tensor|select_backward|slice_backward"
)
ENTRIES = {op.full_name: op for op in op_db}


def short(operator):
    return str(operator).rpartition(".")[2]


def test_every_claim_is_tested():
    claimed = {short(each.overloadpacket) for each in RULES if hasattr(each, "overloadpacket")}
    untested = claimed - {name for operators in CLAIMS.values() for name in operators.split()}
    assert all(re.fullmatch(ELSEWHERE, name) for name in untested), sorted(untested)


def chosen_samples(op, device):
    dtype = torch.int32 if op.name in INTEGERS else DTYPE
    samples = op.sample_inputs(device, dtype, requires_grad=op.supports_autograd and dtype.is_floating_point)
    # Dropout is random, and its masks are not eager's.
    samples = [each for each in samples if not each.kwargs.get("dropout_p")]
    order = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))
    return [arguments_of(op, samples[at]) for at in order[:SAMPLES]]


def arguments_of(op, sample):
    arguments = [sample.input, *sample.args], sample.kwargs
    # The gradient of one normalized value is 0, plus its terms' rounding divided by the root of epsilon.
    if op.name.endswith("layer_norm") and sample.input.numel() == 1:
        return tree_map_only(torch.Tensor, torch.Tensor.double, arguments)
    return arguments


def outcomes(function, samples):
    """For each sample: the results, the gradients, and the inputs, which batch norm updates."""
    samples = tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), samples
    )
    results = function(samples)
    inputs = [[x for x in tree_leaves(sample) if isinstance(x, torch.Tensor)] for sample in samples]
    roots = [y for y in tree_leaves(results) if y.requires_grad]
    torch.manual_seed(0)
    torch.autograd.backward(roots, [torch.randn(y.shape).to(y) for y in roots])
    return [
        [*tree_leaves(result), *given, *(x.grad for x in given if x.grad is not None)]
        for result, given in zip(results, inputs, strict=True)
    ]


@pytest.mark.parametrize("name", CLAIMS)
def test_samples(name, device):
    op = ENTRIES[name]
    samples = chosen_samples(op, device)
    # Some entries wrap their operator to seed it, which Dynamo cannot trace.
    is_wrapped = name.startswith("nn.") and not name.endswith("embedding")
    function = getattr(torch.nn.functional, short(op.name)) if is_wrapped else op.op

    def apply(samples):
        return [function(*args, **kwargs) for args, kwargs in samples]

    before = library_calls()
    actual = outcomes(compiled(apply, dynamic=False), samples)
    calls = [call for report in fuseprim_torch.reports() for call in report.taken]
    assert library_calls() > before
    # A write to a copy runs in place.
    operators = {short(each).rstrip("_") for call in calls for each in call.operators}
    assert operators >= set(CLAIMS[name].split())

    for sample, got, wanted in zip(samples, actual, outcomes(apply, samples), strict=True):
        for one, other in zip(got, wanted, strict=True):
            scale = max([1, *other.detach().double().nan_to_num(0, 0, 0).abs().flatten().tolist()])
            limit = TOLERANCE * scale if other.is_floating_point() else 0
            torch.testing.assert_close(
                one, other, rtol=0, atol=limit, equal_nan=True, msg=lambda text, at=sample: f"{text}\n{at}"
            )
