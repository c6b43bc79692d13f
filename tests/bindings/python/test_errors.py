"""A bad call raises a fitting exception that says what is wrong, and writes nothing."""

import re

import fuseprim as fp
import numpy as np
import pytest
from libraries import f32

X = np.ones((8, 32), np.float32)
Q = X.astype(np.int8)
NESTED = []
NESTED.append(NESTED)
RECORDS = np.zeros(3, [("value", "f4"), ("flag", "u1")])

VALUE_ERRORS = {
    "matmul: output scales: mask 0b10 over dst [8, 32] needs 32 scales, got 8": lambda: fp.matmul(
        X[:, :8], X, scales=[1] * 8, scale_mask=2
    ),
    "needs 1 scale, got 32": lambda: fp.reorder(X, scales=X[0], scale_mask=0),
    "mask 0b100 names a dimension": lambda: fp.reorder(X, scales=1, scale_mask=4),
    "scales of shape [8] does not broadcast to [8, 32]": lambda: fp.reorder(X, scales=[1] * 8),
    "rows of different lengths": lambda: fp.reorder(X, scales=[[1], [1, 2]]),
    "scale_mask is given without scales": lambda: fp.reorder(X, scale_mask=1),
    "src_scale of shape [8, 3] does not broadcast to [8, 2]": lambda: fp.reorder(
        Q, src_scale=X[:, :3], src_groups=16
    ),
    "src_groups must be positive or -1": lambda: fp.reorder(Q, src_scale=1, src_groups=(1, 0)),
    "src_groups is given without a scale": lambda: fp.reorder(Q, src_groups=2),
    "quantize needs dtype or out": lambda: fp.rms_norm(X, quantize=-1),
    "symmetric is given without quantize": lambda: fp.reorder(X, dtype="s8", symmetric=False),
    "takes no dst_scale": lambda: fp.quantize(X, "s8", dst_scale=2),
    "scales_out must have the shape [8, 2]": lambda: fp.quantize(X, "s8", 16, scales_out=X[:, :1].copy()),
    "only integer tensors have a zero point": lambda: fp.reorder(X, src_zero_point=1),
    "outside the range of s32": lambda: fp.reorder(Q, src_zero_point=2**31),
    "src_zero_point of shape [3] does not broadcast": lambda: fp.reorder(Q, src_zero_point=Q[0, :3]),
    "matmul: src [8, 32] has K = 32, but weights [8, 32] has K = 8": lambda: fp.matmul(X, X),
    "need at least 1 dimension": lambda: fp.matmul(f32(1), X),
    "do not broadcast together": lambda: fp.binary("add", X, X.T),
    "binary: the inputs [8, 32] and [] broadcast to": lambda: fp.binary("add", X, 1, out=X.T.copy()),
    "must have the same dims": lambda: fp.reorder(X, out=X.T.copy()),
    "must match dst": lambda: fp.concat([X, X[0]], 1),
    "axis 2 is outside the shape [8, 32]": lambda: fp.reduce("sum", X, 2),
    "axis -2 is named twice": lambda: fp.reduce("sum", X, (0, -2)),
    "but out has [8, 1]": lambda: fp.reduce("sum", X, 1, out=X[:, :1].copy()),
    "max of no values": lambda: fp.reduce("max", X[:0]),
    "unknown eltwise algorithm 'gelu'; choose from relu, tanh": lambda: fp.eltwise("gelu", X),
    "unknown binary algorithm 'plus'": lambda: fp.binary("plus", X, 1),
    "unknown math mode 'fast'": lambda: fp.reorder(X, math="fast"),
    "unknown post-op 'gelu'": lambda: fp.reorder(X, post_ops=["gelu"]),
    "tanh takes no alpha": lambda: fp.eltwise("tanh", X, 2),
    "post-op 1 (add) takes operand; got 0": lambda: fp.reorder(X, post_ops=["relu", "add"]),
    "but out is not given": lambda: fp.reorder(X, post_ops=["sum"]),
    "out is read-only": lambda: fp.fill(np.broadcast_to(X, X.shape), 0),
    "overlaps itself": lambda: fp.fill(np.lib.stride_tricks.as_strided(X, (2,), (0,)), 0),
    "dtype is f16, but out is f32": lambda: fp.reorder(X, out=X.copy(), dtype="f16"),
    "13 dimensions": lambda: fp.reorder(np.ones((1,) * 13)),
    "stride of 5 bytes is not aligned": lambda: fp.reorder(RECORDS["value"]),
    "not aligned to its elements": lambda: fp.reorder(np.zeros(9, np.uint8)[1:].view(np.float32)),
    "nested too deeply": lambda: fp.reorder(X, scales=NESTED),
    "a CPU engine has no native stream": lambda: fp.reorder(X, stream=1),
    "overflow": lambda: fp.binary(
        "add", np.broadcast_to(Q[0, 0], (2**40, 1)), np.broadcast_to(Q[0, 0], 2**40)
    ),
}
TYPE_ERRORS = {
    "unsupported dtype int16": lambda: fp.reorder(X.astype(np.int16)),
    "unsupported dtype >f4": lambda: fp.reorder(X.astype(">f4")),
    "unsupported dtype half": lambda: fp.reorder(X, dtype="half"),
    "MaskedArray": lambda: fp.reorder(np.ma.array(X)),
    "no argument is an array": lambda: fp.reorder([1.0, 2.0]),
    "matmul: expected an array for weights, got list": lambda: fp.matmul(X, [1.0] * 32),
    "a number, a name or a list, got": lambda: fp.reorder(X, scales={1.0}),
    "expected a NumPy, PyTorch or CuPy array, got list": lambda: fp.reorder(X, out=[]),
    "unexpected keyword argument 'weights_scale'": lambda: fp.reorder(X, weights_scale=2),
    "post_ops must be a list": lambda: fp.reorder(X, post_ops="relu"),
    "post-op 0 must be a name": lambda: fp.reorder(X, post_ops=[X]),
    "takes no keyword 'scale'": lambda: fp.reorder(X, post_ops=[("relu", {"scale": 2})]),
    "pow needs a real number for beta": lambda: fp.eltwise("pow", X),
    "an axis must be an int": lambda: fp.reduce("sum", X, 1.0),
    "scales must be real": lambda: fp.reorder(X, scales=np.array(1j)),
    "src_zero_point must hold integers or real numbers": lambda: fp.reorder(Q, src_zero_point=Q > 0),
    "src_groups must be an int or a tuple": lambda: fp.reorder(Q, src_scale=1, src_groups=2.0),
    "stream must be": lambda: fp.reorder(X, stream="default"),
}


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        pytest.param(kind, message, call, id=message)
        for kind, calls in ((ValueError, VALUE_ERRORS), (TypeError, TYPE_ERRORS))
        for message, call in calls.items()
    ],
)
def test_bad_calls(kind, message, call):
    with pytest.raises(kind, match=re.escape(message)):
        call()


def test_types_outside_the_support_table(lib):
    x = lib.put(np.ones((2, 2), np.int64))
    with pytest.raises(NotImplementedError, match="matmul: src is s64"):
        fp.matmul(x, x)


def test_a_refused_call_leaves_out_alone(lib):
    out = lib.put(X)
    with pytest.raises(ValueError, match="does not broadcast"):
        fp.fill(out, 5, post_ops=[("add", lib.put(f32([1, 2])))])
    lib.check(out, X)


def test_tensors_without_strided_memory(torch):
    with pytest.raises(ValueError, match="a tensor is on meta"):
        fp.reorder(torch.ones(2, device="meta"))
    with pytest.raises(RuntimeError, match=r"storage|strides"):
        fp.reorder(torch.ones(2).to_sparse())
