"""In training mode a partitioned model gives MXNet's results or an error."""

import subprocess
import sys

import mxnet as mx
import pytest
from mxnet import autograd
from support import (
    ALLOCATIONS,
    assert_close,
    cached_op,
    call,
    evaluate,
    partition,
    random_arrays,
    to_mxnet,
)

S = mx.sym
DATA = (4, 6)
dense = S.FullyConnected(S.var("x"), num_hidden=5)
DIFFERENT = {"BatchNorm": S.BatchNorm(dense, name="it"), "Dropout": S.Dropout(dense, name="it")}
SAME = {
    "neither": S.tanh(dense),
    "global statistics": S.BatchNorm(dense, use_global_stats=True),
    "nothing dropped": S.Dropout(dense, p=0),
}

every_allocation = pytest.mark.parametrize("allocation", ALLOCATIONS, ids=str)
every_scope = pytest.mark.parametrize("training", [autograd.record, autograd.train_mode])


def check_only_training_is_refused(symbol, stock, arrays, allocation, training, node):
    """MXNet may keep one operator through all of these calls."""
    operator, given = cached_op(symbol, allocation), to_mxnet(arrays)
    expected = evaluate(stock, arrays)
    for _ in range(2):
        with pytest.raises(mx.MXNetError, match=f"{node} was called in training mode"), training():
            call(operator, symbol, given)
        assert_close(call(operator, symbol, given), expected)
    with autograd.record(train_mode=False):
        assert_close(call(operator, symbol, given), expected)


@every_allocation
@every_scope
@pytest.mark.parametrize("op", DIFFERENT)
def test_refused(op, training, allocation):
    stock = DIFFERENT[op]
    arrays = random_arrays(stock, x=DATA)
    symbol = partition(stock, arrays)
    check_only_training_is_refused(symbol, stock, arrays, allocation, training, rf"it \({op}\)")


@pytest.mark.parametrize("op", DIFFERENT)
def test_an_executor_goes_by_its_own_flag(op):
    stock = DIFFERENT[op]
    arrays = random_arrays(stock, x=DATA)
    executor = partition(stock, arrays).simple_bind(mx.cpu(), grad_req="null", x=DATA)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = arrays[name]
    with pytest.raises(mx.MXNetError, match="was called in training mode"):
        executor.forward(is_train=True)[0].asnumpy()
    with autograd.train_mode():
        result = executor.forward(is_train=False)[0].asnumpy()
    assert_close([result], evaluate(stock, arrays))


@every_scope
@pytest.mark.parametrize("name", SAME)
def test_what_training_does_not_change_runs(name, training):
    stock = SAME[name]
    arrays = random_arrays(stock, x=DATA)
    symbol = partition(stock, arrays)
    with training():
        assert_close(evaluate(symbol, arrays), evaluate(stock, arrays))


# MXNet refuses the second load, but only after it has registered the operator again.
LOADED_TWICE = """
import contextlib, os
import mxnet as mx
import pytest
for _ in range(2):
    with contextlib.suppress(mx.MXNetError):
        mx.library.load(os.environ["FUSEPRIM_MXNET_LIBRARY"], verbose=False)
    operator = mx.nd.CachedOp(mx.sym.Dropout(mx.sym.relu(mx.sym.var("x"))).optimize_for("fuseprim"))
    assert operator(mx.nd.ones(1)).asscalar() == 1
    with pytest.raises(mx.MXNetError, match="training mode"), mx.autograd.train_mode():
        operator(mx.nd.ones(1)).asnumpy()
"""


def test_refused_after_loading_the_extension_again():
    subprocess.run([sys.executable, "-c", LOADED_TWICE], check=True)
