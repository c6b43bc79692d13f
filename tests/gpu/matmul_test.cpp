#include "common/primitives/primitives.hpp"
#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

Problem linear(data_type type, dim m, dim n, dim k, data_type dst) {
  return matmul_problem({{m, k}, type}, {{k, n}, type, {1, k}}, {{m, n}, dst}, Tensor{{n}});
}

TEST_F(KernelFamilies, ProductsCompileOn_cuda) {
  const Tensor gate{{1024, 1024}, bf16};
  for (const Problem& problem : {
           linear(bf16, 1024, 1024, 4096, bf16).then({eltwise_alg::swish, 1}).then(binary_alg::mul, gate),
           linear(f8_e4m3, 1024, 1024, 1024, bf16).scale(1, {}).then(binary_alg::mul, gate),
           linear(s8, 1024, 1024, 1024, s8).scale(2, {}).then({eltwise_alg::relu}),
           linear(f16, 1024, 1001, 1024, f16).then({eltwise_alg::gelu_erf}),
           linear(bf16, 8, 4096, 4096, bf16).then({eltwise_alg::tanh}),
           linear(f32, 1, 4096, 4096, f32),
           matmul_problem({{4096, 17, 17}}, {{4096, 17, 17}}, {{4096, 17, 17}}).then({eltwise_alg::tanh}),
           matmul_problem({{16, 65536}, f32, {1, 16}}, {{65536, 16}}, {{16, 16}}),
           matmul_problem({{64, 65536}, bf16, {1, 64}}, {{65536, 64}, bf16}, {{64, 64}}),
       }) {
    expect_to_compile(problem, primitive_kind::matmul);
  }
}

TEST_F(HopperKernels, ClustersShareTheWeightsOn_cuda) {
  EXPECT_TRUE(solves_with("hopper_128x256", "clusters of 2, permuted", linear(bf16, 140, 160, 520, bf16)));
  // Both operands are dense across K, and each consumer has more than one tile.
  const dim batch = multiprocessors() + 1;
  EXPECT_TRUE(solves_with(
      "hopper_128x128", "clusters of 2, staged",
      matmul_problem({{batch, 40, 24}, f16, {960, 1, 40}}, {{batch, 24, 72}, f16}, {{batch, 40, 72}})));
}

TEST_F(HopperKernels, ProductsTakeEveryWidthOfTypeOn_cuda) {
  EXPECT_TRUE(
      solves_with("hopper_128x192", "cooperative",
                  matmul_problem({{70, 144}, f8_e4m3}, {{144, 100}, f8_e5m2, {1, 144}}, {{70, 100}})));
  EXPECT_TRUE(solves_with("hopper_64x128", "ping-pong",
                          matmul_problem({{70, 144}, u8}, {{144, 130}, s8, {1, 144}}, {{70, 130}, s32})));
  Problem rounded = linear(f32, 130, 67, 36, f32);
  rounded.math = math_mode::tf32;
  EXPECT_TRUE(solves_with("hopper_128x64", "runs of 1", rounded));
}

TEST_F(HopperKernels, ProductsKeepShallowWeightsOn_cuda) {
  EXPECT_TRUE(
      solves_with("hopper_64x64", "weights kept", linear(f16, 8 * 64 * multiprocessors() + 5, 8, 136, f16)));
}

TEST_F(HopperKernels, ZeroPointsFollowATransposedResultOn_cuda) {
  Tensor src{{2, 9, 48}, u8};
  Tensor weights{{2, 48, 20}, s8, {960, 1, 48}};
  src.has_zero_point = weights.has_zero_point = true;
  src.zero_point_mask = 1 << 0 | 1 << 1;
  weights.zero_point_mask = 1 << 2;
  EXPECT_TRUE(solves_with("hopper_64x64", "[2, 20, 9]",
                          matmul_problem(src, weights, {{2, 9, 20}, s32, {180, 1, 9}})));
}

class MatmulPlan : public EngineTest {
 protected:
  void SetUp() override { open(engine_kind::cuda); }

  primitive_desc product(const dims& src, const dims& weights, const dims& dst) const {
    primitive_attr attr;
    attr.set_scratchpad_mode(scratchpad_mode::user).set_implementation("general");
    return primitive_desc::matmul(engine_, {src, f32}, {weights, f32}, std::nullopt, {dst, f32}, attr);
  }
};

TEST_F(MatmulPlan, DoesNotRepeatSharedWeightsOn_cuda) {
  const primitive_desc desc = product({1024, 8, 2, 2048}, {8, 2048, 2048}, {1024, 8, 2, 2048});
  EXPECT_LT(desc.scratchpad_size(), 4 * desc.desc_of(arg::weights).size());
}

TEST_F(MatmulPlan, TakesManyTinyProductsInOneLaunchOn_cuda) {
  for (const dim side : {2, 3, 8}) {
    const memory_desc matrices({300'000, side, side}, f32);
    EXPECT_EQ(primitive_desc::matmul(engine_, matrices, matrices, std::nullopt, matrices).implementation(),
              "tiny");
  }
}

TEST_F(MatmulPlan, LeavesNoTilesNearlyEmptyOn_cuda) {
  const dims windows{128, 8, 8, 7, 7, 96};
  const memory_desc in_images(windows, bf16, {301056, 37632, 672, 5376, 96, 1});
  const auto desc =
      primitive_desc::matmul(engine_, in_images, {{96, 96}, bf16}, std::nullopt, {windows, bf16});
  EXPECT_FALSE(desc.implementation().starts_with("hopper")) << desc.plan();
}

TEST_F(MatmulPlan, GivesUpOnSizesBeyondAnyDeviceOn_cuda) {
  const dims sizes{dim{1} << 44, 2, 2};
  EXPECT_TRUE(fails(status::out_of_memory, {"too large"}, [&] { product(sizes, sizes, sizes); }));
}

}  // namespace
}  // namespace fuseprim::test
