// The gradients of a grouped product's weights and bias.
#include "common/primitives/matmul.hpp"
#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

struct Experts {
  std::vector<Real> ends;
  dim k;
  dim n;
  data_type type = bf16;
  bool has_indices = false;
  bool is_transposed = false;

  // Three rows lie past the last end.
  dim rows() const { return static_cast<dim>(ends.back()) + 3; }

  Problem gradient(const std::optional<Tensor>& diff_bias = {}) const {
    constexpr dim kTokens = 50;
    const dim count = std::ssize(ends);
    Tensor result{{count, k, n}};
    if (is_transposed) result.strides = {k * n, 1, k};
    std::vector<Real> indices;
    indices.reserve(rows());
    for (dim row = 0; row < rows(); ++row)
      indices.push_back(row < ends.back() ? row * 37 % (2 * kTokens) - kTokens : 1e6);
    const auto padded = [&](dim height, dim width) {
      return Tensor{{height, width}, type, {(width + 7) / 8 * 8, 1}};
    };
    return grouped_gradient_problem(
        padded(has_indices ? kTokens : rows(), k), padded(rows(), n), holding({count}, ends, s32), result,
        diff_bias, has_indices ? std::optional(holding({rows()}, indices, s64)) : std::nullopt);
  }
};

// Groups of each number of first steps, of whole stages, and of no rows.
const std::vector<Real> kEnds{3, 3, 67, 97, 210, 250, 378};

// The middle group's sums of ones must not meet the NaNs on both sides of it.
Problem between_nans(dim side) {
  std::vector<Real> values(80 * side, kNaN);
  std::fill_n(values.begin() + 5 * side, 70 * side, 1);
  const Tensor rows = holding({80, side}, values, f16);
  std::vector<Real> expected(2 * side * side, 70);
  std::fill_n(expected.begin(), side * side, kNaN);
  return grouped_gradient_problem(rows, rows, holding({2}, {5, 75}, s32), {{2, side, side}}).expect(expected);
}

TEST_F(KernelFamilies, GroupedGradientsCompileOn_cuda) {
  for (const bool has_indices : {false, true}) {
    const Experts experts{{100, 4000}, 512, 768, bf16, has_indices, /*is_transposed=*/false};
    expect_to_compile(experts.gradient(Tensor{{2, 768}}).then_sum(),
                      primitive_kind::grouped_matmul_backward_weights);
  }
}

TEST_F(HopperKernels, GradientsTakeEachGroupsOwnDepthOn_cuda) {
  EXPECT_TRUE(solves_with("hopper_64x64", "ping-pong", Experts{kEnds, 20, 67, f16}.gradient().then_sum()));
  EXPECT_TRUE(solves_with("hopper_128x128", "clusters of 2", Experts{{70, 70, 134}, 130, 72}.gradient()));
  EXPECT_TRUE(solves_with("hopper_64x64", "hopper_gradient", between_nans(8)));
}

TEST_F(HopperKernels, GradientsGatherEitherOperandOn_cuda) {
  EXPECT_TRUE(solves_with("hopper_64x64", "ping-pong", Experts{kEnds, 67, 16, bf16, true}.gradient()));
  EXPECT_TRUE(
      solves_with("hopper_128x256", "cooperative", Experts{{70, 90}, 132, 72, bf16, true, true}.gradient()));
}

class GradientKernels : public PlannedKernels {
 protected:
  bool checks_others() const override { return false; }
};

TEST_F(GradientKernels, WarpsMultiplyEachGroupsRowsOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "runs of 1", Experts{{3, 3, 150}, 70, 131, f16}.gradient().then_sum()));
  EXPECT_TRUE(solves_with("mma", "runs of 4", Experts{{170, 200}, 132, 20, bf16, true, true}.gradient()));
  EXPECT_TRUE(solves_with("mma", "mma_gradient", between_nans(8)));
}

TEST_F(GradientKernels, BiasesAreSumsOfColumnsOn_cuda) {
  EXPECT_TRUE(solves_with("scalar", "loads of 8", Experts{{0, 300, 301}, 1, 72}.gradient(Tensor{{3, 72}})));
  EXPECT_TRUE(
      solves_with("scalar", "loads of 1", Experts{{70, 75}, 1, 35, f32}.gradient(Tensor{{2, 35}, bf16})));
}

}  // namespace
}  // namespace fuseprim::test
