// x + relu(x w), for any number of rows, as a graph. docs/guide/graphs.md quotes the marked parts.
#include <fuseprim/graph.h>

#include "../example.h"

int main(int argc, char** argv) {
  const device_t device = open_device(argc, argv);
  const_fuseprim_engine_t engine = device.engine;
  fuseprim_stream_t stream = device.stream;
  const fuseprim_dim_t square[] = {2, 2}, three_rows[] = {3, 2};
  const tensor_t weights = create_tensor(device, 2, square, NULL, (const float[]){1, -1, 1, -1});
  const tensor_t given = create_tensor(device, 2, three_rows, NULL, (const float[]){1, 2, -3, 1, 0, 5});
  const tensor_t result = create_tensor(device, 2, three_rows, NULL, NULL);

  // [build]
  fuseprim_graph_t graph;
  fuseprim_dim_t dims[] = {0, 2};
  fuseprim_memory_desc_t x, w, y;
  check(fuseprim_graph_create(&graph, engine, NULL));
  check(fuseprim_graph_add_size(graph, 8, &dims[0]));
  check(fuseprim_graph_add_input(&x, graph, 2, dims, fuseprim_f32, NULL));
  check(fuseprim_graph_add_constant(&w, graph, weights.memory));
  check(fuseprim_graph_add_tensor(&y, graph, 2, dims, fuseprim_f32));

  fuseprim_primitive_desc_t steps[3];
  check(fuseprim_matmul_primitive_desc_create(&steps[0], engine, x, w, NULL, y, NULL));
  check(fuseprim_eltwise_primitive_desc_create(&steps[1], engine, fuseprim_eltwise_relu, 0, 0, y, y, NULL));
  check(fuseprim_binary_primitive_desc_create(&steps[2], engine, fuseprim_binary_add, y, x, y, NULL));
  for (int step = 0; step < 3; ++step) {
    check(fuseprim_graph_add_operation(graph, steps[step], 0, NULL, NULL));
    fuseprim_primitive_desc_destroy(steps[step]);
  }
  check(fuseprim_graph_add_output(graph, y, NULL));
  check(fuseprim_graph_compile(graph, stream));
  fuseprim_memory_desc_destroy(x);
  fuseprim_memory_desc_destroy(w);
  fuseprim_memory_desc_destroy(y);

  // [run]
  const const_fuseprim_memory_t arguments[] = {given.memory, result.memory};
  check(fuseprim_graph_execute(graph, stream, 2, arguments, NULL));
  fuseprim_graph_destroy(graph);
  // [end]

  expect_values(device, result, (const float[]){4, 2, -3, 3, 5, 5});
  destroy_tensor(weights);
  destroy_tensor(given);
  destroy_tensor(result);
  close_device(device);
  return 0;
}
