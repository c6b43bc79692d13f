"""Runs a model eagerly and compiled, and reads the reports."""

import copy
import math

import fuseprim_torch
import torch
from torch.utils._pytree import tree_leaves

HEAVY = ("conv", "mm", "norm", "attention", "softmax", "pool")


def compiled(model, **settings):
    return torch.compile(model, backend="fuseprim", fullgraph=True, **settings)


executed = []  # the plan of each call of the library, which the fixture `fresh_state` records


def library_calls():
    return len(executed)


def taken(phase=None):
    """Each call as "function: operator operator ...", without namespaces."""
    return [
        f"{call.function}: {' '.join(name.rpartition('.')[2] for name in call.operators)}"
        for report in fuseprim_torch.reports()
        if phase in (None, report.phase)
        for call in report.taken
    ]


def operators(phase=None):
    return [name for step in taken(phase) for name in step.split()[1:]]


def left():
    return {each.operator: each.reason for report in fuseprim_torch.reports() for each in report.left}


def fallbacks():
    reasons = (each.reason for report in fuseprim_torch.reports() for each in report.left)
    return [reason for reason in reasons if reason.startswith(("the whole graph", "the library refused"))]


def heavy_operators_left():
    return [name for name in left() if any(word in name for word in HEAVY)]


def assert_same(actual, expected, tolerance=2e-5):
    """Errors count against each tensor's largest value, since its sums cancel."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        scale = float(wanted.detach().double().nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
        torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_same_strides(actual, expected):
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        moving = [axis for axis, size in enumerate(wanted.shape) if size > 1]
        assert [got.stride(axis) for axis in moving] == [wanted.stride(axis) for axis in moving]


@torch.no_grad()
def check_inference(model, *inputs, tolerance=2e-5, **settings):
    """Returns the compiled model."""
    fuseprim_torch.clear_reports()
    fast, expected, before = compiled(model, **settings), model(*inputs), library_calls()
    actual = fast(*inputs)
    assert library_calls() > before or not taken()
    assert_same(actual, expected, tolerance)
    assert_same_strides(actual, expected)
    return fast


def check_gradients(model, *inputs, tolerance=2e-5, **settings):
    """Compares the results, the gradients of inputs and parameters, and the buffers."""
    outcomes = []
    for prepare in (lambda each: each, lambda each: compiled(each, **settings)):
        own = copy.deepcopy(model)
        given = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        parameters, buffers = (
            (own.parameters(), own.buffers()) if isinstance(own, torch.nn.Module) else ((), ())
        )
        torch.manual_seed(1)
        result = prepare(own)(*given)
        leaves = [x for x in (*given, *parameters) if x.requires_grad]
        gradients = torch.autograd.grad(result, leaves, torch.randn(result.shape).to(result))
        outcomes.append((result, gradients, list(buffers)))
    assert_same(outcomes[1], outcomes[0], tolerance)
    assert_same_strides(outcomes[1][0], outcomes[0][0])


def check_training(model, loss_of, batches, learning_rate, tolerance):
    """A step of SGD for each batch follows eager's loss. Returns the compiled run's model."""
    curves = []
    for prepare in (lambda each: each, compiled):
        own = copy.deepcopy(model)
        run, optimizer = prepare(own), torch.optim.SGD(own.parameters(), learning_rate, momentum=0.9)
        curves.append([])
        for batch in batches:
            optimizer.zero_grad()
            loss = loss_of(run, batch)
            loss.backward()
            optimizer.step()
            curves[-1].append(loss.item())
    assert curves[0][-1] < 0.9 * curves[0][0], "the steps are too small to tell anything"
    torch.testing.assert_close(curves[1], curves[0], rtol=tolerance, atol=0)
    return own


def largest_copy(function, *inputs):
    """The size of the largest tensor that a PyTorch operator copies or fills during the call."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        function(*inputs)
    writers = ("aten::copy_", "aten::clone", "aten::fill_")
    return max(
        (math.prod(each.input_shapes[0]) for each in profile.events() if each.name in writers), default=0
    )


def largest_allocation(function, *inputs):
    """The most bytes that one operator allocates during the call."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        function(*inputs)
    return max(max(each.cpu_memory_usage, each.device_memory_usage) for each in profile.events())
