"""Parameters are read on each call, unless pack_weights declares the weights frozen."""

import mxnet as mx
import numpy as np
import pytest
from support import (
    ALLOCATIONS,
    STATIC,
    assert_close,
    cached_op,
    call,
    evaluate,
    packed,
    partition,
    random_arrays,
    to_mxnet,
)

S = mx.sym
IMAGE = (2, 32, 4, 4)


def network():
    features = S.Convolution(S.var("x"), kernel=(3, 3), pad=(1, 1), num_filter=32, name="c")
    activated = S.tanh(S.BatchNorm(features, fix_gamma=False, name="joined"))
    return S.FullyConnected(S.BatchNorm(activated, fix_gamma=False, name="after"), num_hidden=32, name="fc")


def sharing_memory(arrays):
    """MXNet counts no write that NumPy makes to these."""
    return {name: mx.nd.from_numpy(array.view(), zero_copy=True) for name, array in arrays.items()}


class Model:
    def __init__(self, capfd, allocation, **options):
        self.capfd = capfd
        self.stock = network()
        self.arrays = random_arrays(self.stock, x=IMAGE)
        self.symbol = partition(self.stock, self.arrays, report=True, **options)
        self.given = sharing_memory(self.arrays)
        self.operator = cached_op(self.symbol, allocation)

    def run(self):
        """Checks the result, and gives the nodes whose weights were packed."""
        assert_close(call(self.operator, self.symbol, self.given), evaluate(self.stock, self.arrays))
        return sorted(packed(self.capfd.readouterr().err))


@pytest.fixture(params=ALLOCATIONS, ids=str)
def allocation(request):
    return request.param


@pytest.fixture
def frozen(capfd):
    model = Model(capfd, STATIC, pack_weights=True)
    assert model.run() == ["c", "fc"]
    return model


def test_a_write_that_mxnet_does_not_count(capfd, allocation):
    model = Model(capfd, allocation)
    assert model.run() == []
    for array in model.arrays.values():
        array.flat[21] += 1
        assert model.run() == []


@pytest.mark.parametrize("name", ["c_weight", "fc_weight"])
def test_another_array_with_the_same_address_and_version(capfd, allocation, name):
    """MXNet's allocator can give this; here two arrays wrap the same memory."""
    model = Model(capfd, allocation)
    model.run()
    model.arrays[name].reshape(32, -1)[5, 40] = 9
    model.given = sharing_memory(model.arrays)
    model.run()


def test_frozen_weights_are_packed_once(frozen):
    for _ in range(3):
        frozen.arrays["x"] += 1
        assert frozen.run() == []


def test_frozen_weights_with_any_allocation_and_batch_size(capfd, allocation):
    model = Model(capfd, allocation, pack_weights=True)
    for batch in (2, 5, 1, 2):
        model.arrays["x"] = random_arrays(model.stock, x=(batch, *IMAGE[1:]))["x"]
        model.given["x"] = mx.nd.array(model.arrays["x"])
        model.run()


@pytest.mark.parametrize("name", network().list_inputs())
def test_a_write_that_mxnet_counts_takes_effect_on_a_frozen_model(frozen, name):
    changed = frozen.arrays[name].copy()
    changed.flat[21] += 1
    frozen.given[name][:] = changed
    frozen.given[name].wait_to_read()
    assert frozen.run() == (["c", "fc"] if name.endswith("weight") else [])
    assert frozen.run() == []


def test_two_frozen_models_of_one_graph_at_the_same_addresses(frozen):
    frozen.arrays["fc_weight"] *= -1
    frozen.given = sharing_memory(frozen.arrays)
    first, frozen.operator = frozen.operator, cached_op(frozen.symbol, STATIC)
    assert frozen.run() == ["c", "fc"]
    del first


def test_an_executor_packs_once_and_an_export_keeps_the_option(capfd):
    stock = network()
    arrays = random_arrays(stock, x=IMAGE)
    symbol = S.load_json(partition(stock, arrays, pack_weights=True, report=True).tojson())
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", x=IMAGE)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = arrays[name]
    for _ in range(3):
        assert_close([executor.forward()[0].asnumpy()], evaluate(stock, arrays))
    assert sorted(packed(capfd.readouterr().err)) == ["c", "fc"]


def test_weights_that_are_data_are_never_packed(capfd):
    symbol = S.FullyConnected(S.var("x"), S.var("keys"), num_hidden=128, no_bias=True)
    arrays = random_arrays(symbol, x=(4, 128), keys=(128, 128))
    partitioned = partition(symbol, arrays, pack_weights=True, report=True)
    operator, given = cached_op(partitioned, STATIC), sharing_memory(arrays)
    for _ in range(2):
        arrays["keys"][0, 21] += 5
        assert_close(call(operator, partitioned, given), [np.dot(arrays["x"], arrays["keys"].T)])
    assert packed(capfd.readouterr().err) == []


def test_parameters_that_a_model_in_stock_mxnet_shares(allocation):
    """Its oneDNN operators reorder weights in place."""
    stock = network()
    arrays = random_arrays(stock, x=IMAGE)
    symbol, given = partition(stock, arrays), to_mxnet(arrays)
    ours, theirs = cached_op(symbol, allocation), cached_op(stock, allocation)
    for _ in range(3):
        given["c_weight"] *= -1
        expected = call(theirs, stock, given)
        assert_close(call(ours, symbol, given), expected)
