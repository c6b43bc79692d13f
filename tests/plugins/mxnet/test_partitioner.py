"""What stays with MXNet, what the report says, and the errors."""

import json

import mxnet as mx
import numpy as np
import pytest
from support import (
    SUBGRAPH,
    assert_close,
    call,
    check,
    evaluate,
    operators,
    partition,
    random_arrays,
    to_mxnet,
)

S = mx.sym
x, y = S.var("x"), S.var("y")
IMAGE = (2, 4, 8, 8)

LEFT = [
    (lambda t: S.arcsinh(t), "the extension has no such operator"),
    (lambda t: S.Deconvolution(t, kernel=(2, 2), num_filter=3), "the extension has no such operator"),
    (lambda t: S.Activation(t, act_type="softsign"), "act_type is softsign"),
    (lambda t: S.Pooling(t, kernel=(2, 2), pool_type="lp", p_value=2), "pool_type is lp"),
    (lambda t: S.Pooling(t, kernel=(2, 2), layout="NHWC"), "layout is NHWC"),
    (
        lambda t: S.Pooling(t, kernel=(1, 1), stride=(2, 2), pooling_convention="full"),
        "a window may lie wholly in the padding",
    ),
    (lambda t: S.BatchNorm(t, output_mean_var=True)[0], "output_mean_var is True"),
    (lambda t: S.Dropout(t, p=0, mode="always"), "mode is always"),
    (lambda t: S.softmax(t, dtype="float32"), "dtype is float32"),
]


@pytest.mark.parametrize(("make", "reason"), LEFT, ids=[reason for _, reason in LEFT])
def test_left_between_two_subgraphs(capfd, make, reason):
    middle = make(S.Convolution(x, kernel=(1, 1), num_filter=4))
    op = operators(middle)[-1]
    symbol = S.tanh(middle)
    partitioned = check(symbol, random_arrays(symbol, x=IMAGE), (op,), report=True)
    assert operators(partitioned) == [SUBGRAPH, op, SUBGRAPH]
    assert f"fuseprim: left {middle.name} ({op}): {reason}\n" in capfd.readouterr().err


def test_a_view_of_an_input_is_left():
    symbol = S.flatten(x)
    check(symbol, random_arrays(symbol, x=IMAGE), ("Flatten",))


def test_integers_are_left():
    symbol = S.relu(S.cast(x + x, "float32"))
    check(symbol, {"x": np.array([100, 3, -100], np.int8)}, ("elemwise_add", "Cast"))


def test_sparse_inputs_are_left():
    symbol = S.tanh(S.FullyConnected(S.var("x", stype="csr") * 2, num_hidden=3))
    arrays = random_arrays(symbol, x=(4, 5))
    given = to_mxnet(arrays) | {"x": mx.nd.array(arrays["x"]).tostype("csr")}
    partitioned = symbol.optimize_for("fuseprim")
    assert operators(partitioned) == ["_mul_scalar", "FullyConnected", SUBGRAPH]
    assert_close(
        call(mx.nd.CachedOp(partitioned), partitioned, given), call(mx.nd.CachedOp(symbol), symbol, given)
    )


def test_nodes_of_one_name_are_told_apart():
    symbol = S.tanh(S.arcsinh(S.relu(x, name="fwd"), name="fwd"), name="fwd")
    check(symbol, random_arrays(symbol, x=IMAGE), ("arcsinh",))


def test_without_arguments_and_through_an_executor():
    symbol = S.relu(S.BatchNorm(S.Convolution(x, kernel=(3, 3), num_filter=5)))
    arrays = random_arrays(symbol, x=IMAGE)
    partitioned = symbol.optimize_for("fuseprim")
    assert operators(partitioned) == [SUBGRAPH]
    executor = partitioned.simple_bind(mx.cpu(), grad_req="null", x=IMAGE)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = arrays[name]
    assert_close([executor.forward()[0].asnumpy()], evaluate(symbol, arrays))


def test_the_graph_says_what_was_taken_and_nothing_is_printed(capfd):
    symbol = S.relu(S.FullyConnected(S.relu(x), num_hidden=3))
    partitioned = check(symbol, random_arrays(symbol, x=IMAGE))
    assert json.loads(partitioned.tojson())["nodes"][-1]["attrs"]["took"] == "1 FullyConnected, 2 relu"
    assert "fuseprim" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repotr": True}, "optimize_for takes the options report, nan and pack_weights, got repotr"),
        ({"dedup_subgraph": True}, "got dedup_subgraph"),
        ({"nan": "keep"}, "the option nan is any or propagate, got keep"),
        ({"report": "loud"}, "report is loud"),
        ({"pack_weights": "yes"}, "pack_weights is yes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        S.relu(x).optimize_for("fuseprim", **options)


def test_types_and_storage_that_were_not_declared():
    partitioned = S.relu(x).optimize_for("fuseprim")
    operator = mx.nd.CachedOp(partitioned)
    with pytest.raises(mx.MXNetError, match="is not float32, float64 or float16: give optimize_for"):
        operator(mx.nd.ones(3, dtype="int32")).asnumpy()
    with pytest.raises(mx.MXNetError, match="is sparse: declare its variable with stype"):
        operator(mx.nd.ones((3, 3)).tostype("csr")).asnumpy()


def test_there_is_no_gradient():
    symbol = S.tanh(x)
    operator = mx.nd.CachedOp(partition(symbol, random_arrays(symbol, x=IMAGE)))
    data = mx.nd.ones(IMAGE)
    data.attach_grad()
    with mx.autograd.record():
        result = operator(data)
    with pytest.raises(mx.MXNetError, match="is for inference and has no gradient"):
        result.backward()
        data.grad.asnumpy()
