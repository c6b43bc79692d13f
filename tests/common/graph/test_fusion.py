"""Each fusion, pinned by the plan's steps, and checked against the same calls one by one."""

import re

import fuseprim as fp
import numpy as np
import pytest
from programs import B, Compiled, Program, T


@pytest.fixture
def p():
    return Program()


@pytest.fixture
def steps(p, engine):
    def check(tolerance=0):
        compiled = Compiled(p, engine)
        for values in ((2, 3), (3, 1)):
            compiled.check(values, tolerance)
        check.text = compiled.text
        return compiled.steps

    return check


def whole(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape)


def heads_of(p, x, count):
    return p.permute(p.reshape(x, (B, T, count, x.shape[-1] // count)), (0, 2, 1, 3))


def scratchpad_of(text):
    return int(re.search(r"scratchpad (\d+)", text)[1])


def test_a_chain_follows_a_product_through_a_reshape(p, steps):
    y = p.reshape(p.matmul(p.input((B * T, 8)), p.input((8, 16))), (B, T, 16))
    y = p.binary("add", y, p.input((T, 16)))  # no view of [B * T, 16] has this
    p.output(p.binary("mul", p.eltwise("relu", y), y))
    assert steps() == ["matmul"]


def test_a_value_with_other_readers_is_stored_on_the_way(p, steps):
    y = p.matmul(p.input((T, 8)), p.input((8, 16)))
    p.output(y, p.eltwise("relu", y))
    assert steps() == ["matmul"]


def test_maps_join_into_one_with_several_results(p, steps):
    x, y = p.input((B, T)), p.input((B, T))
    first, second = p.eltwise("square", x), p.eltwise("abs", y)
    p.output(p.binary("sub", first, second), p.binary("max", first, second))
    assert steps() == ["map"]


def test_a_result_is_written_transposed(p, steps):
    p.output(p.permute(p.matmul(p.input((T, 8)), p.input((8, 16))), (1, 0)))
    assert steps() == ["matmul"]


def test_a_norm_writes_windows(p, steps):
    y = p.reshape(p.norm("layer", p.input((B, 4, 4, 8))), (B, 2, 2, 2, 2, 8))
    p.output(p.matmul(p.reshape(p.permute(y, (0, 1, 3, 2, 4, 5)), (16 * B, 8)), p.input((8, 8))))
    assert steps(1e-5) == ["normalization", "matmul"]


def test_attention_needs_no_copy(p, steps):
    q = heads_of(p, p.input((B, T, 32)), 2)
    merged = p.reshape(p.permute(p.attention(q, q, q), (0, 2, 1, 3)), (B * T, 32))
    p.output(p.matmul(merged, p.input((32, 8))))
    assert steps(1e-5) == ["attention", "matmul"]


def test_results_go_straight_into_a_concat(p, steps):
    x = p.input((B, 8, T, 4))
    branches = [p.eltwise("relu", p.conv(x, p.input((8, 8, size, size)))) for size in (1, 3)]
    p.output(p.conv(p.concat(branches, 1), p.input((8, 16, 1, 1))))
    assert steps() == ["convolution"] * 3
    assert steps.text.count("f32 [2, 8, 3, 4] strides [192, 1, 64, 16]") == 2


def test_a_result_goes_straight_into_a_cache(p, steps):
    cache, x = p.input((B, 2, 8, 16)), p.input((B, 2, T, 16))
    rotated = p.new(
        "rotary", "halves", src=x, cos=p.input((T, 8)), sin=p.input((T, 8)), shape=x.shape, dtype="f32"
    )
    part = p.slice(cache, 2, 2, T)
    p.call("reorder", src=rotated, dst=part, writes=[part])
    assert steps() == ["rotary"]


def test_a_write_waits_for_earlier_readers(p, steps):
    x = p.input((T, 8))
    doubled = p.binary("add", x, x)
    p.call("matmul", src=p.input((T, 8)), weights=p.input((8, 8)), bias=None, dst=x, writes=[x])
    p.output(p.matmul(doubled, p.input((8, 8))), p.binary("sub", doubled, x))
    assert len(steps()) == 3


def test_a_residual_step_is_one_pass(p, steps):
    total = p.binary("add", p.input((T, 16), "bf16"), p.input((T, 16), "bf16"))
    p.output(p.reorder(p.norm("rms", p.reorder(total, "f32")), "bf16"), total)
    assert steps(1e-2) == ["normalization"]


def test_a_reduction_takes_chains_on_both_sides(p, steps):
    total = p.reduce("sum", p.eltwise("square", p.input((T, 16))), [1])
    p.output(p.eltwise("neg", total))
    assert steps() == ["reduction"]


def test_a_bias_gradient_comes_from_the_pass_that_makes_its_terms(p, steps):
    terms = p.binary("mul", p.input((256 * T, 64)), p.input((256 * T, 64)))
    p.output(terms, p.reduce("sum", terms, [0]))
    assert steps() == ["map"]


def test_dropout_keeps_its_mask_through_views(p, steps):
    y = p.matmul(p.input((B * T, 8)), p.input((8, 16)))
    dropout = [("dropout", 0.5, 5, 0)]
    p.output(
        p.reorder(p.reshape(y, (B, T, 16)), post_ops=dropout),
        p.reorder(p.permute(y, (1, 0)), post_ops=dropout),
    )
    assert steps() == ["matmul", "map"]


def test_dead_and_repeated_operations_go(p, steps):
    x, w = p.input((T, 8)), p.input((8, 8))
    p.norm("layer", x)
    p.output(p.binary("add", p.matmul(x, w), p.matmul(x, w)))
    assert steps() == ["matmul"]


def test_masks_and_positions_are_recomputed_in_their_readers(p, steps):
    rows = p.new("iota", 0, 0, 1, shape=(T, 1), dtype="s64")
    padding = p.binary(
        "mul", p.reorder(p.input((B, 1, T), "bool"), "f32"), p.new("fill", -4, shape=(), dtype="f32")
    )
    for _ in range(2):
        scores = p.binary(
            "add", p.binary("add", p.input((B, T, T)), padding), p.binary("sub", p.input((B, T, T)), rows)
        )
        p.output(p.new("softmax", "plain", 2, src=scores, shape=scores.shape, dtype="f32"))
    assert steps(1e-5) == ["softmax", "softmax"]


def test_layers_share_the_summary_of_their_mask(p, steps):
    x, mask = p.input((B, 2, T, 16)), p.input((B, 1, T, T))
    p.output(p.attention(p.attention(x, x, x, mask), x, x, mask))
    assert steps(1e-5) == ["mask_summary", "attention", "attention"]


@pytest.mark.parametrize("keeps_products", [False, True])
def test_a_gate_is_one_product(p, steps, keeps_products):
    x = p.input((B * T, 64), "bf16")
    gate, up = (
        p.reshape(p.matmul(x, p.permute(p.input((32, 64), "bf16"), (1, 0))), (B, T, 32)) for _ in range(2)
    )
    p.output(p.binary("mul", up, p.eltwise("swish", gate, 1)), *[gate, up] * keeps_products)
    assert steps(1e-2) == ["gated_matmul"]


def test_two_products_of_few_rows_share_a_launch(p, steps, engine):
    x = p.input((2, 64), "bf16")
    p.output(*(p.matmul(x, p.permute(p.input((32, 64), "bf16"), (1, 0))) for _ in range(2)))
    assert steps() == (["gated_matmul"] if engine.kind == "cuda" else ["matmul", "matmul"])


def test_a_loss_reads_its_logits_before_their_cast(p, steps):
    logits = p.reorder(p.matmul(p.input((T, 8), "bf16"), p.input((8, 16), "bf16")), "f32")
    tensors = {"src": logits, "labels": p.input((T,), "s64", high=1), "weights": None}
    p.output(p.new("cross_entropy", 1, fp.CrossEntropyParams(), shape=(T,), dtype="f32", **tensors))
    assert steps(1e-5) == ["matmul", "cross_entropy"] and "bf16 [3, 16]" in steps.text


def in_groups(p, x, columns):
    scales = p.constant(whole(2, columns, seed=1), "f16")
    return p.matmul(
        x,
        p.constant(whole(64, columns, seed=columns), "s8"),
        attr=lambda desc_of: fp.Attr().set_quantization(
            fp.Arg.WEIGHTS, fp.Quantization(desc_of(scales), None, (32, 1))
        ),
        args={fp.Arg.scales(fp.Arg.WEIGHTS): scales},
    )


def with_bias(p, x, columns):
    return p.matmul(x, p.constant(whole(64, columns, seed=columns)), p.constant(whole(columns)))


@pytest.mark.parametrize("product", [with_bias, in_groups])
def test_products_of_constants_merge_and_so_do_their_rotations(p, steps, product):
    x, tables = p.input((B * T, 64)), {"cos": p.input((T, 8)), "sin": p.input((T, 8))}
    q, k, v = (heads_of(p, product(p, x, 16 * count), count) for count in (4, 2, 2))
    q, k = (p.new("rotary", "halves", src=each, shape=each.shape, dtype="f32", **tables) for each in (q, k))
    p.output(p.reduce("max", q, [3]), p.reduce("max", k, [3]), p.reduce("min", v, [3]))
    assert steps() == ["matmul", "rotary", *["reduction"] * 3]


@pytest.mark.parametrize("heads", [(4, 2), (2, 2), (2, 1), (1, 1)])
def test_products_write_side_by_side_for_one_rotation(p, steps, heads):
    x, tables = p.input((B * T, 64)), {"cos": p.input((T, 8)), "sin": p.input((T, 8))}
    parts = [heads_of(p, p.matmul(x, p.input((64, 16 * count))), count) for count in heads]
    q, k = (p.new("rotary", "halves", src=each, shape=each.shape, dtype="f32", **tables) for each in parts)
    p.output(p.attention(q, k, k))
    assert steps(1e-3) == ["matmul", "matmul", "rotary", "attention"]


def test_a_norm_computes_its_quantization(p, steps):
    y, q, scales = p.norm("rms", p.input((T, 32))), p.tensor((T, 32), "f8_e4m3"), p.tensor((T, 1))

    def attr(desc_of):
        return fp.Attr().set_computed_quantization(fp.Quantization(desc_of(scales), None, (1, 32)))

    p.call("reorder", src=y, dst=q, writes=[q, scales], attr=attr, args={fp.Arg.scales(fp.Arg.DST): scales})
    p.output(q, scales)
    assert steps(1e-5) == ["normalization"]


@pytest.mark.parametrize(("is_constant", "before"), [(True, []), (False, ["concat"] * 4)])
def test_batch_norms_fold_together(p, steps, is_constant, before):
    x = p.input((B, 8, T, 4))
    for layer in range(3):
        w, *vectors = (
            p.constant(whole(*shape, seed=layer)) if is_constant else p.input(shape)
            for shape in [(8, 8, 1, 1), *[(8,)] * 3]
        )
        variance = p.constant([3] * 8) if is_constant else p.input((8,), high=1)
        x = p.eltwise("relu", p.norm("batch", p.conv(x, w), *vectors, variance))
    p.output(x)
    assert sorted(steps(1e-5)) == [*before, *["convolution"] * 3]


@pytest.mark.parametrize("is_read_again", [False, True])
def test_a_bias_joins_a_batch_norm_unless_others_read_the_product(p, steps, is_read_again):
    product = p.matmul(p.input((B * T, 4)), p.input((4, 8)), p.input((8,)))
    p.output(p.norm("batch", product, *(p.input((8,)) for _ in range(3)), p.input((8,), high=1)))
    if is_read_again:
        p.output(product)
    assert steps(1e-5).count("matmul") == 1


@pytest.mark.parametrize("gate", [0, 16])
@pytest.mark.parametrize("is_constant", [False, True])
def test_the_halves_of_a_product_make_a_gate(p, steps, gate, is_constant):
    w = p.constant(whole(8, 32)) if is_constant else p.input((8, 32), order=(1, 0))
    y = p.reshape(p.matmul(p.input((B * T, 8)), w, p.input((32,))), (B, T, 32))
    p.output(p.binary("mul", p.slice(y, 2, 16 - gate, 16), p.eltwise("relu", p.slice(y, 2, gate, 16))))
    assert steps() == ["gated_matmul"]


def test_small_maps_share_a_launch(p, steps):
    for _ in range(3):
        counter = p.input((), "s64")
        p.output(p.binary("add", p.input((1,), "s64"), counter))
        p.call("reorder", src=counter, dst=counter, writes=[counter], post_ops=[("binary_scalar", "add", 1)])
    assert steps() == ["map"]


@pytest.mark.parametrize(("shares", "count"), [(True, 1), (False, 2)])
def test_large_intermediates_merge_only_for_a_shared_load(p, steps, shares, count):
    x, w = p.input((T, 16384)), p.input((16384, 2))
    for y in p.eltwise("relu", x), p.eltwise("abs", x if shares else p.input(x.shape)):
        p.output(p.matmul(y, w))
    assert steps() == ["map"] * count + ["matmul"] * 2


def test_grouped_products_gather_their_own_rows(p, steps):
    indices, ends = p.constant([2, 0, 1, 1, 2], "s32"), p.constant([2, 5], "s32")
    rows = p.new("gather", "slices", 0, src=p.input((3 * T, 16)), indices=indices, shape=(5, 16), dtype="f32")
    for _ in range(2):
        tensors = {"src": rows, "weights": p.input((2, 16, 8)), "ends": ends, "indices": None, "bias": None}
        p.output(p.new("grouped_matmul", shape=(5, 8), dtype="f32", **tensors))
    assert steps() == ["grouped_matmul"] * 2


def test_what_follows_from_constants_is_computed_once(p, steps):
    table = p.matmul(p.constant(whole(8, 8)), p.constant(whole(8, 4)))
    p.output(p.binary("add", p.input((T, 4)), p.slice(p.eltwise("abs", table), 0, 0, T)))
    assert steps() == ["map"] and "derived constants 128 bytes" in steps.text


def test_intermediates_share_their_memory(p, steps):
    x = p.input((64 * T, 64))
    for _ in range(6):
        x = p.norm("layer", x)
    p.output(x)
    assert steps(1e-4) == ["normalization"] * 6
    assert scratchpad_of(steps.text) < 2 * 192 * 64 * 4


def rounded(engine, build, x):
    p = Program()
    p.output(build(p, *(p.input(each.shape) for each in x)))
    compiled = Compiled(p, engine)
    return compiled.run(compiled.examples, x)[-1].astype(float), len(compiled.steps)


def test_a_cast_rounds(engine):
    x = [np.array([0.9999], np.float32)]
    assert rounded(engine, lambda p, x: p.eltwise("floor", p.reorder(x, "f16")), x) == (1, 1)


@pytest.mark.parametrize("negates", [False, True])
def test_equal_sides_cancel(engine, negates):
    def difference(p, x, w, same):
        left, right = (
            p.matmul(p.reorder(x, "bf16"), p.reorder(w, "bf16")),
            p.matmul(p.reorder(x, "bf16"), p.reorder(same, "bf16")),
        )
        return p.binary("add", p.eltwise("neg", left), right) if negates else p.binary("sub", left, right)

    x, w = np.array([[255, 3]], np.float32), np.array([[255], [1]], np.float32)
    assert rounded(engine, difference, [x, w, w])[0] == 0


@pytest.mark.parametrize("fills_first", [False, True])
def test_a_comparison_with_a_number_sees_the_rounded_value(engine, fills_first):
    def saturates(p, x):
        sides = [p.eltwise("logistic", x, dtype="bf16"), p.new("fill", 1, shape=(1,), dtype="bf16")]
        return p.binary("eq", *sides[:: -1 if fills_first else 1], dtype="bool")

    assert rounded(engine, saturates, [np.array([7], np.float32)]) == (1, 1)


def test_integers_stay_exact_beside_floats(p, steps):
    large = p.reorder(p.input((T,), "s64"), post_ops=[("binary_scalar", "add", 2**40)])
    odd = p.reorder(large, post_ops=[("binary_scalar", "remainder", 2)])
    p.output(large, p.binary("add", p.input((T,)), odd))
    assert steps() == ["map", "map"]


@pytest.mark.parametrize("dtype", ["bool", "s8"])
def test_an_integer_has_no_negative_zero(engine, dtype):
    def inverse(p):
        return p.eltwise("reciprocal", p.new("fill", -0.0, shape=(1,), dtype=dtype), dtype="f32")

    assert rounded(engine, lambda p, x: p.binary("add", x, inverse(p)), [np.ones(1, np.float32)])[0] == np.inf
