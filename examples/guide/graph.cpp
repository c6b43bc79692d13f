// x + relu(x w), for any number of rows, as a graph. docs/guide/graphs.md quotes the marked parts.
#include <fuseprim/graph.hpp>
#include <iostream>

namespace fp = fuseprim;

int main() {
  const auto f32 = fp::data_type::f32;
  const bool has_gpu = fp::engine::count(fp::engine_kind::cuda) > 0;
  const fp::engine engine(has_gpu ? fp::engine_kind::cuda : fp::engine_kind::cpu);
  const fp::stream stream(engine);
  const fp::memory weights(engine, {{2, 2}, f32});
  weights.write(stream, std::vector<float>{1, -1, 1, -1});

  // [build]
  const fp::graph graph(engine, fp::primitive_attr().set_pointer_alignment(16));
  const fp::graph_size rows = graph.add_size(8);
  const fp::memory_desc x = graph.add_input({rows, 2}, f32);
  const fp::memory_desc w = graph.add_constant(weights);
  const fp::memory_desc product = graph.add_tensor({rows, 2}, f32);
  const fp::memory_desc active = graph.add_tensor({rows, 2}, f32);
  const fp::memory_desc y = graph.add_tensor({rows, 2}, f32);
  graph.add_operation(fp::primitive_desc::matmul(engine, x, w, {}, product));
  graph.add_operation(fp::primitive_desc::eltwise(engine, fp::eltwise_alg::relu, 0, 0, product, active));
  graph.add_operation(fp::primitive_desc::binary(engine, fp::binary_alg::add, active, x, y));
  graph.add_output(y);
  graph.compile(stream);

  // [run]
  const fp::memory given(engine, {{3, 2}, f32});
  const fp::memory result(engine, {{3, 2}, f32});
  given.write(stream, std::vector<float>{1, 2, -3, 1, 0, 5});
  graph.execute(stream, {given, result});
  // [end]

  std::cout << graph.plan({3}).text() << '\n';
  return result.read<float>(stream) == std::vector<float>{4, 2, -3, 3, 5, 5} ? 0 : 1;
}
