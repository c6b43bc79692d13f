// Random products of narrow types, and with scales and zero points by group. matmul.cpp has their reference.
#include "common/primitives/layers.hpp"
#include "common/primitives/matmul.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

Problem wild_matmul(Generator& draw) {
  const Problem plain = bare_matmul(draw, true);
  const Tensor src = wild_operand(draw, plain.tensors.at(arg::src), /*is_weights=*/false);
  const Tensor weights = wild_operand(draw, plain.tensors.at(arg::weights), /*is_weights=*/true);
  const auto bias = plain.tensors.find(arg::bias);
  return matmul_problem(src, weights, plain.output(),
                        bias != plain.tensors.end() ? std::optional(bias->second) : std::nullopt);
}

Problem layer_matmul(Generator& draw) {
  const dim matrices = draw.chance(0.08) ? 2 : 1;
  const Layer layer(draw, matrices);
  const dim sequences = matrices > 1 ? matrices : draw.chance(0.25) ? draw.between(1, layer.m) : 0;
  const dims rows = sequences == 0 ? dims{layer.m} : dims{sequences, std::max<dim>(layer.m / sequences, 1)};
  const Tensor src = layer.src(rows);
  const Tensor weights = layer.weights(matrices > 1 ? dims{matrices} : dims{});
  const Tensor dst = layer.dst(rows);
  return matmul_problem(src, weights, dst,
                        draw.chance(0.4) ? std::optional(Tensor{{layer.n}, dst.type}) : std::nullopt);
}

Problem bare_quantized(Generator& draw) { return draw.is_wild() ? wild_matmul(draw) : layer_matmul(draw); }

Tensor transposed(Tensor matrix) {
  std::ranges::reverse(matrix.sizes);
  std::ranges::reverse(matrix.strides);
  matrix.any_layout = false;
  if (!matrix.quantization) return matrix;
  Quantization given = *matrix.quantization;
  std::ranges::reverse(given.groups);
  if (given.scales) given.scales = transposed(*given.scales);
  if (given.zero_points) given.zero_points = transposed(*given.zero_points);
  return with_quantization(matrix, given);
}

Problem weights_on_the_left(Generator& draw) {
  const Layer layer(draw, 1);
  const Tensor weights = transposed(layer.weights({}));
  return matmul_problem(weights, {{layer.k, layer.m}, draw.pick({f32, bf16, f16})}, {{layer.n, layer.m}});
}

Problem random_quantized(Generator& draw) {
  const bool is_on_the_left = !draw.is_wild() && draw.chance(0.12);
  return draw.with_attributes(is_on_the_left ? weights_on_the_left(draw) : bare_quantized(draw), false);
}

Problem random_gated(Generator& draw) {
  Problem problem = with_random_gate(draw, bare_quantized(draw));
  if (Tensor& up = problem.tensors.at(arg::up_weights); draw.chance(draw.is_wild() ? 0.4 : 0.05)) {
    up = draw.grouped(up);
    up.any_layout = up.any_layout && draw.chance(0.5);
  }
  return draw.with_attributes(problem, false);
}

const bool kRegistered =
    add_random_tests({{"quantized_matmul", primitive_kind::matmul, random_quantized, 2},
                      {"quantized_gated_matmul", primitive_kind::gated_matmul, random_gated, 1}});

}  // namespace
}  // namespace fuseprim::test
