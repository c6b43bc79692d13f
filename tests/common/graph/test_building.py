"""What a graph refuses, and what it tells of itself."""

import sys

import fuseprim as fp
import numpy as np
import pytest
from fuseprim import MemoryDesc, PrimitiveDesc

ENGINE = fp.Engine()
STREAM = fp.Stream(ENGINE)


@pytest.fixture
def g():
    return fp.Graph(ENGINE)


def negate(g, x, dst=None, name=""):
    dst = dst or g.add_tensor(g.shape_of(x), x.dtype)
    g.add_operation(PrimitiveDesc.eltwise(ENGINE, "neg", 0, 0, x, dst), name=name)
    return dst


def run(g, *arrays):
    g.execute(STREAM, [fp.Memory.from_array(ENGINE, each) for each in arrays])
    return arrays[-1].tolist()


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def product_into_its_source(g, x):
    g.add_operation(PrimitiveDesc.matmul(ENGINE, x, g.add_input((4, 4), "f32"), None, x))


def dropout_without_its_seed(g, x):
    attr = fp.Attr().set_post_ops(fp.PostOps().append_dropout(0.5, 0, 0, "seed"))
    g.add_operation(PrimitiveDesc.reorder(ENGINE, x, x, attr))


def with_weights_in_any_layout(g, x):
    desc = PrimitiveDesc.matmul(ENGINE, x, MemoryDesc.any((4, 4), "f32"), None, g.add_tensor((2, 4), "f32"))
    g.add_operation(desc, {fp.Arg.WEIGHTS: g.add_input((4, 4), "f32")})


# x is an input [s0, 4], whose s0 has the example 2.
REFUSED = {
    "eltwise #0: src is a tensor that no operation has written": lambda g, x: negate(
        g, g.add_tensor((2,), "f32")
    ),
    "mine: dst is a constant": lambda g, x: negate(
        g, x, g.add_constant(fp.Memory(ENGINE, MemoryDesc((2, 4), "f32"))), "mine"
    ),
    "eltwise #0: src is another graph's": lambda g, x: negate(
        g, fp.Graph(ENGINE).add_input((2, 4), "f32"), x
    ),
    "eltwise #0: dst has no placeholder": lambda g, x: negate(g, x, MemoryDesc((2, 4), "f32")),
    "dst is a reshape that takes a copy": lambda g, x: negate(
        g, x, g.reshape(g.permute(x, (1, 0)), g.shape_of(x))
    ),
    "matmul #0: dst is at the address of src": product_into_its_source,
    "post-op 0 seed has no placeholder": dropout_without_its_seed,
    "takes no layout any": with_weights_in_any_layout,
    "it takes no bias": lambda g, x: g.add_operation(PrimitiveDesc.reorder(ENGINE, x, x), {fp.Arg.BIAS: x}),
    "src must be f32 .2, 4., got s8": lambda g, x: g.add_operation(
        PrimitiveDesc.reorder(ENGINE, x, x), {fp.Arg.SRC: g.add_input((2, 4), "s8")}
    ),
    "only that graph can run it": lambda g, x: fp.Primitive(PrimitiveDesc.reorder(ENGINE, x, x)),
    "cannot reshape .s0, 4. to .7.": lambda g, x: g.reshape(x, (7,)),
    "no permutation": lambda g, x: g.permute(x, (0, 0)),
    "a slice of 3 from 1 in steps of 2 is outside axis 1": lambda g, x: g.slice(x, -1, 1, 3, 2),
    "a slice of s0 from -s0 . 3": lambda g, x: g.slice(x, 0, 3 - g.shape_of(x)[0], g.shape_of(x)[0]),
    "step must be": lambda g, x: g.slice(x, 0, 0, 1, 0),
    "does not broadcast to .2, 8.": lambda g, x: g.broadcast(x, (2, 8)),
    "does not lie within": lambda g, x: g.reinterpret(x, (32,), "u8", byte_offset=1),
    "byte 2 is not aligned for f32": lambda g, x: g.reinterpret(x, (1,), "f32", byte_offset=2),
    "output 0 .* overlaps itself": lambda g, x: g.add_output(x, (1, 1)),
    "negative size": lambda g, x: g.add_tensor((g.shape_of(x)[0] - 3,), "f32"),
    "overflows": lambda g, x: g.shape_of(x)[0] * 2**60,
    "not compiled yet": lambda g, x: g.plan([2]),
    "give others to its operations": lambda g, x: fp.Graph(ENGINE, fp.Attr().set_math_mode("tf32")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_leaves_the_graph_usable(g, message):
    x = g.add_input((g.add_size(2), 4), "f32")
    with pytest.raises(ValueError, match=message):
        REFUSED[message](g, x)
    g.add_output(negate(g, x))
    g.compile(STREAM)
    assert ": 1 step," in g.plan([5]).text
    with pytest.raises(ValueError, match="compiled already"):
        g.add_size(1)


def test_other_sizes_are_checked_as_the_examples_were(g):
    first, second, depth, one = (g.add_size(each) for each in (3, 3, 4, 1))
    x, y, z = (g.add_input((rows, 4), "f32") for rows in (first, second, one))
    total, scaled, product = (g.add_tensor((first, 4), "f32") for _ in range(3))
    g.add_operation(PrimitiveDesc.binary(ENGINE, "add", x, y, total), name="total")
    g.add_operation(PrimitiveDesc.binary(ENGINE, "mul", total, z, scaled), name="scaled")
    g.add_operation(PrimitiveDesc.matmul(ENGINE, scaled, g.add_input((depth, 4), "f32"), None, product))
    g.add_output(product)
    g.compile(STREAM)
    for values, message in {
        (5, 6, 4, 1): "total: .s1, 4. does not broadcast to .s0, 4.; the sizes are s0 = 5, s1 = 6",
        (5, 5, 4, 5): "scaled: .s3, 4. does not broadcast",
        (5, 5, 3, 1): "matmul #2: matmul: src .5, 4. has K = 4",
        (5, 5, 4): "has 4 sizes, got 3",
        (-1, 5, 4, 1): "a size must be from 0",
    }.items():
        with pytest.raises(ValueError, match=message):
            g.plan(values)
    assert g.plan((5, 5, 4, 1)).desc_of(4) == MemoryDesc((5, 4), "f32")


def test_arguments_are_checked():
    g = fp.Graph(ENGINE, fp.Attr().set_pointer_alignment(16))
    g.add_output(negate(g, g.add_input((g.add_size(4),), "f32")))
    g.compile(STREAM)
    x, y, plan = floats(4), floats(5), g.plan([4])
    for message, call in {
        "output 0 must be f32 .4., got f32 .5.": lambda: run(g, x, y),
        "input 0 must have 1 dims": lambda: run(g, floats(2, 2), x),
        "1 inputs and 1 outputs, got 1": lambda: plan.execute(STREAM, [x]),
        "output 0 is at the address of input 0": lambda: plan.execute(STREAM, [x, x]),
        "output 0 has a null address": lambda: plan.execute(STREAM, [x, None]),
        "input 0 must be aligned to 16": lambda: plan.execute(STREAM, [y[1:], x]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert x.tolist() == [0, 1, 2, 3]


def test_sizes_come_from_dims_and_strides(g):
    rows, pitch = g.add_size(2), g.add_size(8)
    x = g.add_input((rows, 2), "f32", (pitch, -1))
    g.add_output(g.slice(x, 0, rows // 2, (rows - rows // 2).min(2)))
    g.compile(STREAM)
    assert run(g, floats(6, 5)[:, 1::-1], floats(2, 2)) == [[16, 15], [21, 20]]
    assert run(g, floats(1, 2)[:, ::-1], floats(1, 2)) == [[1, 0]]


def test_a_size_that_no_argument_shows_needs_a_plan(g):
    g.add_output(g.add_size_value(3 * g.add_size(2) - 1))
    g.compile(STREAM)
    result = np.zeros((), np.int64)
    g.plan([2**40]).execute(STREAM, [result])
    assert result == 3 * 2**40 - 1
    with pytest.raises(ValueError, match="s0 is no dim or stride"):
        run(g, result)


def test_sizes_that_are_provably_equal_compare_equal(g):
    n, m = g.add_size(3), g.add_size(4)
    assert (n + m) * (n - m) == n * n - m * m and (6 * n * m) // (2 * m) == 3 * n and (4 * n + 3) % 2 == 1
    assert n - n == 0 and n != m and n.max(n + 1) == n + 1 and -n + n == 0


@pytest.mark.parametrize("channels", [1, 8])
def test_the_order_of_an_output_holds_at_any_size(g, channels):
    batch, width = g.add_size(1), g.add_size(1)
    x, y = g.add_input((batch, 4, 2, width), "f32"), g.add_tensor((batch, channels, 2, width), "f32")
    w = g.add_input((channels, 4, 1, 1), "f32")
    g.add_operation(PrimitiveDesc.convolution(ENGINE, fp.ConvolutionParams(), x, w, None, y))
    g.add_output_any(y)
    g.compile(STREAM)
    assert g.output_order(0) == ((0, 2, 3, 1) if channels > 1 else (0, 1, 2, 3))
    assert g.plan([3, 5]).desc_of(2) == MemoryDesc(
        (3, channels, 2, 5), "f32", (10 * channels, 1, 5 * channels, channels)
    )


def test_bytes_can_be_seen_as_other_types(g):
    words = negate(g, g.add_input((2,), "s32"))
    values = g.add_tensor((4,), "f32")
    g.add_operation(PrimitiveDesc.reorder(ENGINE, g.reinterpret(words, (4,), "u4", byte_offset=4), values))
    g.add_output(values)
    g.compile(STREAM)
    assert run(g, np.array([0, -0x4321], np.int32), floats(4)) == [1, 2, 3, 4]


def test_a_copy_stays_where_a_wider_type_needs_its_alignment(g):
    given, copy = g.add_input((8,), "u8"), g.add_tensor((8,), "u8")
    g.add_operation(PrimitiveDesc.reorder(ENGINE, given, copy))
    g.add_output(negate(g, g.reinterpret(copy, (2,), "f32")))
    g.compile(STREAM)
    odd = np.zeros(9, np.uint8)[1:]
    odd[:] = floats(2).view(np.uint8)
    assert run(g, odd, floats(2)) == [0, -1]


def test_a_wider_type_is_not_written_at_an_odd_address(g):
    target, as_bytes = g.add_input((9,), "u8"), g.add_tensor((8,), "u8")
    negate(g, g.add_input((2,), "f32"), g.reinterpret(as_bytes, (2,), "f32"))
    g.add_operation(PrimitiveDesc.reorder(ENGINE, as_bytes, g.slice(target, 0, 1, 8)))
    g.compile(STREAM)
    assert "2 steps" in g.plan().text


@pytest.mark.parametrize("is_view", [False, True])
def test_a_graph_shares_allocated_storage_without_keeping_its_object(g, is_view):
    memory = fp.Memory(ENGINE, MemoryDesc((1 << 20,), "f32"))
    memory.write(STREAM, floats(1 << 20).tobytes())
    memory = memory.view(memory.desc) if is_view else memory
    references = sys.getrefcount(memory)
    g.add_output(g.add_constant(memory))
    assert sys.getrefcount(memory) == references
    del memory
    g.compile(STREAM)
    assert run(g, np.empty(1 << 20, np.float32))[-1] == (1 << 20) - 1


def test_a_plan_keeps_what_its_constants_wrap():
    g = fp.Graph(ENGINE)
    g.add_output(g.add_constant(fp.Memory.from_array(ENGINE, floats(1 << 20))))
    g.compile(STREAM)
    plan, result = g.plan(), np.empty(1 << 20, np.float32)
    del g
    plan.execute(STREAM, [result])
    assert (result == floats(1 << 20)).all()
