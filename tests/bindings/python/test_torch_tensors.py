"""PyTorch tensors that are not just values in memory, and PyTorch's ways of following a computation."""

import io
import logging
import warnings

import fuseprim as fp
import pytest
from libraries import Torch

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils import checkpoint  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", "cuda"])
def x(request):
    return torch.arange(4.0, device=Torch(request.param).device)


USES = {
    "input": lambda odd, plain: fp.eltwise("neg", odd),
    "out": lambda odd, plain: fp.eltwise("neg", plain, out=odd),
    "operand": lambda odd, plain: fp.reorder(plain, post_ops=[("add", odd)]),
    "store": lambda odd, plain: fp.reorder(plain, post_ops=[("store", odd)]),
    "scales": lambda odd, plain: fp.reorder(plain, scales=odd),
    "memory": lambda odd, plain: fp.Memory.from_array(fp.Engine(plain.device.type), odd),
}


@pytest.fixture(params=USES)
def use(request, x):
    """Has run on a plain tensor of the same layout, so that the cache knows the call."""
    USES[request.param](x.clone(), x)
    return lambda odd: USES[request.param](odd, x)


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def with_storage_of(nbytes, x):
    view = x.repeat(2)[4:]
    view.untyped_storage().resize_(nbytes)
    return view


def nested(x):
    with warnings.catch_warnings(action="ignore"):
        return torch.nested.nested_tensor([x, x[:2]])


WITHOUT_MEMORY = {
    "fake": (lambda x: FakeTensorMode().from_tensor(x), TypeError, "FakeTensor"),
    "wrapper": (
        lambda x: Wrapper._make_wrapper_subclass(Wrapper, x.shape, device=x.device),
        TypeError,
        "Wrapper",
    ),
    "meta": (lambda x: x.to("meta"), ValueError, "on meta"),
    "functional": (lambda x: torch._to_functional_tensor(x.clone()), ValueError, "no memory"),
    "functional slice": (lambda x: torch._to_functional_tensor(x.repeat(2)[4:]), ValueError, "no memory"),
    "freed": (lambda x: with_storage_of(0, x), ValueError, "needs 32 bytes, but its storage has 0"),
    "shrunk": (lambda x: with_storage_of(31, x), ValueError, "needs 32 bytes, but its storage has 31"),
    "sparse": (lambda x: x.to_sparse(), RuntimeError, "no memory"),
    "nested": (nested, RuntimeError, "no memory"),
}


@pytest.mark.parametrize(("make", "error", "message"), WITHOUT_MEMORY.values(), ids=WITHOUT_MEMORY)
def test_a_tensor_without_memory_is_refused(x, use, make, error, message):
    odd = make(x)
    with pytest.raises(error, match=message):
        use(odd)


TRANSFORMS = {
    "vmap": lambda function, x: torch.vmap(function)(x.repeat(3, 1)),
    "functionalize": lambda function, x: torch.func.functionalize(function)(x),
    "grad": lambda function, x: torch.func.grad(function)(x),
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x,)),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_transformed_tensor_is_refused(x, use, transform):
    with pytest.raises((ValueError, RuntimeError), match="no memory"):
        transform(use, x)


def test_an_empty_tensor_and_a_plain_subclass_need_nothing_more(x):
    empty = x.clone()[2:2]
    empty.untyped_storage().resize_(0)
    assert fp.reduce("sum", empty) == 0
    assert fp.reduce("sum", x.as_subclass(type("Named", (torch.Tensor,), {}))) == 6


def test_a_zero_tensor_is_zeros(x):
    zeros = torch._efficientzerotensor(4, device=x.device)
    assert fp.eltwise("exp", x * 0).tolist() == fp.eltwise("exp", zeros).tolist() == [1] * 4
    assert fp.reorder(x[2:], post_ops=[("mul", zeros[2:])]).tolist() == [0, 0]
    assert fp.reorder(x, scales=torch._efficientzerotensor(4)).tolist() == [0] * 4
    for name in ("out", "store"):
        with pytest.raises(ValueError, match="read-only"):
            USES[name](zeros, x)
    with pytest.raises(ValueError, match="ZeroTensor"):
        USES["memory"](zeros, x)


def test_lazy_negation_counts_wherever_a_tensor_is_read(x):
    for name in ("input", "operand", "scales"):
        USES[name](x.clone(), x)
        assert torch.equal(USES[name](torch._neg_view(x.clone()), x), USES[name](-x, x))
    assert fp.reorder(x, scales=torch._neg_view(torch.ones(4))).tolist() == [0, -1, -2, -3]
    for name in ("out", "store", "memory"):
        with pytest.raises(ValueError, match="resolve"):
            USES[name](torch._neg_view(x.clone()), x)
    with pytest.raises(ValueError, match="wraps"):
        fp.reorder(torch._neg_view(x.to(torch.uint8)))


def test_writing_a_lazy_clone_leaves_its_source(x):
    assert fp.fill(torch._lazy_clone(x), 9).tolist() == [9] * 4
    clone = torch._lazy_clone(x)
    fp.eltwise("neg", x, post_ops=[("store", clone)])
    assert clone.tolist() == [0, -1, -2, -3]
    assert x.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "name",
    [f"{sign}int{bits}" for sign in ("", "u") for bits in range(1, 8)]
    + ["float4_e2m1fn_x2", "bits1x8", "bits2x4", "bits4x2", "bits8", "float8_e4m3fnuz"],
)
def test_a_type_that_only_looks_like_a_byte_is_refused(x, name):
    for plain in (x.to(torch.int8), x.to(torch.uint8)):
        fp.reorder(plain)
        with pytest.raises(TypeError, match=f"unsupported dtype torch.{name}"):
            fp.reorder(plain.view(getattr(torch, name)))


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("name", ["qint8", "quint8", "qint32", "quint4x2"])
def test_a_quantized_tensor_is_refused(name):
    with pytest.raises(TypeError, match=f"unsupported dtype torch.{name}"):
        fp.reorder(torch.quantize_per_tensor(torch.ones(4), 0.5, 0, getattr(torch, name)))


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


def negative(x):
    return fp.eltwise("neg", x)


@torch.library.custom_op("fuseprim_tests::negative", mutates_args=())
def negative_operator(x: torch.Tensor) -> torch.Tensor:
    return negative(x)


TRACERS = {
    "make_fx": lambda function, x: make_fx(function)(x),
    "pre_dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "jit": lambda function, x: torch.jit.trace(function, x),
}


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_tracer_gets_an_error_or_an_operator(x, trace):
    negative(x)
    with pytest.raises(ValueError, match="custom_op"):
        trace(negative, x)
    assert torch.equal(trace(lambda given: negative_operator(given), x)(x + 1), -x - 1)


class Negative(torch.autograd.Function):
    @staticmethod
    def forward(context, given):
        return negative(given)

    @staticmethod
    def backward(context, gradient):
        return negative(gradient)

    @staticmethod
    def jvp(context, tangent):
        return negative(tangent)


def test_only_jit_trace_records_a_function_whole(x):
    traced = torch.jit.trace(lambda given: Negative.apply(given + 1) * 2, x)
    assert torch.equal(traced(x + 5), -2 * (x + 6))
    with pytest.raises(ValueError, match="custom_op"):
        make_fx(lambda given: Negative.apply(given))(x)


def test_a_function_around_the_trace_records_nothing(x):
    class Tracing(torch.autograd.Function):
        @staticmethod
        def forward(context, given):
            return torch.jit.trace(negative, given)(given)

    with pytest.raises(ValueError, match="constants"):
        Tracing.apply(x)


class Model(torch.nn.Module):
    def forward(self, given):
        return Negative.apply(given)


def test_exporters_look_inside_a_function(x):
    with pytest.raises((TypeError, ValueError), match=r"FakeTensor|custom_op"):
        torch.export.export(Model(), (x,), strict=False)
    with pytest.raises(ValueError, match="symbolic"):
        torch.onnx.export(Model(), (x,), io.BytesIO(), dynamo=False)


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_tracer_misses_no_primitive(x, trace):
    engine, y = fp.Engine(x.device.type), torch.empty_like(x)
    src, dst = (fp.Memory.from_array(engine, tensor) for tensor in (x, y))
    primitive = fp.Primitive(fp.PrimitiveDesc.reorder(engine, src.desc, dst.desc))
    views = {fp.Arg.SRC: src.view(src.desc), fp.Arg.DST: dst.view(dst.desc)}
    for step in (
        lambda given: fp.Memory.from_array(engine, given),
        lambda given: primitive.execute(fp.Stream(engine), {fp.Arg.SRC: src, fp.Arg.DST: dst}),
        lambda given: primitive.execute(fp.Stream(engine), views),
    ):
        with pytest.raises(ValueError, match="custom_op"):
            trace((lambda run: lambda given: (run(given), y.clone())[1])(step), x)


def test_a_fake_mode_gets_no_real_result(x):
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(ValueError, match="FakeTensorMode"):
        negative(x)


@pytest.mark.parametrize("mode", [Passing, lambda: FlopCounterMode(display=False)], ids=["own", "flops"])
def test_a_mode_that_watches_allows_the_call(x, mode):
    with mode():
        assert torch.equal(negative(x), -x)


def selective(policy):
    return {"context_fn": lambda: checkpoint.create_selective_checkpoint_contexts(lambda *_, **__: policy)}


CHECKPOINTS = {
    "debug": {"debug": True},
    "saving": selective(checkpoint.CheckpointPolicy.MUST_SAVE),
    "recomputing": selective(checkpoint.CheckpointPolicy.MUST_RECOMPUTE),
}


@pytest.mark.parametrize("options", CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_a_checkpoint_gives_the_gradient(x, options, monkeypatch):
    # The debug mode stops this logger's propagation for good, and pytest then chokes on its records.
    monkeypatch.setattr(logging.getLogger("LoggingTensor"), "propagate", True)

    def block(given):
        return Negative.apply(Negative.apply(given * 2).square()) * given

    fp.clear_cache()  # the first pass plans, and the second must see the same operators
    checkpoint.checkpoint(block, x.requires_grad_(), use_reentrant=False, **options).sum().backward()
    assert torch.equal(x.grad, -12 * x**2)


def test_no_saved_tensor_is_overwritten_unseen(x):
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        assert torch.equal(negative(x), -x)
        for name in ("out", "store"):
            with pytest.raises(ValueError, match="old values of out or a store"):
                USES[name](x, x)


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
def test_dynamo_runs_the_call_between_its_graphs(x):
    compiled = torch.compile(lambda given: negative(given + 1) * 2, backend="eager")
    for given in (x, x + 5):
        assert torch.equal(compiled(given), -2 * (given + 1))


@pytest.mark.parametrize("name", ["input", "out", "store", "operand", "scales"])
def test_a_tangent_is_never_dropped(x, name):
    with forward_ad.dual_level():
        USES[name](x.clone(), x)
        with torch.no_grad(), pytest.raises(ValueError, match="tangent"):
            USES[name](forward_ad.make_dual(x.clone(), x), x)


def test_a_function_may_supply_the_tangent(x):
    with forward_ad.dual_level():
        result = Negative.apply(forward_ad.make_dual(x, x + 1))
        assert torch.equal(forward_ad.unpack_dual(result).tangent, -x - 1)
