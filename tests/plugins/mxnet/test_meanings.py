"""Where MXNet's meaning is not the obvious one: rounding, scalars, axes and special values."""

import operator

import mxnet as mx
import numpy as np
import pytest
from support import assert_close, check, evaluate, partition, primitives, random_arrays

S = mx.sym
x, y = S.var("x"), S.var("y")
TYPES = [np.float16, np.float32, np.float64]
every_type = pytest.mark.parametrize("dtype", TYPES)


def check_equal(symbol, dtype, **values):
    arrays = {name: np.array(values[name], dtype) for name in symbol.list_inputs()}
    results = evaluate(partition(symbol, arrays), arrays)
    for ours, theirs in zip(results, evaluate(symbol, arrays), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours, theirs)
    return results


@pytest.mark.parametrize(
    ("data", "gamma"),
    [
        ((3, 3, 3, 3), (3, 3)),
        ((2, 3, 2, 3), (2, 3)),
        ((2, 3, 3), (1, 3)),
        ((2, 3, 2), (2, 1)),
        ((3, 3, 3), (3, 1)),
        ((2, 3), (2, 3)),
        ((2, 3, 2), (2,)),
        ((2, 3, 4), (1,)),
        ((3,), (3,)),
    ],
    ids=str,
)
def test_prelu_puts_gamma_on_the_channels_and_the_batch(data, gamma):
    symbol = S.LeakyReLU(x, y, act_type="prelu")
    check(symbol, random_arrays(symbol, x=data, y=gamma))


@pytest.mark.parametrize("gamma", [(4,), (3, 4), (3, 1, 1)], ids=str)
def test_prelu_refuses_what_mxnet_refuses(gamma):
    symbol = S.LeakyReLU(x, y, act_type="prelu")
    arrays = {"x": np.ones((2, 3, 3, 4), np.float32), "y": np.ones(gamma, np.float32)}
    with pytest.raises(mx.MXNetError, match="Cannot broadcast gamma"):
        evaluate(symbol, arrays)
    with pytest.raises(mx.MXNetError, match="gamma does not fit the batch and channels"):
        evaluate(partition(symbol, arrays), arrays)


def test_float16_equals_a_scalar_that_it_rounds():
    assert check_equal(x == 0.1, np.float16, x=[0.1]) == [1]


# Inexact, ties in both directions, subnormal, lost, and on each side of overflow.
SCALARS = [0.1, -0.3, 2049, 2051, 3e-7, 1e-8, 65519, 65520, -1e5, np.inf, np.nan]
WITH_SCALAR = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
WITH_SCALAR += [operator.add, operator.sub, operator.mul, operator.truediv, S.minimum, S.maximum]


@every_type
@pytest.mark.parametrize("function", WITH_SCALAR, ids=lambda function: function.__name__)
def test_a_scalar_has_the_type_of_the_tensor(function, dtype):
    symbol = S.Group([function(*pair) for scalar in SCALARS for pair in ((x, scalar), (scalar, x))])
    with np.errstate(over="ignore"):
        check_equal(symbol, dtype, x=[*SCALARS, 0, 1, -7.3, 2048, 2052])


def test_a_float16_exponent_is_rounded():
    assert check_equal(x**2.0001, np.float16, x=[-3]) == [9]


CHAINS = {
    "absorbed": (x + 1e4) - 1e4,
    "equal products": x * 0.18 - x * 0.18,
    "no fused multiply-add": x * 0.3 + y,
    "no reciprocal": x / 3 * 3,
    "no merged scalars": x * 0.1 * 0.7,
    "overflow on the way": x * 6e4 / 6e4,
    "floor": S.floor(x * 0.1 + y),
    "comparison": x + 1e-3 > x,
    "square": S.square(x) - y * y,
    "through steps that need no rounding": S.abs(S.clip(S.maximum(-S.relu(x * 0.7), y * 0.3), -9.1, 0.1)) * 3,
    "sign": S.sign(x * 1e-4 * 1e-4),
}


@every_type
@pytest.mark.parametrize("name", CHAINS)
def test_each_step_rounds(name, dtype):
    values = 50 * np.random.default_rng(0).standard_normal((2, 500))
    check_equal(CHAINS[name], dtype, x=values[0], y=values[1])


def test_equal_float16_products_cancel_though_they_are_fused(capfd):
    weight = S.var("weight")
    left, right = (
        S.relu(S.FullyConnected(data, weight, num_hidden=8, no_bias=True, name="fc"), name="r")
        for data in (x, y)
    )
    symbol = S.elemwise_sub(left, right, name="sub")
    arrays = {
        name: array.astype(np.float16) for name, array in random_arrays(symbol, x=(4, 16), y=(4, 16)).items()
    }
    arrays["y"] = arrays["x"]
    (difference,) = evaluate(partition(symbol, arrays, report=True), arrays)
    assert not difference.any()
    assert primitives(capfd.readouterr().err) == ["fc, r", "fc, r, sub"]


@pytest.mark.parametrize(("terms", "total"), [((60000, 60000, -60000), 60000), ((2048, 1, 1), 2050)], ids=str)
def test_add_n_is_one_operator(terms, total):
    values = {name: [term] for name, term in zip("xyz", terms, strict=True)}
    assert check_equal(S.add_n(x, y, S.var("z")), np.float16, **values) == [total]


@pytest.mark.parametrize("count", [0, 2, 33, 70])
def test_add_n_of_any_length_rounds_its_terms_and_its_sum_once(count):
    symbol = S.add_n(x + 0.75, *[y] * count) - 2048
    arrays = {name: np.float16([{"x": 2048, "y": 0.75}[name]]) for name in symbol.list_inputs()}
    assert evaluate(partition(symbol, arrays), arrays) == [np.float16(2048 + 0.75 * count) - 2048]


def test_float16_rounds_no_attribute_but_a_slope():
    assert check_equal(S.hard_sigmoid(x), np.float16, x=[-2.5, 2.5])[0].tolist() == [0, 1]
    values = np.random.default_rng(0).standard_normal(500)
    check_equal(S.Group([S.LeakyReLU(x, slope=0.1), S.clip(x, -0.3, 0.1) * 7]), np.float16, x=values)


def test_attributes_that_are_floats_in_float64_too():
    symbol = S.Group(
        [S.clip(x, -0.3, 0.1), S.LeakyReLU(x, slope=0.1), S.hard_sigmoid(x, alpha=0.1, beta=0.3)]
    )
    assert check_equal(symbol, np.float64, x=[-1, 1])[0][1] == float(np.float32(0.1))


@every_type
def test_the_sign_of_nan_is_zero(dtype):
    (result,) = check_equal(S.sign(x), dtype, x=[np.nan, -np.inf, -2, 0, 1e-3])
    assert result.tolist() == [0, -1, -1, 0, 1]


@every_type
@pytest.mark.parametrize("window", [{"kernel": (2, 2)}, {"global_pool": True}], ids=str)
def test_max_pooling_of_minus_infinity_is_finite(window, dtype):
    data = np.full((1, 3, 2, 2), -np.inf)
    data[0, 1:, 0, 0] = 5, np.inf
    (result,) = check_equal(S.Pooling(x, **window), dtype, x=data)
    assert result.ravel().tolist() == [np.finfo(dtype).min, 5, np.inf]


@pytest.mark.parametrize("function", [S.softmax, S.log_softmax], ids=["softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("dtype", "line", "temperature"),
    [(np.float16, [1000, 999.5], 0.01), (np.float32, [1e6 + 1, 1e6], 0.3), (np.float32, [3e38, 3e38], 0.5)],
    ids=str,
)
def test_a_temperature_divides_after_the_maximum_is_subtracted(function, dtype, line, temperature):
    check(function(x, temperature=temperature), {"x": np.array([line], dtype)})


def norm_arrays(mean, variance, **others):
    values = {"n_gamma": [1], "n_beta": [0], "n_moving_mean": [mean], "n_moving_var": [variance]} | others
    return {name: np.array(value, np.float32) for name, value in values.items()}


def test_batch_norm_keeps_the_digits_of_data_near_its_mean():
    symbol = S.BatchNorm(x, name="n")
    arrays = norm_arrays(1e6, 0, x=[[1e6], [1e6 + 1]])
    assert_close(evaluate(partition(symbol, arrays), arrays), [np.float32([[0], [1e-3**-0.5]])])


def test_batch_norm_with_an_infinite_scale_after_a_product():
    symbol = S.BatchNorm(S.FullyConnected(x, y, num_hidden=1, no_bias=True), eps=0, name="n")
    arrays = norm_arrays(2, 0, x=[[1], [3]], y=[[1]])
    assert evaluate(partition(symbol, arrays), arrays)[0].tolist() == [[-np.inf], [np.inf]]
