"""Ways to use scales, zero points and post-ops. docs/guide/quantization.md quotes the marked parts."""

import fuseprim as fp
import numpy as np

random = np.random.default_rng(0)
x = random.standard_normal((32, 128), np.float32)
w = random.standard_normal((64, 128), np.float32) / 8
up, dy = random.standard_normal((2, 32, 64), np.float32)
exact = x @ w.T


def is_near(result: np.ndarray, wanted: np.ndarray, error: float) -> bool:
    return bool(np.linalg.norm(result - wanted) <= error * np.linalg.norm(wanted))


# [chains]
gated = fp.matmul(x, w.T, post_ops=["swish", ("mul", up)])  # swish(x w^T) * up
dx = fp.matmul(dy, w, post_ops=[("relu_backward", x)])  # the gradient through a relu before the layer
dw = np.ones_like(w)
fp.matmul(dy.T, x, post_ops=["sum"], out=dw)  # dw += dy^T x
# [end]
assert is_near(gated, exact / (1 + np.exp(-exact)) * up, 1e-5)
assert is_near(dx, dy @ w * (x > 0), 1e-5)
assert is_near(dw, 1 + dy.T @ x, 1e-5)

# [round trip]
scale, zero_point = 0.04, 128
q = fp.reorder(x, dtype="u8", scales=1 / scale, dst_zero_point=zero_point)
back = fp.reorder(q, src_scale=scale, src_zero_point=zero_point)
# [end]
assert back.dtype == np.float32 and np.abs(back - x).max() <= 0.501 * scale

# [weights only]
qw, w_scales = fp.quantize(w.T, "s8", (-1, 1))  # a scale for each output channel
y = fp.matmul(x, qw, weights_scale=w_scales)
# [end]
assert is_near(y, exact, 0.01)

# [groups]
q4, scales, zero_points = fp.quantize(w.T, "u4", (32, 1), symmetric=False, scale_dtype="f16")
y = fp.matmul(x, q4, weights_scale=scales, weights_zero_point=zero_points, weights_groups=(32, 1))

w4 = fp.Quantized(q4, scales, zero_points, groups=(32, 1))  # all four as one argument
same = fp.matmul(x, w4)
# [end]
assert is_near(y, exact, 0.1) and (same == y).all() and q4.bytes.nbytes == w.size // 2

# [dynamic]
qx, x_scales = fp.rms_norm(x, dtype="s8", quantize=(1, -1))  # a scale for each row
y = fp.matmul(qx, qw, src_scale=x_scales, weights_scale=w_scales)
# [end]
assert is_near(y, fp.rms_norm(x) @ w.T, 0.02)

experts = random.standard_normal((4, 128, 64), np.float32) / 8
router = random.standard_normal((128, 4), np.float32)
# [experts]
shares, choices = fp.top_k(fp.softmax(fp.matmul(x, router)), 2)  # two experts for each token
chosen, places = fp.top_k(choices.reshape(-1), choices.size, largest=False)  # a stable sort by expert
ends = fp.reduce("sum", fp.binary("le", chosen, np.arange(len(experts))[:, None]), 1)
tokens = fp.binary("floor_div", places, 2)

weighting = ("mul", fp.gather(shares.reshape(-1, 1), places))
rows = fp.grouped_matmul(x, experts, ends, indices=tokens, post_ops=[weighting])
y = fp.scatter(np.zeros((32, 64), np.float32), tokens, rows, alg="add")
# [end]
assert is_near(y, np.einsum("tc,tk,tckn->tn", shares, x, experts[choices]), 1e-5)
