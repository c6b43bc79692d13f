"""Memory goes when its model goes."""

import ctypes
import gc
import os
from pathlib import Path

import mxnet as mx
import pytest
from support import ALLOCATIONS, STATIC, cached_op, call, partition, primitives, random_arrays, to_mxnet

S = mx.sym
MIB = 2**20
WIDTH = 4096
# The size of a WIDTH x WIDTH tensor, and what the allocators may keep.
LARGE = 64 * MIB
SLACK = LARGE // 4


def resident_bytes():
    gc.collect()
    mx.nd.waitall()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def used_model(stock, allocation, calls, options, **shapes):
    arrays = random_arrays(stock, **shapes)
    symbol, given = partition(stock, arrays, **options), to_mxnet(arrays)
    operator = cached_op(symbol, allocation)
    for _ in range(calls):
        call(operator, symbol, given)
    return operator, given


def large_weights(allocation, **options):
    return used_model(S.FullyConnected(S.var("x"), num_hidden=WIDTH), allocation, 2, options, x=(2, WIDTH))


def large_workspace(allocation, side=WIDTH, subgraphs=1):
    symbol = S.var("x")
    for _ in range(subgraphs):
        symbol = S.arcsinh(
            S.Pooling(S.broadcast_add(S.broadcast_add(symbol, S.var("y")), S.var("z")), global_pool=True)
        )
    return used_model(symbol, allocation, 2, {}, x=(1, 1, 1, 1), y=(1, 1, side, 1), z=(1, 1, 1, side))


@pytest.fixture
def growth():
    # The first primitives load libraries and start threads.
    used_model(S.FullyConnected(S.var("x"), num_hidden=256), {}, 1, {}, x=(2, 256))
    start = resident_bytes()
    return lambda: resident_bytes() - start


@pytest.mark.parametrize("allocation", ALLOCATIONS, ids=str)
@pytest.mark.parametrize("pack_weights", [False, True])
def test_weights(growth, allocation, pack_weights):
    model = large_weights(allocation, pack_weights=pack_weights)
    assert LARGE - SLACK < growth() < (2 if pack_weights else 1) * LARGE + SLACK
    del model
    assert growth() < SLACK


@pytest.mark.parametrize("allocation", ALLOCATIONS, ids=str)
def test_workspace(growth, allocation):
    model = large_workspace(allocation)
    assert growth() < LARGE + SLACK
    del model
    assert growth() < SLACK


def test_a_small_model_does_not_keep_the_workspace_of_a_large_one(growth):
    large, small = large_workspace(STATIC), large_workspace(STATIC, side=1100)
    assert growth() > LARGE - SLACK
    del large
    assert growth() < SLACK
    del small


def test_subgraphs_share_a_workspace(growth):
    model = large_workspace(STATIC, subgraphs=3)
    assert LARGE - SLACK < growth() < LARGE + SLACK
    del model


def is_planned(capfd, stock, allocation):
    used_model(stock, allocation, 2, {"report": True}, x=(2, 3))
    mx.nd.waitall()
    return primitives(capfd.readouterr().err) != []


def test_plans_go_with_a_static_model(capfd):
    stock = S.tanh(S.var("x"))
    assert [is_planned(capfd, stock, STATIC) for _ in range(2)] == [True, True]


def test_plans_of_other_models_are_kept_within_a_bound(capfd):
    stock = S.tanh(S.var("x"))
    assert [is_planned(capfd, stock, {}) for _ in range(2)] == [True, False]
    deep = S.var("x")
    for _ in range(128):
        deep = S.softmax(deep)
    for rows in range(1, 66):
        used_model(deep, {}, 1, {}, x=(rows, 3))
    assert is_planned(capfd, stock, {})
