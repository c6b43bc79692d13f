"""Reductions, dropout and branches in chains, and chains before an operation."""

import fuseprim as fp
import numpy as np
import pytest
from libraries import f32, integers


def empty(lib, *shape, dtype=np.float32):
    return lib.put(np.full(shape, 77, dtype))


def test_a_product_gives_its_statistics(lib):
    a, b = integers(70, 24), integers(24, 40)
    sums, squares, largest = empty(lib, 40), empty(lib, 1, 40), empty(lib, 70, 1)
    chain = [("reduce", "sum", sums), "square", ("reduce", "sum", squares), ("restore", 0)]
    lib.check(fp.matmul(lib.put(a), lib.put(b), post_ops=[*chain, ("reduce", "max", largest)]), a @ b)
    lib.check(sums, (a @ b).sum(0))
    lib.check(squares, ((a @ b) ** 2).sum(0, keepdims=True))
    lib.check(largest, (a @ b).max(1, keepdims=True))


def test_restore_brings_back_the_type_too(lib):
    x, roots = lib.put(np.array([4, 9], np.int8)), empty(lib, 2)
    lib.check(fp.reorder(x, post_ops=["sqrt", ("store", roots), ("restore", 0)]), np.array([4, 9], np.int8))
    lib.check(roots, f32([2, 3]))


def test_dropout_keeps_where_the_uniform_number_reaches_p(lib):
    x = integers(37, 50)
    keeps = fp.uniform(np.empty((37, 50), np.float32), 2**63 + 5, 9) >= 0.5
    chain = [("dropout", 0.5, 2**63 + 5, 9)]
    lib.check(fp.reorder(lib.put(x), post_ops=chain), 2 * x * keeps)
    lib.check(fp.reorder(lib.permute(lib.put(x.T), 1, 0), post_ops=chain, order="K"), 2 * x * keeps)
    lib.check(fp.matmul(lib.put(x), lib.put(np.eye(50, dtype=np.float32)), post_ops=chain), 2 * x * keeps)


def test_seed_and_offset_may_be_arrays(lib):
    x, offset = lib.put(np.ones(1000, np.float32)), lib.put(np.array([0]))
    masks = []
    for step in (1, 2):
        fp.fill(offset, step)
        masks.append(
            lib.get(fp.reorder(x, post_ops=[("dropout", 0.25, lib.put(np.array(7, np.int32)), offset)]))
        )
        lib.check(fp.reorder(x, post_ops=[("dropout", 0.25, 7, step)]), masks[-1])
    assert all(200 < (mask == 0).sum() < 300 for mask in masks)
    assert 30 < ((masks[0] == 0) & (masks[1] == 0)).sum() < 100


def test_the_residual_step_works_in_place(lib):
    x, z, w = integers(6, 64), integers(6, 64, seed=1), integers(64)
    residual = lib.put(z)
    y = fp.rms_norm(lib.put(x), lib.put(w), pre_ops=[("add", residual), ("store", residual)])
    lib.check(residual, x + z)
    lib.check(y, (x + z) / np.sqrt(((x + z) ** 2).mean(1, keepdims=True) + f32(1e-5)) * w, rtol=1e-5)


def test_pre_ops_act_as_a_call_before(lib):
    x, z = lib.put(integers(4, 6, 8)), lib.put(integers(6, 8, seed=1))
    _, mean, variance = fp.layer_norm(x, return_statistics=True)
    chain = [("mul", z, {"scale": 0.5}), "gelu_tanh", ("dropout", 0.25, 1)]
    for call in (
        fp.softmax,
        fp.log_softmax,
        fp.batch_norm,
        lambda y, **options: fp.group_norm(y, 2, **options),
        lambda y, **options: fp.reduce("l2", y, (0, 2), **options),
        lambda y, **options: fp.reduce("argmax", y, 1, **options),
        lambda y, **options: fp.softmax_backward(x, y, **options),
        lambda y, **options: fp.layer_norm_backward(x, y, mean, variance, **options)[0],
        lambda y, **options: fp.layer_norm_backward(x, y, mean, variance, **options)[1],
    ):
        lib.check(call(x, pre_ops=chain), lib.get(call(fp.reorder(x, post_ops=chain))), rtol=1e-5)


def test_integer_pre_ops_stay_exact(lib):
    x = lib.put(np.array([2**20 + 1, 2**20], np.int32))
    lib.check(fp.reduce("sum", x, pre_ops=[("mul", x)]), np.int64((2**20 + 1) ** 2 + 2**40))
    lib.check(fp.reduce("max", x, pre_ops=[("mul", 0.5)]), f32(2**19 + 0.5))


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"post_ops": [("reduce", f32([0]))]}, ValueError, "takes alg, array"),
        ({"post_ops": [("reduce", "median", f32([0]))]}, ValueError, "median"),
        ({"post_ops": [("reduce", "sum", 0)]}, TypeError, "must be an array"),
        ({"post_ops": [("reduce", "sum", f32([0, 0, 0]))]}, ValueError, "does not broadcast"),
        ({"post_ops": [("dropout", 0.5)]}, ValueError, "takes p, seed"),
        ({"post_ops": [("dropout", -0.5, 1)]}, ValueError, "from 0 to 1"),
        ({"post_ops": [("dropout", 0.5, 1.5)]}, TypeError, "seed must be an int"),
        ({"post_ops": [("dropout", 0.5, 1, 2**64)]}, ValueError, "does not fit in 64 bits"),
        ({"post_ops": [("dropout", 0.5, f32([1]))]}, ValueError, "one s64 or s32"),
        ({"post_ops": [("restore", 0)]}, ValueError, "restore names step 0"),
        ({"pre_ops": "relu"}, TypeError, "pre_ops must be a list"),
        ({"pre_ops": ["rellu"]}, ValueError, "unknown pre-op 'rellu'"),
    ],
)
def test_bad_entries_are_named(options, kind, message):
    with pytest.raises(kind, match=message):
        fp.softmax(f32([1, 2]), **options)


def test_other_functions_take_no_pre_ops():
    with pytest.raises(TypeError, match="pre_ops"):
        fp.matmul(f32([1]), f32([1]), pre_ops=["relu"])


def test_restore_counts_the_callers_steps_in_a_normalized_fft(lib):
    y = fp.ifft(lib.put(np.ones(4, np.complex64)), post_ops=[("mul", 2), ("mul", 3), ("restore", 1)])
    lib.check(y, np.complex64([2, 0, 0, 0]))


def test_a_real_branch_makes_wide_integers_real(lib):
    branch = [("mul", 0.5), ("store", empty(lib, 1)), ("restore", 0)]
    lib.check(fp.reorder(lib.put(np.array([123456789])), post_ops=branch), f32([123456789]))
    lib.check(fp.reorder(lib.put(np.uint8([201])), post_ops=branch), np.uint8([201]))


def test_operands_are_read_before_a_reduce_or_an_early_store_writes_them(lib):
    scale = lib.put(f32([2]))
    y = fp.reorder(lib.put(f32([1, -6])), post_ops=[("div", scale), ("reduce", "abs_max", scale)])
    lib.check(y, f32([0.5, -3]))
    lib.check(scale, f32([3]))

    kept = lib.put(f32([10, 20]))
    lib.check(
        fp.softmax(lib.put(f32([1, 1])), pre_ops=[("store", kept)], post_ops=[("add", kept)]),
        f32([10.5, 20.5]),
    )
    lib.check(kept, f32([1, 1]))
