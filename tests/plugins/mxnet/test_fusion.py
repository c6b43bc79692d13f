"""Which nodes share a primitive, and graphs whose shape tests the translation."""

import random

import mxnet as mx
import pytest
from support import SUBGRAPH, check, evaluate, operators, partition, primitives, random_arrays

S = mx.sym
x, y = S.var("x"), S.var("y")
IMAGE = (2, 8, 6, 6)


def convolution(data, name=None, **attributes):
    return S.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=8, name=name, **attributes)


def norm(data, name=None, **attributes):
    return S.BatchNorm(data, fix_gamma=False, name=name, **attributes)


@pytest.fixture(params=[False, True], ids=["in place", "packed"])
def plan_of(capfd, request):
    def plan(symbol, arrays=None, **shapes):
        check(symbol, arrays or random_arrays(symbol, **shapes), report=True, pack_weights=request.param)
        return primitives(capfd.readouterr().err)

    return plan


@pytest.mark.parametrize("no_bias", [False, True])
def test_residual_block_is_two_primitives(plan_of, no_bias):
    inner = S.relu(norm(convolution(x, "c1", no_bias=no_bias), "n1"), name="r1")
    total = S.elemwise_add(x, norm(convolution(inner, "c2", no_bias=no_bias), "n2"), name="add")
    assert plan_of(S.clip(total, 0, 6, name="r2"), x=IMAGE) == ["c1, n1, r1", "c2, n2, add, r2"]


def test_fully_connected_takes_the_same_tail(plan_of):
    total = S.elemwise_sub(y, norm(S.FullyConnected(x, num_hidden=40, name="fc"), "n"), name="sub")
    assert plan_of(S.tanh(total, name="t"), x=(5, 30), y=(5, 40)) == ["fc, n, sub, t"]


def test_norms_that_cannot_be_scales_and_a_bias_are_post_ops(plan_of):
    after_activation = norm(S.relu(convolution(x, "c1"), name="r"), "n1")
    other_axis = norm(convolution(after_activation, "c2"), "n2", axis=2)
    twice = norm(norm(convolution(other_axis, "c3"), "n3"), "n4")
    assert plan_of(twice, x=IMAGE) == ["c1, r, n1", "c2, n2", "c3, n3, n4"]


def test_a_channel_whose_gamma_is_zero_gives_beta(plan_of):
    symbol = norm(convolution(x, "c"), "n")
    arrays = random_arrays(symbol, x=IMAGE)
    arrays["n_gamma"][::2] = 0
    assert plan_of(symbol, arrays) == ["c, n"]


def test_a_value_with_two_readers_stays_in_one_chain(plan_of):
    features = convolution(x, "c")
    symbol = S.elemwise_mul(norm(features, "n"), features, name="mul")
    assert plan_of(symbol, x=IMAGE) == ["c, n, mul"]


def test_outputs_that_are_also_read_or_repeated(plan_of):
    features = convolution(x, "c1")
    last = convolution(features, "c2")
    assert plan_of(S.Group([features, last, last]), x=IMAGE) == ["c1", "c2"]


def test_a_chain_longer_than_a_primitive_holds(plan_of):
    symbol = convolution(x)
    for _ in range(20):
        symbol = S.tanh(symbol) * 1.1
    assert len(plan_of(symbol, x=IMAGE)) == 2


def test_computed_weights_and_statistics():
    gamma = S.var("scale", shape=(8,))
    symbol = norm(convolution(x, weight=S.tanh(y) * 0.2), gamma=S.exp(gamma))
    check(symbol, random_arrays(symbol, x=IMAGE, y=(8, 8, 3, 3)))


def test_a_whole_graph_is_one_subgraph():
    features = convolution(x)
    gate = S.sigmoid(S.Pooling(features, global_pool=True, pool_type="avg"))
    joined = S.concat(S.broadcast_mul(gate, features), x)
    symbol = S.FullyConnected(S.Dropout(S.softmax(joined, axis=1)), num_hidden=4)
    assert operators(check(symbol, random_arrays(symbol, x=IMAGE))) == [SUBGRAPH]


@pytest.mark.parametrize("seed", range(24))
def test_random_graph(seed):
    """Operators that stay with MXNet cut it into subgraphs with many inputs and outputs."""
    choose = random.Random(seed)
    values = [x, y]
    makers = [
        lambda a, b: convolution(a),
        lambda a, b: norm(convolution(a)),
        lambda a, b: norm(a),
        lambda a, b: S.tanh(a),
        lambda a, b: a - b,
        lambda a, b: S.maximum(a, b),
        lambda a, b: S.broadcast_add(S.Pooling(a, global_pool=True), b),
        lambda a, b: S.Pooling(a, kernel=(3, 3), pad=(1, 1)),
        lambda a, b: S.Convolution(S.concat(a, b), kernel=(1, 1), num_filter=8),
        lambda a, b: S.arcsinh(a),
        lambda a, b: S.arcsinh(a + b),
    ]
    for _ in range(16):
        values.append(choose.choice(makers)(choose.choice(values[-3:]), choose.choice(values)))
    symbol = S.Group(choose.sample(values[2:], 4))
    arrays = random_arrays(symbol, **{name: IMAGE for name in "xy" if name in symbol.list_arguments()})
    left = tuple(op for op in operators(symbol) if op == "arcsinh")
    check(symbol, arrays, left, pack_weights=seed % 2 == 1)


def test_a_workspace_larger_than_mxnet_can_give():
    side = 23200
    assert 4 * side * side > 2**31
    symbol = S.Pooling(S.broadcast_add(x, y), global_pool=True)
    arrays = random_arrays(symbol, x=(1, 1, side, 1), y=(1, 1, 1, side))
    (largest,) = evaluate(partition(symbol, arrays), arrays)
    assert largest.item() == arrays["x"].max() + arrays["y"].max()
