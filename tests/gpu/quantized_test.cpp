#include "common/primitives/matmul.hpp"
#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

struct Weights {
  data_type type;
  dim group = 0;  // along K; 0 for no scales
  std::optional<data_type> zero_points;
  bool is_along_k = true;
  data_type scales = bf16;
  dim line_multiple = 32;

  Tensor of(dims sizes) const {
    const dim k = sizes.end()[-2];
    const dim n = sizes.back();
    const dim pitch = ((is_along_k ? k : n) + line_multiple - 1) / line_multiple * line_multiple;
    dims strides = is_along_k ? dims{1, pitch} : dims{pitch, 1};
    if (sizes.size() == 3) strides.insert(strides.begin(), pitch * (is_along_k ? n : k));
    Tensor elements{sizes, type, strides};
    if (group == 0) return elements;
    const dims counts = count_groups(sizes, {group, 1});
    return with_quantization(elements,
                             {Tensor{counts, scales},
                              zero_points ? std::optional(Tensor{counts, *zero_points}) : std::nullopt,
                              {group, 1}});
  }
};

Tensor scaled(const Tensor& src, dim group) {
  return with_quantization(src, {Tensor{count_groups(src.sizes, {group})}, {}, {group}});
}

Problem linear(const Tensor& src, dim n, const Weights& weights) {
  dims sizes = src.sizes;
  const dim k = std::exchange(sizes.back(), n);
  return matmul_problem(src, weights.of({k, n}), {sizes}, Tensor{{n}});
}

Problem experts(const Tensor& src, dim n, const Weights& weights, const std::vector<Real>& ends,
                const std::optional<Tensor>& indices = {}) {
  const dim count = std::ssize(ends);
  const dim rows = (indices ? *indices : src).sizes[0];
  return grouped_matmul_problem(src, weights.of({count, src.sizes[1], n}), holding({count}, ends, s32),
                                {{rows, n}}, Tensor{{count, n}}, indices);
}

TEST_F(KernelFamilies, QuantizedProductsCompileOn_cuda) {
  for (const dim rows : {1, 16, 32, 64, 2048}) {
    for (const Problem& problem : {
             linear({{rows, 4096}, bf16}, 4096, {u4, 128, u4})
                 .then(binary_alg::add, Tensor{{rows, 4096}, bf16}),
             linear({{rows, 4096}, f16}, 14336,
                    {.type = s4, .group = 32, .is_along_k = false, .scales = f16}),
         }) {
      expect_to_compile(problem, "widening");
    }
  }
  expect_to_compile(gated(linear({{256, 4096}, bf16}, 4096, {u4, 32, f16}), {eltwise_alg::swish, 1}),
                    "widening");
  expect_to_compile(linear({{3, 4096}, f32}, 4096, {.type = f4_e2m1, .group = 32, .scales = e8m0}),
                    primitive_kind::matmul);
  expect_to_compile(experts({{1024, 512}, bf16}, 512, {bf16}, {250, 500, 750, 1024}),
                    primitive_kind::grouped_matmul);
  expect_to_compile(experts(scaled({{1024, 512}, f8_e4m3}, 128), 512, {f8_e4m3, 128}, {250, 500, 750, 1024}),
                    "widening");
}

class WideningKernel : public PlannedKernels {
 protected:
  bool checks_others() const override { return false; }
  testing::AssertionResult solves(const std::string& part, const Problem& problem) const {
    return solves_with("widening", part, problem);
  }
  // It throws if there is none.
  std::string variant_with(const std::string& part, Problem problem) const {
    problem.promised_alignment = 16;
    for (int variant = 1;; ++variant) {
      std::string name = "widening #" + std::to_string(variant);
      if (problem.describe(engine_, name.c_str()).plan().find(part) != std::string::npos) return name;
    }
  }
};

// Both operands are then in the scratchpad, and must still be told apart.
TEST_F(PlannedKernels, AGateOfCopiesKeepsItsWeightsOn_cuda) {
  const Problem product = linear(scaled({{14, 8}, bf16}, 4), 2, {s4, 4});
  EXPECT_TRUE(solves_with("dequantized", "map", gated(product, {eltwise_alg::swish, 1})));
}

TEST_F(WideningKernel, TakesWeightsOnTheLeftOn_cuda) {
  const Tensor weights =
      with_quantization({{136, 256}, u4}, {Tensor{{136, 2}}, Tensor{{136, 2}, u4}, {1, 128}});
  for (const dim n : {1, 5}) {
    const Problem problem = matmul_problem(weights, {{256, n}, bf16}, {{136, n}}, Tensor{{136, 1}});
    EXPECT_TRUE(solves("along K", problem));
  }
}

TEST_F(WideningKernel, WidensEveryTypeInBothLayoutsOn_cuda) {
  for (const bool is_along_k : {true, false}) {
    const char* const layout = is_along_k ? "along K" : "across K";
    EXPECT_TRUE(solves(layout, linear({{3, 300}, bf16}, 70, {s4, 128, {}, is_along_k})));
    EXPECT_TRUE(solves(layout, linear({{12, 288}, f16}, 36, {f4_e2m1, 16, {}, is_along_k, f8_e4m3})));
    EXPECT_TRUE(solves(layout, linear({{20, 160}, bf16}, 132, {u8, 32, u8, is_along_k})));
  }
  EXPECT_TRUE(solves("spans of 0", linear({{40, 200}, f16}, 40, {s8})));
  EXPECT_TRUE(solves("spans of 32", linear({{40, 130}, bf16}, 40, {f4_e2m1, 96, {}, true, e8m0, 8})));
}

TEST_F(WideningKernel, TakesZeroPointsOffInRegistersOrThroughSumsOn_cuda) {
  EXPECT_TRUE(solves("spans of 64", linear({{2, 2, 256}, bf16}, 40, {u4, 64, s8})));
  EXPECT_TRUE(solves("reduce", linear({{9, 136}, f16}, 40, {u4, 64, f32})));
}

TEST_F(WideningKernel, TakesSrcOfOtherTypesOn_cuda) {
  EXPECT_TRUE(solves("spans of 128", linear({{5, 256}}, 40, {u4, 128, u4})));
  EXPECT_TRUE(solves("spans of 64", linear(scaled({{20, 256}, f8_e4m3}, 64), 40, {f8_e4m3, 128})));
}

TEST_F(WideningKernel, MultipliesTheTermsOfTransposedWeightsOn_cuda) {
  const Tensor weights =
      with_quantization({{2, 72, 64}, u4}, {Tensor{{2, 72, 2}, f16}, Tensor{{2, 72, 2}, u4}, {1, 32}});
  EXPECT_TRUE(solves("across K", grouped_matmul_problem({{80, 72}, bf16}, weights,
                                                        holding({2}, {30, 75}, s32), {{80, 64}})));
}

TEST_F(WideningKernel, BlocksShareATileOn_cuda) {
  EXPECT_TRUE(solves(" parts ", linear({{2, 4096}, bf16}, 24, {s4, 128})));
  EXPECT_TRUE(
      solves(" parts ", gated(linear({{100, 128}, bf16}, 136, {u4, 128, u4}), {eltwise_alg::swish, 1})));
}

TEST_F(WideningKernel, TakesBatchesAndEdgesThroughTmaOn_cuda) {
  if (!is_hopper(engine_)) GTEST_SKIP() << "the device is no Hopper";
  const auto batched = [](const Tensor& src, dim n, const Weights& weights) {
    return matmul_problem(src, weights.of({2, src.sizes[2], n}), {{2, src.sizes[1], n}});
  };
  EXPECT_TRUE(solves("along K by TMA", batched({{2, 70, 264}, bf16}, 288, {u4, 128, u4})));
  EXPECT_TRUE(solves("along K by TMA", batched({{2, 3, 301}, f16}, 96, {s4, 32})));
  EXPECT_TRUE(solves("across K by TMA", batched({{2, 40, 136}, bf16}, 150, {u8, 64, {}, false})));
  EXPECT_TRUE(solves("along K by TMA", experts({{90, 200}, bf16}, 160, {bf16}, {1, 1, 70})));
}

TEST_F(WideningKernel, ConsumersShareAStageOn_cuda) {
  if (!is_hopper(engine_)) GTEST_SKIP() << "the device is no Hopper";
  const Problem short_sums = linear({{12, 200}, bf16}, 40, {u4, 128, u4});
  for (const auto& [part, problem] :
       {std::pair("in 2 slices, 1 part", short_sums),
        {"in 2 slices, 2 parts in a cluster", gated(short_sums, {eltwise_alg::swish, 1})},
        {"spans of 0 in 2 slices", linear({{12, 256}, bf16}, 40, {s8})}})
    EXPECT_TRUE(solves_with(variant_with(part, problem).c_str(), part, problem));
}

TEST_F(WideningKernel, FindsTheTilesOfManyGroupsOn_cuda) {
  std::vector<Real> ends(64);
  for (int group = 0; group < 64; ++group) {
    const int end = group / 3 + (group < 40 ? 0 : 30);
    ends[group] = end;
  }
  const Tensor indices = holding({60}, {3, -1, 0, 7, 2}, s64);
  EXPECT_TRUE(solves("across K", experts({{8, 72}, bf16}, 24, {bf16, 0, {}, false}, ends, indices)));
  EXPECT_TRUE(solves("along K", experts({{300, 64}, f16}, 24, {f16}, {150, 150, 290})));
}

}  // namespace
}  // namespace fuseprim::test
