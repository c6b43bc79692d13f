// f8 products with scales in blocks, in Hopper's dense kernel.
#include "common/primitives/primitives.hpp"
#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

Tensor in_blocks(const Tensor& tensor, const dims& groups, data_type type = f32, bool is_transposed = false) {
  Tensor scales{count_groups(tensor.sizes, groups), type};
  if (is_transposed) scales.strides = {1, scales.sizes[0]};
  return with_quantization(tensor, {.scales = scales, .groups = groups});
}

Tensor weights_of(dim k, dim n) { return {{k, n}, f8_e4m3, {1, k}}; }

Problem scaled(dim m, dim n, dim k, data_type dst = f32) {
  return matmul_problem(in_blocks({{m, k}, f8_e4m3}, {1, 128}), in_blocks(weights_of(k, n), {128, 128}),
                        {{m, n}, dst});
}

TEST_F(KernelFamilies, BlockScalesCompileOn_cuda) {
  const Tensor residual{{1024, 1024}, bf16};
  expect_to_compile(scaled(1024, 1024, 4096, bf16).then(binary_alg::add, residual), primitive_kind::matmul);
  expect_to_compile(gated(scaled(1024, 1024, 4096, bf16), {eltwise_alg::swish, 1}),
                    primitive_kind::gated_matmul);
  if (!is_hopper(engine_)) return;
  const auto compile = [&](const char* name, Problem problem) {
    problem.promised_alignment = 16;
    EXPECT_NO_THROW(primitive(problem.describe(engine_, name))) << name;
  };
  for (const char* name : {"hopper_128x256 #1", "hopper_128x256 #2", "hopper_128x192 #1"})
    compile(name,
            scaled(1024, 1024, 4096, bf16).then(binary_alg::add, Tensor{{1024}}).then({eltwise_alg::relu}));
  compile("hopper_128x256", scaled(1024, 1024, 4096, bf16)
                                .then_reduce(reduction_alg::sum, {{1024}})
                                .then_reduce(reduction_alg::max, {{1024}}));
}

TEST_F(HopperKernels, BlockScalesAreTheirChoiceForManyRowsOn_cuda) {
  EXPECT_NE(scaled(4096, 4096, 4096, bf16).describe(engine_).plan().find("hopper_scaled_matmul"),
            std::string::npos);
}

TEST_F(HopperKernels, BlockScalesApplyToEachPieceOn_cuda) {
  const Problem problem =
      matmul_problem(in_blocks({{70, 272}, f8_e5m2}, {1, 128}, bf16, /*is_transposed=*/true),
                     in_blocks(weights_of(272, 200), {128, 64}, e8m0), {{70, 200}});
  EXPECT_TRUE(solves_with("hopper_128x256", "cooperative, 4 stages", problem));
  EXPECT_TRUE(solves_with("hopper_128x256 #1", "src in registers", problem));
  EXPECT_TRUE(solves_with("hopper_128x192 #2", "overlapped pieces", problem));
}

TEST_F(HopperKernels, BlockScalesFollowAPingPongOn_cuda) {
  // Each tile takes two chunks of scales, and one block has three tiles.
  EXPECT_TRUE(solves_with("hopper_64x64", "ping-pong", scaled(64 * 2 * multiprocessors() + 3, 8, 9 * 128)));
  const Tensor src = in_blocks({{2, 70, 512}, f8_e4m3}, {32, 256});
  EXPECT_TRUE(solves_with("hopper_128x128", "ping-pong",
                          matmul_problem(src, weights_of(512, 72), {{2, 70, 72}, bf16})));
}

TEST_F(HopperKernels, BlockScalesFollowTheBatchAndTheResultOn_cuda) {
  const Tensor weights = in_blocks(weights_of(256, 70), {128, 64});
  const Tensor rows = in_blocks({{3, 9, 256}, f8_e4m3}, {128}, f8_e4m3);
  EXPECT_TRUE(solves_with("hopper_64x64", "[27, 70]", matmul_problem(rows, weights, {{3, 9, 70}})));
  const Tensor blocks = in_blocks({{70, 256}, f8_e4m3}, {64, 128});
  EXPECT_TRUE(solves_with("hopper_64x64", "[9, 70]",
                          matmul_problem(blocks, weights_of(256, 9), {{70, 9}, f32, {1, 70}})));
}

TEST_F(HopperKernels, BlockScalesServeBothWeightsOfAGateOn_cuda) {
  Problem problem = gated(scaled(70, 136, 256), {eltwise_alg::relu});
  Tensor& up = problem.tensors.at(arg::up_weights);
  up = in_blocks(up, {256, 64}, f16);
  EXPECT_TRUE(solves_with("hopper_128x256", "hopper_scaled_matmul", problem));
}

}  // namespace
}  // namespace fuseprim::test
