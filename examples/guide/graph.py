"""x + relu(x w), for any number of rows, as a graph. docs/guide/graphs.md quotes the marked parts."""

import fuseprim as fp
import numpy as np

engine = fp.Engine()
stream = fp.Stream(engine)
weights = np.array([[1, -1], [1, -1]], np.float32)

# [build]
graph = fp.Graph(engine)
rows = graph.add_size(8)
x = graph.add_input((rows, 2), "f32")
w = graph.add_constant(fp.Memory.from_array(engine, weights))
product, active, y = (graph.add_tensor((rows, 2), "f32") for _ in range(3))
graph.add_operation(fp.PrimitiveDesc.matmul(engine, x, w, None, product), name="dense")
graph.add_operation(fp.PrimitiveDesc.eltwise(engine, "relu", 0, 0, product, active), name="relu")
graph.add_operation(fp.PrimitiveDesc.binary(engine, "add", active, x, y), name="skip")
graph.add_output(y)
graph.compile(stream)

# [run]
given, result = np.array([[1, 2], [-3, 1], [0, 5]], np.float32), np.empty((3, 2), np.float32)
plan = graph.plan([3])
plan.execute(stream, [given, result])
print(plan.text)
# [end]
assert result.tolist() == [[4, 2], [-3, 3], [5, 5]]
