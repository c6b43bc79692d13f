"""Programs over symbolic shapes, which run either as a graph or as single calls on NumPy's views."""

import math
from dataclasses import dataclass

import fuseprim as fp
import ml_dtypes
import numpy as np

TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f8_e4m3": ml_dtypes.float8_e4m3fn,
    "s64": np.int64,
    "s32": np.int32,
    "s8": np.int8,
    "u8": np.uint8,
    "bool": np.bool_,
}
NAMES = {np.dtype(kind): name for name, kind in TYPES.items()}


@dataclass(frozen=True)
class Dim:
    """A number times some of the program's sizes."""

    factor: int
    sizes: tuple = ()

    def __mul__(self, other):
        other = other if isinstance(other, Dim) else Dim(other)
        return Dim(self.factor * other.factor, tuple(sorted(self.sizes + other.sizes)))

    __rmul__ = __mul__


B, T = Dim(1, (0,)), Dim(1, (1,))


def at(values, dim):
    return math.prod([values[each] for each in dim.sizes], start=dim.factor) if isinstance(dim, Dim) else dim


@dataclass(eq=False)
class Tensor:
    how: str  # input, constant, tensor, size, or the name of a view
    shape: tuple
    dtype: str
    parent: "Tensor | None" = None
    details: tuple = ()


def upload(engine, stream, array, desc=None):
    """A memory with the array's values, in a layout whose strides are not negative."""
    memory = fp.Memory(engine, desc or fp.MemoryDesc(array.shape, NAMES[array.dtype]))
    raw = np.zeros(memory.desc.nbytes, np.uint8)
    _in_layout(raw, memory.desc)[...] = array
    memory.write(stream, raw.tobytes())
    return memory


def download(stream, memory):
    return _in_layout(np.frombuffer(memory.read(stream), np.uint8), memory.desc)


def _in_layout(raw, desc):
    kind = np.dtype(TYPES[desc.dtype])
    if not raw.size:
        return np.empty(desc.shape, kind)
    return np.ndarray(desc.shape, kind, raw, 0, [stride * kind.itemsize for stride in desc.strides])


def dense_strides(shape, order):
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * shape[axis]
    return strides


class Program:
    def __init__(self):
        self.inputs, self.outputs, self.steps = [], [], []

    def input(self, shape, dtype="f32", order=None, high=3):
        """Its values are whole numbers below `high`, and no lower than its negative."""
        self.inputs.append(Tensor("input", tuple(shape), dtype, details=(order, high)))
        return self.inputs[-1]

    def constant(self, values, dtype="f32"):
        values = np.asarray(values).astype(TYPES[dtype])
        return Tensor("constant", values.shape, dtype, details=(values,))

    def size(self, dim):
        return Tensor("size", (), "s64", details=(dim,))

    def reshape(self, x, shape):
        return Tensor("reshape", tuple(shape), x.dtype, x)

    def broadcast(self, x, shape):
        return Tensor("broadcast", tuple(shape), x.dtype, x)

    def permute(self, x, axes):
        return Tensor("permute", tuple(x.shape[axis] for axis in axes), x.dtype, x, (tuple(axes),))

    def slice(self, x, axis, begin, size, step=1):
        shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        return Tensor("slice", shape, x.dtype, x, (axis, begin, size, step))

    def tensor(self, shape, dtype="f32"):
        return Tensor("tensor", tuple(shape), dtype)

    def call(self, kind, *parameters, writes, post_ops=(), attr=None, args=None, **tensors):
        """Parameters and tensors are named as in the factory. A post-op is the name of its method and its
        parameters. `attr` makes attributes from a function that gives descriptors; `args` has their tensors.
        """
        self.steps.append((kind, parameters, tensors, writes, post_ops, attr, args or {}))

    def new(self, kind, *parameters, shape, dtype, **options):
        dst = self.tensor(shape, dtype)
        self.call(kind, *parameters, dst=dst, writes=[dst], **options)
        return dst

    def eltwise(self, alg, x, alpha=0, beta=0, dtype=None):
        return self.new("eltwise", alg, alpha, beta, src=x, shape=x.shape, dtype=dtype or x.dtype)

    def binary(self, alg, x, y, dtype=None):
        shape = max(x.shape, y.shape, key=lambda shape: (len(shape), -shape.count(1)))
        return self.new("binary", alg, src0=x, src1=y, shape=shape, dtype=dtype or x.dtype)

    def reorder(self, x, dtype=None, **options):
        return self.new("reorder", src=x, shape=x.shape, dtype=dtype or x.dtype, **options)

    def matmul(self, x, w, bias=None, **options):
        shape = (*x.shape[:-1], w.shape[-1])
        return self.new("matmul", src=x, weights=w, bias=bias, shape=shape, dtype=x.dtype, **options)

    def conv(self, x, w):
        """It keeps the spatial sizes."""
        padding = [size // 2 for size in w.shape[2:]]
        params = fp.ConvolutionParams(padding_begin=padding, padding_end=padding)
        shape = (x.shape[0], w.shape[0], *x.shape[2:])
        return self.new("convolution", params, src=x, weights=w, bias=None, shape=shape, dtype=x.dtype)

    def norm(self, alg, x, weights=None, bias=None, mean=None, variance=None):
        params = fp.NormalizationParams(statistics="computed" if variance is None else "given")
        tensors = {"src": x, "weights": weights, "bias": bias, "mean": mean, "variance": variance}
        return self.new("normalization", alg, 1.0, params, shape=x.shape, dtype=x.dtype, **tensors)

    def reduce(self, alg, x, axes, keeps=False, dtype=None):
        shape = [
            1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes
        ]
        mask = sum(1 << axis for axis in axes)
        return self.new("reduction", alg, mask, src=x, shape=shape, dtype=dtype or x.dtype)

    def concat(self, parts, axis):
        shape = (*parts[0].shape[:axis], sum(each.shape[axis] for each in parts), *parts[0].shape[axis + 1 :])
        return self.new("concat", axis, srcs=parts, shape=shape, dtype=parts[0].dtype)

    def attention(self, q, k, v, mask=None):
        tensors = {"query": q, "key": k, "value": v, "mask": mask, "key_lengths": None, "log_sum_exp": None}
        return self.new("attention", 0.125, fp.AttentionParams(), shape=q.shape, dtype=q.dtype, **tensors)

    def output(self, *tensors, order="rows"):
        """`order` may also list the axes, or be "any"."""
        for tensor in tensors:
            self.outputs.append(tensor)
            self.steps.append((tensor, order))

    def draw_inputs(self, values, seed=0):
        rng, arrays = np.random.default_rng([seed, *values]), []
        for each in self.inputs:
            high = each.details[1]
            low = 0 if each.dtype in ("u8", "bool") else 1 - high
            drawn = rng.integers(
                low, 2 if each.dtype == "bool" else high, [at(values, dim) for dim in each.shape]
            )
            arrays.append(np.asarray(drawn).astype(TYPES[each.dtype]))
        return arrays


def _describe(engine, step, desc_of):
    """The primitive descriptor, and the tensors of its attributes."""
    kind, parameters, tensors, _, post_ops, make_attr, args = step
    attr, chain, args = make_attr(desc_of) if make_attr else fp.Attr(), fp.PostOps(), dict(args)
    for index, (name, *given) in enumerate(post_ops):
        getattr(chain, f"append_{name}")(*(desc_of(x) if isinstance(x, Tensor) else x for x in given))
        operands = [each for each in given if isinstance(each, Tensor)]
        args |= zip((fp.Arg.post_op(index), fp.Arg.post_op_condition(index)), operands[::-1], strict=False)
    descs = {
        name: [*map(desc_of, given)] if isinstance(given, list) else given and desc_of(given)
        for name, given in tensors.items()
    }
    return getattr(fp.PrimitiveDesc, kind)(engine, *parameters, **descs, attr=attr.set_post_ops(chain)), args


def _argument_ids(tensors):
    renamed = {"src0": "SRC_0", "src1": "SRC_1", "forward": "SRC"}
    for name, given in tensors.items():
        if isinstance(given, list):
            yield from ((fp.Arg.multiple_src(index), each) for index, each in enumerate(given))
        elif given:
            yield getattr(fp.Arg, renamed.get(name, name.upper())), given


def run_one_by_one(program, values, inputs):
    """The inputs afterwards, and the outputs. It runs on the CPU, on dense copies."""
    engine = fp.Engine()
    stream = fp.Stream(engine)
    arrays = {tensor: given.copy() for tensor, given in zip(program.inputs, inputs, strict=True)}

    def array_of(x):
        shape = [at(values, dim) for dim in x.shape]
        match x.how:
            case "constant":
                return x.details[0]
            case "size":
                return np.array(at(values, x.details[0]))
            case "reshape":
                return array_of(x.parent).reshape(shape)
            case "broadcast":
                return np.broadcast_to(array_of(x.parent), shape)
            case "permute":
                return array_of(x.parent).transpose(x.details[0])
            case "slice":
                axis, begin, size, step = (at(values, each) for each in x.details)
                return array_of(x.parent)[(slice(None),) * axis + (slice(begin, None, step),)][
                    (slice(None),) * axis + (slice(size),)
                ]
        return arrays.setdefault(x, np.zeros(shape, TYPES[x.dtype]))

    outputs = []
    for step in program.steps:
        if isinstance(step[0], Tensor):
            outputs.append(array_of(step[0]).copy())
            continue
        desc, args = _describe(engine, step, lambda x: fp.MemoryDesc(array_of(x).shape, x.dtype))
        args |= _argument_ids(step[2])
        memories = {arg: upload(engine, stream, array_of(x)) for arg, x in args.items()}
        fp.Primitive(desc).execute(stream, memories)
        # An operand may be the very same tensor as dst, whose own memory comes later.
        for arg, x in sorted(args.items(), key=lambda item: item[0] == fp.Arg.DST):
            if x in step[3]:
                array_of(x)[...] = download(stream, memories[arg])
    return [arrays[each] for each in program.inputs] + outputs


class Compiled:
    def __init__(self, program, engine, examples=(2, 3), scratchpad="library"):
        self.program, self.engine, self.stream = program, engine, fp.Stream(engine)
        self.graph = graph = fp.Graph(
            engine, fp.Attr().set_pointer_alignment(16).set_scratchpad_mode(scratchpad)
        )
        self._sizes, self._known = [graph.add_size(each) for each in examples], {}
        self.examples = examples
        for each in program.inputs:
            self._placeholder(each)
        for step in program.steps:
            if not isinstance(step[0], Tensor):
                desc, args = _describe(engine, step, self._placeholder)
                graph.add_operation(desc, {arg: self._placeholder(x) for arg, x in args.items()})
            elif step[1] == "any":
                graph.add_output_any(self._placeholder(step[0]))
            else:
                strides = None if step[1] == "rows" else dense_strides(self._shape(step[0]), step[1])
                graph.add_output(self._placeholder(step[0]), strides)
        graph.compile(self.stream)

    def _shape(self, x):
        return [at(self._sizes, dim) for dim in x.shape]

    def _placeholder(self, x):
        if x not in self._known:
            self._known[x] = self._declare(x, self._shape(x), x.parent and self._placeholder(x.parent))
        return self._known[x]

    def _declare(self, x, shape, parent):
        graph = self.graph
        match x.how:
            case "input":
                return graph.add_input(shape, x.dtype, x.details[0] and dense_strides(shape, x.details[0]))
            case "constant":
                return graph.add_constant(upload(self.engine, self.stream, x.details[0]))
            case "tensor":
                return graph.add_tensor(shape, x.dtype)
            case "size":
                return graph.add_size_value(at(self._sizes, x.details[0]))
            case "permute":
                return graph.permute(parent, x.details[0])
            case "slice":
                return graph.slice(parent, *(at(self._sizes, each) for each in x.details))
        return getattr(graph, x.how)(parent, shape)

    @property
    def text(self):
        return self.graph.plan(self.examples).text

    @property
    def steps(self):
        """Each one's primitive."""
        return [line.split()[0] for line in self.text.splitlines()[1:]]

    def run(self, values, inputs):
        """The inputs afterwards, and the outputs. Outputs and the scratchpad start with junk."""
        engine, stream, plan = self.engine, self.stream, self.graph.plan(values)
        memories = [upload(engine, stream, given, plan.desc_of(index)) for index, given in enumerate(inputs)]
        descs = [plan.desc_of(len(inputs) + index) for index in range(len(self.program.outputs))]
        memories += [
            fp.Memory(engine, desc) for desc in (*descs, fp.MemoryDesc([plan.scratchpad_size], "u8"))
        ]
        for memory in memories[len(inputs) :]:
            memory.write(stream, b"\x7f" * memory.desc.nbytes)
        plan.execute(stream, memories[:-1], memories[-1])
        return [download(stream, memory) for memory in memories[:-1]]

    def check(self, values=None, tolerance=0):
        """`tolerance` is relative to the largest value, and may be a list with one for each argument."""
        values = values or self.examples
        inputs = self.program.draw_inputs(values)
        got, wanted = self.run(values, inputs), run_one_by_one(self.program, values, inputs)
        tolerances = np.broadcast_to(tolerance, len(got))
        for index, (mine, theirs, allowed) in enumerate(zip(got, wanted, tolerances, strict=True)):
            message = f"argument {index} of {self.graph.plan(values).text}"
            if theirs.dtype.kind in "biu":
                np.testing.assert_array_equal(mine, theirs, message)
            else:
                mine, theirs = mine.astype(float), theirs.astype(float)
                bound = allowed * (1 + np.abs(theirs).max(initial=0))
                np.testing.assert_allclose(mine, theirs, rtol=0, atol=bound, err_msg=message)
