// Small products that other libraries got wrong or refused, with their results worked out beforehand.
#include "common/primitives/primitives.hpp"
#include "harness/fixture.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

std::vector<Real> counting(int count) {
  std::vector<Real> values(count);
  for (int index = 0; index < count; ++index) values[index] = index + 1;
  return values;
}

Tensor strided(Tensor tensor, const dims& strides) {
  tensor.strides = strides;
  return tensor;
}

Problem scalar_product(Real src, Real weights, const std::optional<Tensor>& bias = {}) {
  return matmul_problem(holding({1, 1}, {src}), holding({1, 1}, {weights}), {{1, 1}}, bias);
}

class Matmul : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Matmul);

TEST_P(Matmul, MultipliesATransposeGivenByStrides) {
  const Tensor transposed = strided(holding({2, 3}, {1, 3, 5, 2, 4, 6}), {1, 2});
  for (const dims& strides : {dims{4, 1}, dims{1, 2}}) {
    EXPECT_TRUE(solves(matmul_problem(transposed, holding({3, 4}, counting(12)), {{2, 4}, f32, strides},
                                      holding({4}, counting(4)))
                           .expect({62, 72, 82, 92, 77, 90, 103, 116})));
  }
  const dim tall = std::min<dim>(20'000, max_elements() / 8);
  EXPECT_TRUE(solves(matmul_problem({{8, tall}, f32, {1, 8}}, {{tall, 8}}, {{8, 8}})));
}

// cuBLASLt 13.1 splits these sums, and drops what is left over.
TEST_P(Matmul, SumsAllOfALongDepth) {
  for (const dim k : {3073, 5122, 11267}) {
    const Tensor transposed = strided(holding({8, k}, {1}, f16), {1, 8});
    EXPECT_TRUE(solves(matmul_problem(transposed, holding({k, 8}, {1}, f16), {{8, 8}}).expect({Real(k)})));
  }
}

TEST_P(Matmul, AppliesPostOpsInOrder) {
  EXPECT_TRUE(solves(matmul_problem(holding({2, 1}, {3, -3}), holding({1, 1}, {1}), holding({2, 1}, {-5, 5}))
                         .then_sum()
                         .then({eltwise_alg::relu})
                         .expect({0, 2})));
}

TEST_P(Matmul, ScalesTheBiasToo) {
  EXPECT_TRUE(solves(scalar_product(2, 3, holding({1}, {4})).scale(0, {0.25}).expect({2.5})));
}

TEST_P(Matmul, SaturatesOnlyAtTheEnd) {
  const auto doubled = [](Real src) {
    return matmul_problem(holding({1, 1}, {src}, s8), holding({1, 1}, {2}, s8), holding({1, 1}, {-100}, s8));
  };
  EXPECT_TRUE(solves(doubled(79).scale(0, {0.5}).expect({79})));
  EXPECT_TRUE(solves(doubled(100).then_sum().expect({100})));
}

TEST_P(Matmul, KeepsTheTwoGelusApart) {
  EXPECT_TRUE(solves(scalar_product(-3, 1).then({eltwise_alg::gelu_erf}).expect({-0.0040497}, 4e-6)));
  EXPECT_TRUE(solves(scalar_product(-3, 1).then({eltwise_alg::gelu_tanh}).expect({-0.0036374}, 4e-6)));
}

TEST_P(Matmul, WritesOnlyTheWindowOfAView) {
  const Tensor window{.sizes = {2, 2}, .strides = {4, 1}, .shift = 10};
  EXPECT_TRUE(solves(matmul_problem(holding({2, 2}, counting(4)), holding({2, 2}, {1, 0, 0, 1}), window)
                         .expect(counting(4))));
}

TEST_P(Matmul, AddsTheBiasToAnEmptySum) {
  EXPECT_TRUE(
      solves(matmul_problem({{2, 0}}, {{0, 3}}, {{2, 3}}, holding({3}, counting(3))).expect(counting(3))));
  EXPECT_TRUE(solves(matmul_problem({{0, 2, 4}}, {{4, 3}}, {{0, 2, 3}})));
}

TEST_P(Matmul, MultipliesBytesExactly) {
  EXPECT_TRUE(
      solves(matmul_problem(holding({2}, {255}, u8), holding({2}, {127}, s8), {{}, s32}).expect({64770})));
  EXPECT_TRUE(
      solves(matmul_problem(holding({32, 1024}, {255}, u8), holding({1024, 32}, {-127}, s8), {{32, 32}, s32})
                 .expect({-33162240})));
}

TEST_P(Matmul, WrapsByteProductsInS32) {
  const dim k = 40'000;
  EXPECT_TRUE(solves(matmul_problem(holding({2, k}, {255}, u8), holding({k, 2}, {255}, u8), {{2, 2}, s64})
                         .expect({255.0 * 255 * k - 0x1p32})));
}

TEST_P(Matmul, NeverUsesTf32Unasked) {
  std::vector<Real> diagonal(257);
  diagonal[0] = 1;
  EXPECT_TRUE(
      solves(matmul_problem(holding({256, 256}, {1024.5}), holding({256, 256}, diagonal), {{256, 256}})
                 .expect({1024.5})));
}

TEST_P(Matmul, TakesManyTinyMatrices) {
  for (const auto& [m, n, k] : {std::tuple<dim, dim, dim>(3, 3, 3), {8, 8, 8}, {13, 6, 10}, {16, 12, 7}}) {
    EXPECT_TRUE(solves(matmul_problem({{37, m, k}}, {{37, k, n}}, {{37, m, n}}, Tensor{{n}})));
    EXPECT_TRUE(solves(matmul_problem({{37, m, k}, f16, {m * k, 1, m}}, {{37, k, n}, f16, {n * k, 1, k}},
                                      {{37, m, n}, f16})));
  }
}

TEST_P(Matmul, TakesWeightsForEachHead) {
  EXPECT_TRUE(
      solves(matmul_problem({{3, 2, 5, 7}}, {{2, 7, 6}}, {{3, 2, 5, 6}}, Tensor{{3, 1, 1, 6}}).scale(2, {})));
}

TEST_P(Matmul, StaysExactWithZeroPointsByRowAndColumn) {
  const auto less = [](const dims& sizes, const Tensor& zero_points) {
    return with_quantization(holding(sizes, {255}, u8), {.zero_points = zero_points});
  };
  // The sums are odd, and past 2^24.
  const Tensor src = less({2, 301}, holding({2, 1}, {0, 2}, u8));
  EXPECT_TRUE(solves(matmul_problem(src, less({301, 2}, holding({2}, {4, -6}, s4)), {{2, 2}, s32})
                         .expect({301 * 255 * 251, 301 * 255 * 261, 301 * 253 * 251, 301 * 253 * 261})));
}

TEST_P(Matmul, TakesAlternatingBroadcasts) {
  Problem quantized = matmul_problem({{3, 1, 2, 5, 7}, u8}, {{4, 1, 7, 6}, s8}, {{3, 4, 2, 5, 6}, s32});
  quantized.tensors.at(arg::weights).has_zero_point = true;
  EXPECT_TRUE(solves(quantized));
}

}  // namespace
}  // namespace fuseprim::test
