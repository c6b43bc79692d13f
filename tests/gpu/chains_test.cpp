// The paths that further outputs, reductions, dropout, pre-ops and gates take through the tuned kernels.
#include "common/primitives/convolution.hpp"
#include "common/primitives/normalization.hpp"
#include "common/primitives/primitives.hpp"
#include "common/primitives/softmax.hpp"
#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

using enum reduction_alg;
constexpr Function kSwish{eltwise_alg::swish, 1};

Problem linear(dim m, dim n, dim k, data_type type = bf16) {
  return matmul_problem({{m, k}, type}, {{k, n}, type, {1, k}}, {{m, n}, bf16}, Tensor{{n}});
}

Problem with_statistics(Problem problem, const dims& sizes) {
  return problem.then_reduce(sum, {sizes})
      .then({eltwise_alg::square})
      .then_reduce(mean, {sizes})
      .then_restore(0);
}

Problem with_residual(Problem problem, int source) {
  const Tensor like{problem.output().sizes, problem.output().type, problem.output().strides};
  return problem.then_dropout(0.25, {3, 4}).then(binary_alg::add, like).then_store(like).as_pre_ops(source);
}

TEST_F(KernelFamilies, ChainsCompileOn_cuda) {
  const Tensor rows{{4096, 4096}, bf16};
  expect_to_compile(linear(4096, 3072, 768).then_store({{4096, 3072}, bf16}).then({eltwise_alg::gelu_erf}),
                    primitive_kind::matmul);
  expect_to_compile(with_statistics(linear(4096, 1024, 1024), {1024}), primitive_kind::matmul);
  for (const dim m : {4, 4096})
    expect_to_compile(gated(linear(m, 4096, 4096), kSwish), primitive_kind::gated_matmul);
  expect_to_compile(with_residual(full_normalization({}, rows, rows), arg::src),
                    primitive_kind::normalization);
  expect_to_compile(reorder_problem(rows, rows).then_dropout(0.1, {}).then_reduce(sum, {{4096}}),
                    primitive_kind::reorder);
  expect_to_compile(rotary_problem(pairing::halves, false, rows, {{2048}}, {{2048}}, rows),
                    primitive_kind::rotary);
}

TEST_F(KernelFamilies, NormsWithBiasGradientsCompileOn_cuda) {
  for (const data_type type : {bf16, f32}) {
    for (const dim length : {768, 1001, 4096, 8192}) {
      const Tensor rows{{4096, length}, type};
      expect_to_compile(full_normalization_gradient({}, rows)
                            .then(binary_alg::add, rows)
                            .then_store(rows)
                            .then_dropout(0.1, {})
                            .then_reduce(sum, {{length}}),
                        primitive_kind::normalization_backward);
    }
  }
}

TEST_F(HopperKernels, ProductsStoreAndDropOn_cuda) {
  EXPECT_TRUE(solves_with("hopper_128x128", "runs of 8",
                          linear(140, 136, 72).then_store({{140, 136}, f16}).then_dropout(0.5, {1})));
}

TEST_F(HopperKernels, RowsSpanTheAxesOfWindowsOn_cuda) {
  const dims windows{2, 3, 5, 7, 72};
  const Tensor in_image{windows, bf16, {7560, 504, 1512, 72, 1}};
  Problem problem = matmul_problem({{2, 3, 5, 7, 40}, bf16}, {{40, 72}, bf16}, in_image)
                        .then(binary_alg::add, in_image)
                        .then(binary_alg::mul, Tensor{{2, 1, 1, 1, 72}});
  EXPECT_TRUE(solves_with("hopper_128x128", "2 x 384 threads", problem));
  EXPECT_TRUE(solves_with("hopper_64x64", "over [2, 3, 5, 7, 72]", problem.then_dropout(0.5, {1})));
  const Tensor by_columns{{5, 3, 40}, f16, {40, 200, 1}};
  EXPECT_TRUE(
      solves_with("hopper_64x128", "over [3, 5, 72]",
                  gated(matmul_problem(by_columns, {{40, 72}, f16}, {{5, 3, 72}}), {eltwise_alg::swish, 1})));
}

TEST_F(HopperKernels, ProductsFoldRowsAndColumnsOn_cuda) {
  // Each warp leaves a partial sum of its 32 rows.
  EXPECT_TRUE(solves_with("hopper_128x128", "Sum of [8]",
                          linear(140, 136, 72).then_reduce(sum, {{136}}).then_reduce(max, {{140, 1}})));
  EXPECT_TRUE(solves_with("hopper_128x256", "permuted", linear(140, 160, 520).then_reduce(max, {{}})));
  EXPECT_TRUE(solves_with("hopper_64x128", "permuted",
                          linear(70, 160, 520).then_reduce(l2, {{70, 1}}).then_reduce(sum, {{160}})));
  EXPECT_TRUE(solves_with("hopper_64x64", "runs of 2", with_statistics(linear(70, 66, 16), {66})));
}

TEST_F(HopperKernels, TallProductsKeepTheirTotalsOn_cuda) {
  const dim blocks = multiprocessors();
  EXPECT_TRUE(solves_with("hopper_64x64", "Sum of [" + std::to_string(blocks / 2 * 8) + "]",
                          with_statistics(linear(64 * 2 * blocks + 5, 72, 16), {72})));
  EXPECT_TRUE(solves_with("hopper_128x128", "Sum of [" + std::to_string(blocks * 8) + "]",
                          linear(128 * 3 * blocks + 5, 72, 16).then_reduce(sum, {{72}})));
}

TEST_F(HopperKernels, ConvolutionsTakeStatisticsOn_cuda) {
  const convolution_params padded{.padding_begin = {1, 1}, .padding_end = {1, 1}};
  for (const Tensor& dst : {channels_last({3, 24, 9, 9}, f16), Tensor{{3, 24, 9, 9}, f16}}) {
    const Problem layer = convolution_problem(padded, channels_last({3, 16, 9, 9}, f16),
                                              channels_last({24, 16, 3, 3}, f16), dst);
    EXPECT_TRUE(solves_with("hopper", "im2col", with_statistics(layer, {24, 1, 1})));
    EXPECT_TRUE(
        solves_with("hopper", "im2col", Problem(layer).then_reduce(max, {{3, 1, 9, 9}}).then_store(dst)));
  }
}

TEST_F(HopperKernels, GatesMultiplyBothWeightsOn_cuda) {
  EXPECT_TRUE(solves_with("hopper_128x256", "clusters of 2, permuted", gated(linear(140, 160, 520), kSwish)));
  EXPECT_TRUE(solves_with("hopper_64x128", "staged", gated(linear(70, 76, 144, f8_e4m3), kSwish, true)));
  EXPECT_TRUE(solves_with("hopper_128x128", "clusters of 2, staged",
                          gated(matmul_problem({{140, 72}, f16}, {{72, 136}, f16}, {{140, 136}, f16}), kSwish)
                              .then_reduce(sum, {{136}})));
}

class ChainKernels : public PlannedKernels {
  bool checks_others() const override { return false; }
};

TEST_F(ChainKernels, GatesOfFewRowsTakeOneLaunchOn_cuda) {
  EXPECT_TRUE(solves_with("skinny_mma", "x 1 blocks", gated(linear(3, 72, 520), kSwish)));
  EXPECT_TRUE(solves_with("skinny", "x 1 blocks", gated(linear(1, 40, 300, f32), kSwish, true)));
}

TEST_F(ChainKernels, MapsFoldOn_cuda) {
  const Tensor rows{{150, 72}, bf16};
  const Problem product = binary_problem(binary_alg::mul, rows, rows, rows);
  EXPECT_TRUE(solves_with("folding", "across rows", with_statistics(product, {72})));
  EXPECT_TRUE(solves_with("folding", "along rows",
                          Problem(product).then_reduce(sum, {{72}}).then_reduce(max, {{150, 1}})));
  EXPECT_TRUE(
      solves_with("folding", "along rows", reorder_problem({{20'003}}, {{20'003}}).then_reduce(l1, {{}})));
  EXPECT_TRUE(solves_with(
      "folding", "along rows",
      reduction_problem(mean, 2, rows, {{150}}).then(binary_alg::mul, rows).as_pre_ops(arg::src)));
}

TEST_F(ChainKernels, PiecesShareALaunchOn_cuda) {
  const std::vector<Tensor> sources{{{9, 8}}, {{9, 1}}, {{9, 500}}, {{9, 3}}, {{9, 64}}};
  EXPECT_TRUE(solves_with("streaming", "first of 5 pieces", concat_problem(1, sources, {{9, 576}})));
  EXPECT_TRUE(solves_with("streaming", "first of 9 pieces",
                          pad_problem(pad_alg::reflect, 0, {0, 1, 2}, {{2, 5, 6}}, {{2, 7, 10}})));
}

TEST_F(ChainKernels, NormsFoldAcrossRowsOn_cuda) {
  for (const auto& [rows, part] : {std::pair(Tensor{{75, 256}, bf16}, "along rows"),
                                   {{{75, 257}, f16}, "ragged"},
                                   {{{1100, 13}, bf16}, "staged"},
                                   {{{9, 2048}}, "along rows"}}) {
    const auto problems_of = [](const Tensor& src) {
      const dims columns{src.sizes[1]};
      return std::vector{
          full_normalization_gradient({}, src)
              .then_reduce(sum, {columns})
              .then_reduce(max, {{src.sizes[0], 1}}),
          with_statistics(full_normalization({}, src, src), columns).then_reduce(min, {columns})};
    };
    for (const Problem& problem : problems_of(rows)) EXPECT_TRUE(solves_with("resident", part, problem));
    // A staged reduction would take a value from each row. These are more rows than any device has blocks.
    for (const Problem& problem : problems_of({{50000, rows.sizes[1]}, rows.type}))
      EXPECT_EQ(problem.describe(engine_, "resident").plan().find("Sum of [50000]"), std::string::npos);
  }
}

TEST_F(ChainKernels, RowsRunTheirPreOpsOn_cuda) {
  for (const auto& [rows, part] : {std::pair(Tensor{{9, 256}, bf16}, "along rows"),
                                   {{{9, 257}, f16}, "ragged"},
                                   {{{21, 13}, bf16}, "staged"}}) {
    EXPECT_TRUE(solves_with("resident", part,
                            with_residual(full_normalization({}, rows, rows), arg::src).then_store(rows)));
    EXPECT_TRUE(
        solves_with("resident", part, with_residual(full_normalization_gradient({}, rows), arg::diff_dst)));
  }
  const Tensor columns{{70, 24}, f16};
  EXPECT_TRUE(solves_with("split", "across",
                          with_residual(softmax_problem(softmax_alg::log, 0, columns, columns), arg::src)));
  const Tensor planes{{5, 32, 7, 7}, f16};
  EXPECT_TRUE(
      solves_with("resident", "wrapping",
                  with_residual(full_normalization({normalization_alg::group, {.groups = 2}}, planes, planes),
                                arg::src)));
}

}  // namespace
}  // namespace fuseprim::test
