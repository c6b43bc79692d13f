"""Each operator that the extension takes, against stock MXNet."""

import operator

import mxnet as mx
import numpy as np
import pytest
from support import assert_close, check, evaluate, partition, random_arrays

S = mx.sym
x, y, z = S.var("x"), S.var("y"), S.var("z")
IMAGE = (2, 6, 9, 8)

PLAIN = ["relu", "sigmoid", "tanh", "exp", "square", "abs", "negative", "erf", "sin", "cos", "floor", "ceil"]
PLAIN += ["sign", "reciprocal", "hard_sigmoid", "arctan", "expm1"]
FUNCTIONS = {
    **{name: getattr(S, name) for name in PLAIN},
    **{name: lambda t, name=name: getattr(S, name)(S.abs(t)) for name in ("log", "log1p", "sqrt", "rsqrt")},
    "tan": lambda t: S.tan(S.tanh(t)),
    **{
        f"Activation {kind}": lambda t, kind=kind: S.Activation(t, act_type=kind)
        for kind in ("relu", "sigmoid", "tanh", "softrelu")
    },
    **{
        f"LeakyReLU {kind}": lambda t, kind=kind: S.LeakyReLU(t, act_type=kind, slope=0.1)
        for kind in ("leaky", "elu", "selu", "gelu", "prelu")
    },
    "LeakyReLU by default": S.LeakyReLU,
    "hard_sigmoid with parameters": lambda t: S.hard_sigmoid(t, alpha=0.7, beta=0.1),
    "clip": lambda t: S.clip(t, -0.5, 1e-1),
    "identity": lambda t: S.identity(S.tanh(t)),
    "Dropout": lambda t: S.Dropout(S.tanh(t), p=0.5),
    "Flatten": lambda t: S.flatten(S.tanh(t)),
}
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, S.power, S.minimum, S.maximum]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
BROADCASTS = ["add", "sub", "mul", "div", "power", "minimum", "maximum"]
BROADCASTS += ["equal", "not_equal", "lesser", "lesser_equal", "greater", "greater_equal"]


def small_integers(symbol, **shapes):
    """Positive, and often equal."""
    return {name: 1 + np.rint(np.abs(array)) for name, array in random_arrays(symbol, **shapes).items()}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    symbol = FUNCTIONS[name](x)
    check(symbol, random_arrays(symbol, x=IMAGE))


@pytest.mark.parametrize("function", ARITHMETIC + COMPARISONS, ids=lambda function: function.__name__)
def test_two_tensors_or_a_scalar(function):
    symbol = S.Group([function(x, y), function(x, 2), function(2, x), function(x, y + 1), function(x + 1, y)])
    check(symbol, small_integers(symbol, x=IMAGE, y=IMAGE))


@pytest.mark.parametrize("name", BROADCASTS)
@pytest.mark.parametrize("shapes", [(IMAGE, (6, 1, 1)), ((8,), IMAGE), ((2, 1, 9, 1), (6, 1, 8))], ids=str)
def test_broadcast(name, shapes):
    function = getattr(S, f"broadcast_{name}")
    symbol = S.Group([function(x, y), function(x + 1, y), function(x, y + 1)])
    check(symbol, small_integers(symbol, x=shapes[0], y=shapes[1]))


def test_add_n():
    symbol = S.add_n(x, S.relu(y), z, x)
    check(symbol, random_arrays(symbol, x=IMAGE, y=IMAGE, z=IMAGE))


@pytest.mark.parametrize("shape", [(3, 7), (3, 7, 7)], ids=str)
def test_prelu_has_a_slope_for_each_channel(shape):
    symbol = S.LeakyReLU(x, act_type="prelu")
    check(symbol, random_arrays(symbol, x=shape))


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        (IMAGE, {"kernel": (1, 1), "no_bias": True}),
        (IMAGE, {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 2)}),
        (IMAGE, {"kernel": (3, 3), "dilate": (2, 3), "pad": (2, 0)}),
        (IMAGE, {"kernel": (3, 3), "num_group": 2}),
        (IMAGE, {"kernel": (3, 3), "num_group": 6, "stride": (2, 2), "layout": "NCHW"}),
        ((2, 6, 11), {"kernel": (4,), "stride": 2, "pad": 1}),
        ((2, 3, 5, 6, 7), {"kernel": (2, 3, 3), "pad": (1, 0, 1)}),
    ],
    ids=str,
)
def test_convolution(shape, attributes):
    symbol = S.Convolution(x, num_filter=12, **attributes)
    check(symbol, random_arrays(symbol, x=shape))


@pytest.mark.parametrize("shape", [(3, 20), IMAGE], ids=str)
@pytest.mark.parametrize("attributes", [{}, {"no_bias": True}, {"flatten": False}], ids=str)
def test_fully_connected(shape, attributes):
    symbol = S.FullyConnected(x, num_hidden=37, **attributes)
    check(symbol, random_arrays(symbol, x=shape))


@pytest.mark.parametrize("shape", [(3, 20), IMAGE], ids=str)
@pytest.mark.parametrize(
    "attributes",
    [{}, {"fix_gamma": False, "eps": 0.25}, {"eps": -0.01}, {"fix_gamma": False, "axis": -1}],
    ids=str,
)
def test_batch_norm(shape, attributes):
    symbol = S.BatchNorm(x, **attributes)
    check(symbol, random_arrays(symbol, x=shape))


@pytest.mark.parametrize(
    "kind", [{}, {"pool_type": "avg"}, {"pool_type": "avg", "count_include_pad": False}], ids=str
)
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        (IMAGE, {"kernel": (2, 3)}),
        (IMAGE, {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
        (IMAGE, {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}),
        (IMAGE, {"kernel": (3, 2), "stride": (1, 2), "pad": (2, 0), "pooling_convention": "full"}),
        (IMAGE, {"global_pool": True}),
        ((2, 6, 11), {"kernel": (3,), "stride": (4,), "pad": (1,)}),
        ((2, 3, 5, 6, 7), {"kernel": (2, 2, 3), "stride": (2, 2, 2)}),
        ((2, 3, 5, 6, 7), {"global_pool": True}),
    ],
    ids=str,
)
def test_pooling(kind, shape, window):
    symbol = S.Pooling(x, **kind, **window)
    check(symbol, random_arrays(symbol, x=shape))


def test_global_sum_pooling():
    symbol = S.Pooling(x, pool_type="sum", global_pool=True)
    check(symbol, random_arrays(symbol, x=IMAGE))


@pytest.mark.parametrize("function", [S.softmax, S.log_softmax], ids=["softmax", "log_softmax"])
@pytest.mark.parametrize("attributes", [{}, {"axis": 1}, {"axis": -4, "temperature": 2.5}], ids=str)
def test_softmax(function, attributes):
    symbol = function(x, **attributes)
    check(symbol, random_arrays(symbol, x=IMAGE))


@pytest.mark.parametrize(("axis", "other"), [(1, (2, 3, 9, 8)), (-1, (2, 6, 9, 1)), (0, IMAGE)], ids=str)
def test_concat(axis, other):
    symbol = S.relu(S.concat(x, S.tanh(y), x, dim=axis))
    check(symbol, random_arrays(symbol, x=IMAGE, y=other))


def small_network():
    features = S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=8), fix_gamma=False, eps=2**-10)
    pooled = S.Pooling(S.relu(features), kernel=(2, 2), stride=(2, 2))
    return S.softmax(S.FullyConnected(pooled, num_hidden=5))


def test_float64():
    symbol = small_network()
    arrays = random_arrays(symbol, x=IMAGE)
    check(symbol, {name: array.astype(np.float64) for name, array in arrays.items()}, tolerance=1e-13)


def test_float16():
    """Stock MXNet has no float16 products on a CPU, so it computes in float32 from the same values."""
    symbol = small_network()
    rounded = {name: array.astype(np.float16) for name, array in random_arrays(symbol, x=IMAGE).items()}
    widened = {name: array.astype(np.float32) for name, array in rounded.items()}
    arrays = {name: widened[name] if "batchnorm" in name else rounded[name] for name in rounded}
    expected = evaluate(symbol, widened)[0].astype(np.float16)
    assert_close(evaluate(partition(symbol, arrays), arrays), [expected], 4 * np.finfo(np.float16).eps)


def test_nan_propagates_through_max_pooling():
    symbol = S.Pooling(x, kernel=(2,))
    arrays = {"x": np.float32([[[np.nan, 1, 2]]])}
    np.testing.assert_array_equal(evaluate(partition(symbol, arrays), arrays)[0], [[[np.nan, 2]]])


def test_nan_propagates():
    symbol = S.relu(S.FullyConnected(x, num_hidden=64))
    arrays = random_arrays(symbol, x=(16, 32))
    arrays["x"][3, 0] = np.nan
    (result,) = evaluate(partition(symbol, arrays), arrays)
    assert np.isnan(result[3]).all()
    assert np.isnan(result).sum() == 64
