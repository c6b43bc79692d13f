"""Seeded random graphs give what the same calls do one by one, at several sizes.

Most values are whole numbers that their types hold, and must come out exactly. The rest pass only
through functions that are smooth, so that a rounding stays small.
"""

import math
import os
import random
from dataclasses import dataclass

import fuseprim as fp
import numpy as np
import pytest
from programs import B, Compiled, Dim, Program, T, at

EXAMPLES, LARGEST = (2, 3), (3, 5)
EXACT_UP_TO = {"f64": 2**40, "f32": 2**22, "f16": 2048, "bf16": 256, "s64": 2**60, "s32": 2**30}
ERRORS = {"f64": 1e-4, "f32": 1e-4, "f16": 1e-2, "bf16": 6e-2}
INTEGERS = ("s64", "s32", "s8", "u8", "bool")


@dataclass
class Facts:
    """Of the values in a tensor and its views."""

    bound: float = 2
    error: float = 0  # relative to the largest; 0 if they are exact


class Unfit(Exception):
    """The operands that were drawn do not suit the operation."""


def need(condition):
    if not condition:
        raise Unfit


def root_of(x):
    return root_of(x.parent) if x.parent else x


class Generator:
    def __init__(self, seed):
        self.rng, self.p = random.Random(seed), Program()
        self.real = self.rng.choice(["f32", "f32", "bf16", "f16", "f64"])
        self.facts, self.pool = {}, []
        self.shape = self.rng.choice([(B, T, 16), (B * T, 32), (B, 2, T, 8), (B, 8, T, 4), (4, 16), (T,)])
        self.pool.append(self.input(self.shape))
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        makers += [self.make_view, self.make_binary, self.make_unary] * 3
        wanted = self.rng.randint(2, 24)
        while wanted:
            try:
                self.rng.choice(makers)(self.pick())
                wanted -= 1
            except Unfit:
                pass
        for x in [self.pool[-1], *self.rng.sample(self.pool, min(len(self.pool), self.rng.randint(0, 3)))]:
            self.make_output(x)

    def tolerances(self):
        return [self.of(each).error for each in (*self.p.inputs, *self.p.outputs)]

    def chance(self, p=0.5):
        return self.rng.random() < p

    def of(self, x):
        return self.facts.setdefault(root_of(x), Facts())

    def pick(self):
        return self.pool[-1 - min(int(self.rng.expovariate(0.6)), len(self.pool) - 1)]

    def shuffled(self, rank):
        return self.rng.sample(range(rank), rank)

    def input(self, shape, dtype=None):
        return self.p.input(
            shape, dtype or self.real, self.shuffled(len(shape)) if self.chance(0.2) else None
        )

    def parameter(self, shape, dtype=None, is_constant=None):
        is_constant = self.chance() if is_constant is None else is_constant
        if not is_constant or any(isinstance(dim, Dim) for dim in shape):
            return self.input(shape, dtype)
        values = np.random.default_rng(self.rng.getrandbits(32)).integers(-2, 3, shape)
        return self.p.constant(values, dtype or self.real)

    def partner(self, x):
        """A tensor that broadcasts to x."""
        alike = [each for each in self.pool if each.shape == x.shape]
        if alike and self.chance(0.6):
            return self.rng.choice(alike)
        shape = [1 if self.chance(0.3) else dim for dim in x.shape][self.rng.randint(0, len(x.shape)) :]
        return self.parameter(shape, x.dtype if x.dtype in EXACT_UP_TO else None)

    def add(self, y, sources, bound, is_smooth=False):
        error = max(self.of(each).error for each in sources) if sources else 0
        types = [each.dtype for each in (y, *sources) if each.dtype in ERRORS]
        if is_smooth or error or (types and bound > min(EXACT_UP_TO[each] for each in types)):
            error = max([error, *(ERRORS[each] for each in types)])
        old = self.facts.get(root_of(y), Facts(0))
        self.facts[root_of(y)] = Facts(max(bound, old.bound), max(error, old.error))
        self.pool.append(y)
        return y

    def bound(self, *tensors, most=200):
        """Of a product of their values, which must be small enough to go on with."""
        bound = math.prod(max(self.of(each).bound, 1) for each in tensors)
        need(bound <= most)
        return bound

    def need_exact(self, *tensors):
        need(not any(self.of(each).error for each in tensors))

    def need_real(self, x, rank=0, most=16):
        need(x.dtype in ERRORS and len(x.shape) >= rank)
        return self.bound(x, most=most)

    def make_output(self, x):
        self.p.output(x, order=self.rng.choice(["rows", "rows", "any", self.shuffled(len(x.shape))]))

    def make_view(self, x):
        p, shape, rank = self.p, x.shape, len(x.shape)
        need(rank)
        axis = self.rng.randrange(rank)
        before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
        factor = size.factor if isinstance(size, Dim) else size
        match self.rng.choice(["permute", "permute", "merge", "merge", "split", "slice", "broadcast"]):
            case "permute":
                y = p.permute(x, self.shuffled(rank))
            case "merge":
                need(after)
                y = p.reshape(x, (*before, size * after[0], *after[1:]))
            case "split" if size == B * T:
                y = p.reshape(x, (*before, B, T, *after))
            case "split":
                need(factor % 2 == 0 and rank < 5)
                rest = Dim(factor // 2, size.sizes) if isinstance(size, Dim) else size // 2
                y = p.reshape(x, (*before, *self.rng.sample([2, rest], 2), *after))
            case "slice":
                need(isinstance(size, int) and size > 1)
                begin, step = self.rng.choice([(0, 1), (size // 2, 1), (1, 2), (size - 1, -1), (1, 1)])
                y = p.slice(x, axis, begin, size // 2, step)
            case _:
                need(rank < 5 and math.prod(at(LARGEST, dim) for dim in shape) < 1000)
                y = p.broadcast(p.reshape(x, (*before, 1, size, *after)), (*before, 2, size, *after))
        self.pool.append(y)

    def make_unary(self, x):
        alg = self.rng.choice(["relu", "neg", "abs", "clip", "tanh", "swish", "square", "logical_not"])
        is_smooth = alg in ("tanh", "swish")
        if is_smooth:
            self.need_real(x)
        if alg == "logical_not":
            self.need_exact(x)
        need(alg != "clip" or not self.of(x).error)
        bound = {"clip": 2, "tanh": 1, "logical_not": 1}.get(alg) or self.bound(
            *[x] * (1 + (alg == "square"))
        )
        y = self.p.eltwise(alg, x, *{"clip": (-2, 2), "swish": (1, 0)}.get(alg, ()))
        self.add(y, [x], bound, is_smooth)

    def make_binary(self, x):
        y = self.partner(x)
        alg = self.rng.choice(["add", "add", "sub", "mul", "mul", "max", "lt", "remainder"])
        bound = self.bound(x, y) if alg == "mul" else self.bound(x) + self.bound(y)
        if alg in ("lt", "remainder") or x.dtype in INTEGERS:
            self.need_exact(x, y)
        need(alg != "remainder" or {x.dtype, y.dtype} <= set(INTEGERS))
        first, second = self.rng.sample([x, y], 2)
        dtype = "bool" if alg == "lt" else x.dtype
        self.add(
            self.p.new("binary", alg, src0=first, src1=second, shape=x.shape, dtype=dtype), [x, y], bound
        )

    def make_cast(self, x):
        dtype = self.rng.choice([x.dtype, "f32", self.real, self.real, "s64", "s32", "s8", "bool"])
        if dtype in INTEGERS:
            self.need_exact(x)
        self.add(self.p.reorder(x, dtype), [x], self.bound(x))

    def make_large_integers(self, x):
        """They pass through values that f32 does not hold."""
        need(x.dtype == "s64")
        bound = self.bound(x)
        y = self.p.reorder(x, post_ops=[("binary_scalar", "add", 2**40 + 1)])
        self.add(self.p.reorder(y, post_ops=[("binary_scalar", "sub", 2**40)]), [x], bound + 1)

    def make_select(self, x):
        other = self.partner(x)
        conditions = [each for each in self.pool if each.shape == x.shape and each.dtype in ("bool", "s8")]
        condition = self.rng.choice([*conditions, None]) or self.input(x.shape, "bool")
        need(x.dtype in ERRORS or not self.of(other).error)
        bound = max(self.bound(x), self.bound(other))
        y = self.p.new("select", condition=condition, src0=x, src1=other, shape=x.shape, dtype=x.dtype)
        self.add(y, [x, other], bound)

    def make_generated(self, x):
        dtype = self.rng.choice([self.real, "s64", x.dtype])
        need(x.shape and x.dtype in ERRORS and dtype in EXACT_UP_TO)
        axis = self.rng.randrange(len(x.shape))
        length = at(LARGEST, x.shape[axis])
        bound = self.bound(x) + 2 * length + 16
        need(bound < 200)
        match self.rng.choice(["iota", "fill", "size"]):
            case "iota":
                shape = x.shape if self.chance() else (x.shape[axis], *[1] * (len(x.shape) - axis - 1))
                start, step = self.rng.choice([(0, 1), (3, -2)])
                y = self.p.new("iota", axis - len(x.shape), start, step, shape=shape, dtype=dtype)
            case "fill":
                y = self.p.new("fill", self.rng.choice([0, 2, -1]), shape=x.shape[axis:], dtype=dtype)
            case _:
                y = self.p.size(B * T)
        self.facts[y] = Facts(bound)
        self.add(self.p.new("binary", "add", src0=x, src1=y, shape=x.shape, dtype=x.dtype), [x], bound)
        self.pool.insert(-1, y)

    def make_chain(self, x):
        self.need_real(x)
        other, stored = self.partner(x), self.p.tensor(x.shape, self.rng.choice([x.dtype, "f32"]))
        bound, seed = 2 * (self.bound(x) + self.bound(other)), self.p.input((), "s64")
        steps = [("binary", "add", other), ("dropout", 0.5, 1, 2, "seed"), ("store", stored), ("restore", 1)]
        y = self.p.tensor(x.shape, x.dtype)
        args = {fp.Arg.seed(fp.Arg.post_op(1)): seed}
        self.p.call("reorder", src=x, dst=y, writes=[y, stored], post_ops=steps, args=args)
        for each in self.rng.sample([y, stored], 2):
            self.add(each, [x, other, y], bound)

    def make_gradient(self, x):
        forward = self.rng.choice([each for each in self.pool if each.shape == x.shape])
        self.need_exact(forward)
        bound, y = self.need_real(x), self.p.tensor(x.shape, x.dtype)
        self.p.call(
            "eltwise_backward", "relu", 0, 0, "src", forward=forward, diff_dst=x, diff_src=y, writes=[y]
        )
        self.add(y, [x], bound)

    def product(self, x, columns, is_constant=None, has_bias=False):
        need(x.shape)
        k = x.shape[-1]
        bound = 2 * self.need_real(x, rank=1, most=8) * at(LARGEST, k) + 2
        need(bound < 600)
        w = self.parameter((k, columns), x.dtype, is_constant)
        if self.chance():
            w = self.p.permute(self.parameter((columns, k), x.dtype, is_constant), (1, 0))
        bias = self.parameter((columns,), x.dtype, is_constant) if has_bias else None
        return self.add(self.p.matmul(x, w, bias), [x], bound)

    def tamed(self, x):
        """Its values are small again."""
        if self.of(x).error:
            return self.add(self.p.reorder(x, post_ops=[("binary_scalar", "div", self.of(x).bound)]), [x], 1)
        return self.add(self.p.eltwise("clip", x, -2, 2), [x], 2)

    def make_product(self, x):
        columns = self.rng.choice([5, 8, 16])
        if self.chance(0.3):
            self.make_output(self.product(x, columns))
        self.tamed(self.product(x, columns, has_bias=self.chance()))

    def make_shared_products(self, x):
        need(x.shape)
        has_bias = self.chance()
        for _ in range(3):
            self.make_output(self.add_rows(self.product(x, 16, is_constant=True, has_bias=has_bias)))

    def add_rows(self, x):
        return self.add(self.p.reduce("max", x, [len(x.shape) - 1]), [x], self.of(x).bound)

    def make_gate(self, x):
        need(x.shape and x.dtype in ("f32", "f64"))
        if self.chance():
            gate, up = (self.product(x, 16, has_bias=self.chance()) for _ in range(2))
        else:
            both = self.product(x, 32, has_bias=self.chance())
            begins = self.rng.choice([(0, 16), (16, 0), (0, 0), (8, 16)])
            gate, up = (self.p.slice(both, len(x.shape) - 1, begin, 16) for begin in begins)
        opened = self.add(self.p.eltwise("relu", gate), [gate], self.of(gate).bound)
        y = self.p.binary("mul", *self.rng.sample([opened, up], 2))
        self.tamed(self.add(y, [opened, up], self.of(gate).bound ** 2))

    def make_rotations(self, x):
        need(1 <= len(x.shape) <= 4)
        rows, is_constant = x.shape[:-1], self.chance()
        tables = {name: self.input((*rows[-1:], 1, 4)) for name in ("cos", "sin")}
        products = [self.product(x, 8 * self.rng.choice([1, 2, 4]), is_constant) for _ in range(2)]
        if self.chance(0.2):
            self.make_write(self.rng.choice(products))
        for product in products:
            heads = self.p.reshape(product, (*rows, product.shape[-1] // 8, 8))
            y = self.p.new("rotary", "halves", src=heads, shape=heads.shape, dtype=x.dtype, **tables)
            self.add(y, [product, *tables.values()], 4 * self.of(product).bound)
        for y in self.pool[-2:]:
            self.make_output(self.add_rows(y))

    def make_experts(self, x):
        need(len(x.shape) == 2 and all(isinstance(size, int) and size > 1 for size in x.shape))
        bound = 2 * self.need_real(x, most=8) * x.shape[1]
        indices = self.p.input((6,), "s64", high=2)
        rows = self.p.new("gather", "slices", 0, src=x, indices=indices, shape=(6, x.shape[1]), dtype=x.dtype)
        self.add(rows, [x], self.of(x).bound)
        if self.chance(0.3):
            self.make_write(x)
        tensors = {"weights": self.parameter((2, x.shape[1], 8), x.dtype), "indices": None, "bias": None}
        ends = self.p.constant([2, 5], "s32")
        y = self.p.new("grouped_matmul", src=rows, ends=ends, shape=(6, 8), dtype=x.dtype, **tensors)
        self.tamed(self.add(y, [rows], 2 * bound))

    def make_convolution(self, x):
        need(len(x.shape) in (3, 4) and isinstance(x.shape[1], int) and x.shape[1] <= 16)
        need(all(at((0, 1), size) for size in x.shape[2:]))  # only the batch may be empty
        kernel = [self.rng.choice([1, 3]) for _ in x.shape[2:]]
        bound = 2 * self.need_real(x, most=4) * x.shape[1] * math.prod(kernel)
        y = self.add(self.p.conv(x, self.parameter((8, x.shape[1], *kernel), x.dtype)), [x], bound)
        self.tamed(self.batch_norm(y) if self.chance() else y)

    def batch_norm(self, x):
        is_constant = self.chance()
        weights, bias, mean = (self.parameter(x.shape[1:2], x.dtype, is_constant) for _ in range(3))
        variance = (
            self.p.constant([3] * x.shape[1], x.dtype)
            if is_constant
            else self.p.input(mean.shape, x.dtype, high=1)
        )
        y = self.p.norm("batch", x, weights if self.chance(0.8) else None, bias, mean, variance)
        return self.add(y, [x], 2 * self.of(x).bound + 6, is_smooth=True)

    def make_batch_norm(self, x):
        self.need_real(x, rank=2)
        need(isinstance(x.shape[1], int))
        self.batch_norm(x)

    def make_rows(self, x):
        self.need_real(x, rank=1, most=4 if self.of(x).error else 100)
        if self.chance():
            y = self.p.norm(self.rng.choice(["layer", "rms"]), x, self.parameter(x.shape[-1:], x.dtype))
        else:
            y = self.p.new(
                "softmax", "plain", self.rng.randrange(len(x.shape)), src=x, shape=x.shape, dtype=x.dtype
            )
        self.add(y, [x], 8, is_smooth=True)

    def make_reduction(self, x):
        need(x.shape and x.dtype in EXACT_UP_TO)
        axes = self.rng.sample(range(len(x.shape)), self.rng.randint(1, min(2, len(x.shape))))
        bound = self.bound(x) * math.prod(at(LARGEST, x.shape[axis]) for axis in axes)
        need(bound < 2000)
        y = self.add(self.p.reduce("sum", x, axes, self.chance()), [x], bound)
        if self.chance():
            self.make_output(y)
            self.pool.append(x)

    def make_concat(self, x):
        axes = [axis for axis, size in enumerate(x.shape) if isinstance(size, int) and size <= 32]
        need(axes)
        alike = [each for each in self.pool if (each.shape, each.dtype) == (x.shape, x.dtype)]
        parts = [x, *self.rng.choices(alike, k=self.rng.randint(1, 2))]
        self.add(
            self.p.concat(parts, self.rng.choice(axes)), parts, max(self.of(each).bound for each in parts)
        )

    def make_attention(self, x):
        need(len(x.shape) == 4 and x.shape[3] in (4, 8, 16))
        self.need_real(x, most=4)
        mask = self.p.input((x.shape[2], x.shape[2]), x.dtype) if self.chance() else None
        y = self.add(self.p.attention(x, x, x, mask), [x], 4, is_smooth=True)
        self.add(self.p.attention(y, x, x, mask), [y], 4, is_smooth=True)

    def make_gather(self, x):
        axes = [axis for axis, size in enumerate(x.shape) if isinstance(size, int) and size > 1]
        need(axes)
        axis, indices = self.rng.choice(axes), self.p.input((T,), "s64", high=2)
        shape = (*x.shape[:axis], T, *x.shape[axis + 1 :])
        y = self.p.new("gather", "slices", axis, src=x, indices=indices, shape=shape, dtype=x.dtype)
        self.add(y, [x], self.of(x).bound)

    def make_write(self, x):
        """To a tensor that others have read, and will read."""
        target = x
        while target.how in ("permute", "slice"):
            target = target.parent
        need(target.how in ("input", "tensor"))
        alike = [
            y for y in self.pool if (y.shape, y.dtype) == (x.shape, x.dtype) and root_of(y) is not target
        ]
        source = self.rng.choice([*alike, None]) or self.input(x.shape, x.dtype)
        bound = self.bound(x) + self.bound(source)
        match self.rng.choice(["copy", "add", "scatter"]):
            case "copy":
                self.p.call("reorder", src=source, dst=x, writes=[x])
            case "add":
                self.p.call("binary", "add", src0=x, src1=source, dst=x, writes=[x])
            case _:
                need(x.shape and isinstance(x.shape[-1], int) and x.shape[-1] > 1)
                updates, index = (
                    self.p.slice(source, len(x.shape) - 1, 0, 1),
                    self.p.input((1,), "s32", high=2),
                )
                self.p.call("scatter", "assign", "slices", -1, src=updates, indices=index, dst=x, writes=[x])
        self.add(x, [x, source], bound)
        self.pool.append(target)


def seeds(engine):
    first = int(os.environ.get("FUSEPRIM_TEST_SEED", "1"))
    return range(
        first, first + int(os.environ.get("FUSEPRIM_TEST_PROBLEMS", 300 if engine.kind == "cpu" else 20))
    )


def test_random_graphs(engine):
    failures = []
    for seed in seeds(engine):
        generator = Generator(seed)
        try:
            compiled = Compiled(generator.p, engine, EXAMPLES, scratchpad=["library", "user"][seed % 2])
            for values in (EXAMPLES, LARGEST, generator.rng.choice([(1, 1), (1, 4), (3, 1), (0, 2)])):
                compiled.check(values, generator.tolerances())
        except (AssertionError, ValueError, RuntimeError) as failure:
            failures.append(f"FUSEPRIM_TEST_SEED={seed} FUSEPRIM_TEST_PROBLEMS=1: {failure}")
    if failures:
        pytest.fail(f"{len(failures)} graphs differ:\n" + "\n".join(failures[:5]), pytrace=False)
