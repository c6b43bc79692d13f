"""Scales and zero points by group, given and computed."""

import fuseprim as fp
import ml_dtypes
import nibbles
import numpy as np
import pytest
from libraries import DTYPES, f32, integers
from nibbles import VALUES, codes, spread

E8M0 = ml_dtypes.float8_e8m0fnu


def powers(*shape, seed=0):
    return 2.0 ** (codes(*shape, below=4, seed=seed) - f32(2))


def test_a_partial_last_group(lib):
    w = nibbles.put(lib, np.array([[1, 2, 3], [4, 5, 6]]), "u4").T
    result = fp.matmul(
        lib.put(f32([1, 1, 1])), w, weights_scale=lib.put(f32([[1], [10]])), weights_groups=(2, 1)
    )
    lib.check(result, f32([33, 69]))


@pytest.mark.parametrize("scale_type", [np.float32, np.float16, DTYPES["bf16"], DTYPES["f8_e4m3"], E8M0])
@pytest.mark.parametrize("zero_point_type", ["u4", np.int8, np.float16])
def test_parameters_of_any_type_and_strides_are_read_in_place(lib, scale_type, zero_point_type, monkeypatch):
    if lib.missing_types and np.dtype(scale_type).kind != "f":
        pytest.skip("not every CuPy has this type")
    monkeypatch.delattr(fp._schedule.Schedule, "copy")
    x, q, scales, zeros = integers(3, 40), codes(6, 40), powers(6, 3), codes(6, 3)
    result = fp.matmul(
        lib.put(x),
        nibbles.put(lib, q, "u4").T,
        weights_scale=lib.put(scales.astype(scale_type)).T,
        weights_zero_point=(
            nibbles.put(lib, zeros, "u4")
            if zero_point_type == "u4"
            else lib.put(zeros.astype(zero_point_type))
        ).T,
        weights_groups=(16, 1),
    )
    lib.check(result, x @ ((f32(q) - spread(zeros, [16], q.shape)) * spread(scales, [16], q.shape)).T)


@pytest.mark.parametrize("given", [lambda lib, x: x.tolist(), lambda lib, x: lib.put(x.astype(np.int64))])
def test_parameters_of_other_kinds_are_converted(lib, given):
    q, scales, zeros = codes(2, 5), codes(2, 3, seed=1), codes(2, 3, seed=2)
    result = fp.reorder(
        lib.put(q), src_scale=given(lib, scales), src_zero_point=given(lib, zeros), src_groups=2
    )
    lib.check(result, (f32(q) - spread(zeros, [2], q.shape)) * spread(scales, [2], q.shape))


def test_a_real_zero_point_gives_a_real_result(lib):
    lib.check(fp.reorder(lib.put(np.uint8([1, 2])), src_zero_point=0.5), f32([0.5, 1.5]))


def test_blocks_on_both_sides(lib):
    a, b, of_a, of_b = integers(3, 20), integers(20, 6), powers(3, 3), powers(3, 2)
    options = {"src_scale": lib.put(of_a), "src_groups": (1, 8), "weights_groups": (8, 4)}
    result = fp.matmul(
        lib.put(a.astype(np.int8)), lib.put(b.astype(np.int8)), weights_scale=lib.put(of_b), **options
    )
    lib.check(result, (a * spread(of_a, [8], a.shape)) @ (b * spread(of_b, [8, 4], b.shape)))


def quantized(lib, *shape, seed=0):
    """Weights [..., K, N] that are dense along K, and their values."""
    *stack, k, n = shape
    q, scales = codes(*stack, n, k, seed=seed), powers(*stack, -(-k // 16), n, seed=seed)
    values = f32(VALUES["s4"][q]).swapaxes(-1, -2) * spread(scales, [16, 1], shape)
    return fp.Quantized(nibbles.put(lib, q, "s4").mT, lib.put(scales), groups=(16, 1)), values


def test_each_weight_of_a_gate_has_its_own_groups(lib):
    x, (gate, g), (up, u) = integers(3, 40), quantized(lib, 40, 6), quantized(lib, 40, 6, seed=1)
    wanted = np.maximum(x @ g, 0) * (x @ u)
    lib.check(fp.gated_matmul(lib.put(x), gate, up, "relu"), wanted)
    result = fp.gated_matmul(lib.put(x), gate, up.data, "relu", up_scale=up.scales, up_groups=(16, 1))
    lib.check(result, wanted)


def test_quantized_stands_for_an_array(lib):
    x, (w, values) = integers(3, 40), quantized(lib, 40, 6)
    assert (w.shape, w.ndim, w.dtype, w.T.shape) == ((40, 6), 2, "s4", (6, 40))
    lib.check(fp.reorder(w.T), values.T)
    lib.check(fp.matmul(w.T, lib.put(x).T), values.T @ x.T)
    lib.check(fp.gather(w.T, lib.put([5, 0])), values.T[[5, 0]])
    lib.check(fp.reorder(lib.put(values), post_ops=[("add", w)]), 2 * values)
    with pytest.raises(ValueError, match="has its own scales"):
        fp.matmul(lib.put(x), w, weights_scale=2)


def test_packed_narrow_weights(lib):
    x, (w, values) = integers(3, 41), quantized(lib, 41, 6)
    options = {"weights_scale": w.scales, "weights_groups": w.groups}
    packed = fp.pack_weights(fp.matmul, lib.put(x), fp.reorder(w.data), **options)
    lib.check(fp.matmul(lib.put(x), packed, **options), x @ values)
    lib.check(fp.matmul(lib.put(x[0]), fp.pack_weights(fp.matmul, lib.put(x), w)), x[0] @ values)


@pytest.mark.parametrize("function", [fp.conv, fp.conv_transpose])
def test_a_zero_point_for_each_channel_of_a_convolution(lib, function):
    x, w, zeros = integers(1, 4, 5, dtype=np.int8), codes(4, 2, 3), codes(4)
    is_transposed = function is fp.conv_transpose
    of_each = zeros.reshape(2, 2).repeat(2, 0)[:, :, None] if is_transposed else zeros[:, None, None]
    wanted = function(f32(x), f32(w) - of_each, padding=1, groups=2)
    result = function(lib.put(x), lib.put(w), padding=1, groups=2, weights_zero_point=lib.put(zeros))
    lib.check(result, wanted.astype(np.int32))


def test_given_scales_of_the_result_divide(lib):
    options = {"dst_scale": lib.put(f32([[2, 0.5]])), "dst_zero_point": 3, "dst_groups": 2}
    lib.check(fp.reorder(lib.put(f32([[4, -2, 1]])), dtype="u8", **options), np.uint8([[5, 2, 5]]))


def test_quantize(lib):
    x = f32([[14, -2, 0, 0, -3.5], [1, 7, -28, 8, 0]])
    q, scales = fp.quantize(lib.put(x), "s4", (1, 2))
    np.testing.assert_array_equal(nibbles.get(lib, q), [[7, -1, 0, 0, -7], [1, 7, -7, 2, 0]])
    np.testing.assert_array_equal(lib.get(scales)[[0, 0, 1, 1], [0, 2, 0, 1]], [2, 0.5, 1, 4])
    lib.check(fp.reorder(fp.Quantized(q, scales, groups=(1, 2))), x)


@pytest.mark.parametrize(("groups", "blocks"), [(None, (1, 1)), (-1, (4, 1)), ((-1, 1), (1, 6)), (9, (4, 1))])
def test_whole_axes(lib, groups, blocks):
    x = integers(4, 6)
    _, scales = fp.quantize(lib.put(x), "s8", groups)
    axes = tuple(axis for axis in (0, 1) if blocks[axis] == 1)
    lib.check(scales, abs(x).max(axes, keepdims=True) / f32(127), rtol=1e-6)


def test_asymmetric(lib):
    x = f32([[-3, 12, 0, 4], [0, 30, 2, 8]])
    q, scales, zero_points = fp.quantize(lib.put(x), "u4", -1, symmetric=False, scale_dtype="f16")
    lib.check(scales, np.float16([[1], [2]]))
    np.testing.assert_array_equal(nibbles.get(lib, zero_points), [[3], [0]])
    lib.check(fp.reorder(fp.Quantized(q, scales, zero_points)), x)


def test_mx_scales_are_an_e8m0_array(lib):
    if lib.missing_types:
        pytest.skip("not every CuPy has e8m0")
    x = f32(VALUES["f4_e2m1"][np.arange(64) % 16]) * f32([0.25, 8]).repeat(32)
    q, scales = fp.quantize(lib.put(x), "f4_e2m1", 32, scale_dtype="e8m0")
    lib.check(scales, f32([0.25, 8]).astype(E8M0))
    lib.check(fp.reorder(q, src_scale=scales, src_groups=32), x)


@pytest.mark.parametrize(
    "function",
    [
        fp.rms_norm,
        lambda x, **options: fp.binary("mul", x, 3, **options),
        lambda x, **options: fp.matmul(x, x.T, **options),
        lambda x, **options: fp.conv(x, x[:, :, None], **options),
    ],
)
def test_any_function_computes_the_scales_of_its_result(lib, function):
    x = lib.put(integers(8, 8))
    exact = lib.get(function(x))
    q, scales = function(x, dtype="s8", quantize=4)
    lib.check(scales, abs(exact).reshape(8, 2, 4).max(-1) / 127, rtol=1e-6)
    steps = spread(lib.get(scales), [4], exact.shape)
    assert (abs(lib.get(q) * steps - exact) <= 0.501 * steps).all()


def test_computed_parameters_go_where_they_are_wanted_and_come_before_further_results(lib):
    x = lib.put(integers(4, 8))
    out, scales, zeros = (
        lib.put(codes(4, 8)),
        lib.put(np.zeros((2, 4), np.float16)).T,
        lib.put(f32(codes(4, 2))),
    )
    options = {"out": out, "scales_out": scales, "zero_points_out": zeros, "return_statistics": True}
    *given, mean_square = fp.rms_norm(x, quantize=4, **options)
    assert [id(each) for each in given] == [id(out), id(scales), id(zeros)] and mean_square.shape == (4,)
    lib.check(fp.reorder(fp.Quantized(*given, groups=4)), lib.get(fp.rms_norm(x)), rtol=0.01)


def test_the_attributes_read_back():
    scales, zeros = fp.MemoryDesc((2, 3), "bf16", (1, 2)), fp.MemoryDesc((), "u4")
    attr = fp.Attr().set_quantization(fp.Arg.WEIGHTS, fp.Quantization(scales, zeros, (32, 1)))
    attr.set_computed_quantization(fp.Quantization(scales, groups=[8]))
    given, computed = attr.get_quantization(fp.Arg.WEIGHTS), attr.get_computed_quantization()
    assert (given.scales, given.zero_points, given.groups) == (scales, zeros, (32, 1))
    assert (computed.scales, computed.zero_points, computed.groups) == (scales, None, (8,))
    assert attr.get_quantization(fp.Arg.SRC).scales is None


@pytest.mark.parametrize(
    ("groups", "blocks"),
    [(1, (-1, 1, -1)), (1, (4, 2, 1)), (2, (1, -1, -1)), (2, (-1, 1, -1)), (2, (2, 2, 2)), (3, (4, 1, -1))],
)
def test_parameters_of_a_transposed_convolution_go_by_the_given_weights(lib, groups, blocks):
    x, q = lib.put(integers(1, 6, 4)), codes(6, 3, 3)
    sizes = [size if block < 0 else block for size, block in zip(q.shape, blocks, strict=True)]
    counts = [-(-size // block) for size, block in zip(q.shape, sizes, strict=True)]
    scales, zeros = powers(*counts), codes(*counts)
    values = (f32(q) - spread(zeros, sizes, q.shape)) * spread(scales, sizes, q.shape)
    wanted = lib.get(fp.conv_transpose(x, lib.put(values), groups=groups))
    w = fp.Quantized(lib.put(q), lib.put(scales), nibbles.put(lib, zeros, "u4"), blocks)
    lib.check(fp.conv_transpose(x, w, groups=groups), wanted)
    options = {"weights_scale": w.scales, "weights_zero_point": w.zero_points, "weights_groups": blocks}
    lib.check(fp.conv_transpose(x, w.data, groups=groups, **options), wanted)


def test_a_vector_and_an_array_for_a_transposed_convolution(lib):
    x, w = lib.put(f32([[[1], [1]]])), lib.put(np.int8([[[1], [1]], [[2], [2]]]))
    by_input = lib.put(f32([[[1]], [[0]]]))
    lib.check(fp.conv_transpose(x, w, weights_scale=by_input), f32([[[1], [1]]]))
    result = fp.conv_transpose(x, w, weights_scale=[1, 10], weights_zero_point=by_input)
    lib.check(result, f32([[[2], [20]]]))


def test_a_vector_in_quantized_is_refused_where_the_option_means_another_axis(lib):
    a, cube, scales = lib.put(np.ones((2, 2), np.int8)), lib.put(codes(2, 2, 2)), lib.put(f32([1, 10]))
    lib.check(fp.matmul(a, fp.Quantized(a, scales)), lib.get(fp.matmul(a, a, weights_scale=scales)))
    lib.check(fp.matmul(fp.Quantized(a, scales[:, None]), a), lib.get(fp.matmul(a, a, src_scale=scales)))
    heads = lib.put(integers(2, 2, 2, 2))
    for function, *arguments in [
        (fp.matmul, fp.Quantized(a, scales), a),
        (fp.matmul, fp.Quantized(a, None, [1, 2]), a),
        (fp.conv, fp.Quantized(cube, scales), cube),
        (fp.conv, cube, fp.Quantized(cube, scales)),
        (fp.conv_transpose, cube, fp.Quantized(cube, scales)),
        (fp.attention, heads, fp.Quantized(heads, scales), heads),
        (fp.attention, heads, heads, fp.Quantized(heads, lib.put(powers(2, 2, 2)))),
    ]:
        with pytest.raises(ValueError, match="lies along the last axes"):
            function(*arguments)


@pytest.mark.parametrize(
    "index",
    [
        1,
        -1,
        np.s_[1:, 4:],
        np.s_[0, 5:7],
        np.s_[None, ..., 3],
        np.s_[:, -1, ::2],
        np.s_[1, 9, 2],
        np.s_[:, :0],
    ],
)
def test_indexing_quantized_keeps_its_scales(lib, index):
    w = fp.Quantized(lib.put(codes(2, 10, 5)), lib.put(powers(2, 3, 5)), lib.put(codes(5)), (4, 1))
    lib.check(fp.reorder(w[index]), np.asarray(lib.get(fp.reorder(w))[index]))


def test_quantized_experts_are_a_sequence(lib):
    experts, values = quantized(lib, 3, 40, 6)
    assert len(experts) == len(experts.data) == 3
    for expert, wanted in zip(experts, values, strict=True):
        lib.check(fp.reorder(expert[16:]), wanted[16:])
    with pytest.raises(IndexError, match="start at a multiple of 16"):
        experts[0, 8:]
    with pytest.raises(IndexError):
        experts[3]


@pytest.mark.parametrize(("axis", "indices"), [(0, [[2, -1]]), (1, [[4], [-6]]), (2, 3)])
def test_a_gather_from_a_permuted_table_converts_only_what_it_takes(lib, axis, indices, monkeypatch):
    parts = (lib.put(codes(3, 6, 4)), lib.put(powers(3, 2, 4)), 3, (3, 1))
    table = fp.Quantized(*parts, permutation=lib.put(np.array([3, 0, 5, 1, 2, 4])))
    values = lib.get(fp.reorder(table))
    lib.check(fp.reorder(table[1, :, 2]), values[1, :, 2])
    with pytest.raises(IndexError, match="is permuted"):
        table[:, 1]
    monkeypatch.delattr(fp._permuted, "restore")
    result = fp.gather(table, lib.put(np.array(indices)), axis, post_ops=[("add", 1)])
    lib.check(result, values.take(indices, axis) + 1)


def test_results_of_4_bits_and_rank_0(lib):
    x = nibbles.put(lib, np.array([1, 5, 2]), "s4")
    for result, wanted in [
        (fp.reduce("max", x), 5),
        (fp.gather(x, lib.put(np.array(2))), 2),
        (fp.quantize(lib.put(f32(3)), "s4")[0], 7),
        (fp.matmul(x[:2], lib.put(np.int8([1, 1])), dtype="s4"), 6),
    ]:
        assert result.shape == () and lib.get(result.bytes) == wanted
        lib.check(fp.reorder(result, dtype="s8"), np.array(wanted, np.int8))


def test_a_zero_point_beyond_s32_is_refused_at_each_call():
    x, zeros = codes(2), np.array([1, 2], np.int64)
    fp.reorder(x, src_zero_point=zeros)
    zeros[1] = 2**40
    with pytest.raises(ValueError, match=f"src_zero_point holds {2**40}, outside the range of s32"):
        fp.reorder(x, src_zero_point=zeros)


def test_a_zero_point_beyond_s32_fails_on_a_gpu_too(gpu):
    x = gpu.put(np.int8([1, 2]))
    gpu.check(fp.reorder(x, src_zero_point=gpu.put(np.int64([-5, 7])), dtype="s32"), np.int32([6, -5]))
    with pytest.raises(ValueError, match=f"{2**31} .* zero points, they must fit s32"):
        fp.synchronize(fp.reorder(x, src_zero_point=gpu.put(np.int64([0, 2**31]))))


def test_messages():
    x = integers(2, 2)
    with pytest.raises(TypeError, match=r"got a tuple.*fp\.Quantized"):
        fp.matmul(x, fp.quantize(x, "s8"))
    with pytest.raises(TypeError, match=r"got array\(\[1, 2\]\)"):
        fp.quantize(x, "s8", np.array([1, 2]))
    with pytest.raises(TypeError, match=r"unsupported dtype e4m3.* f8_e4m3 "):
        fp.quantize(x, "e4m3")


def test_both_weights_of_a_gate_are_packed(lib):
    x, (gate, g), (up, u) = integers(3, 40), quantized(lib, 40, 6), quantized(lib, 40, 6, seed=1)
    for weights in ((gate, up), (lib.put(g), lib.put(u))):
        packed = fp.pack_weights(fp.gated_matmul, lib.put(x), *weights, "relu")
        lib.check(fp.gated_matmul(lib.put(x), *packed, "relu"), np.maximum(x @ g, 0) * (x @ u))
