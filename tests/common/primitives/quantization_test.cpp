// Narrow types, groups and computed quantization, outside products.
#include "common/primitives/quantization.hpp"

#include "common/primitives/indexed.hpp"
#include "common/primitives/softmax.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

using Values = std::vector<Real>;

class Narrow : public OnEachEngine {
 protected:
  // The library's own choice is right, and has so many launches.
  testing::AssertionResult solves_in(int launches, Problem problem) const {
    problem.promised_alignment = 16;
    const std::string plan = problem.describe(engine_).plan();
    int found = 0;
    for (size_t at = 0; (at = plan.find("launch: ", at + 1)) != std::string::npos;) ++found;
    if (found != launches) return testing::AssertionFailure() << plan;
    const std::string fault = find_fault(engine_, problem, 1, problem.describe(engine_).implementation());
    return fault.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << fault;
  }

  testing::AssertionResult refuses(status wanted, const std::string& part, const Problem& problem) const {
    return fails(wanted, {part}, [&] { problem.describe(engine_); });
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Narrow);

// A line in groups of 4, which must give these results.
Problem quantizing(const Values& values, data_type type, Tensor scales, const Values& elements,
                   std::optional<Tensor> zero_points = {}) {
  const dims sizes{std::ssize(values)};
  const Tensor dst = with_quantization({sizes, type}, {std::move(scales), std::move(zero_points), {4}, true});
  return reorder_problem(holding(sizes, values), dst).expect(elements);
}

TEST_P(Narrow, PutsTheFirstElementInTheLowHalf) {
  const memory src(engine_, {{3}, f32});
  const memory bytes(engine_, {{2}, u8});
  src.write(stream_, std::vector<float>{1, -2, 99});
  bytes.write(stream_, std::vector<uint8_t>{0, 0xa0});
  const memory dst = bytes.view({{3}, s4});
  primitive(primitive_desc::reorder(engine_, src.desc(), dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
  EXPECT_EQ(bytes.read<uint8_t>(stream_), (std::vector<uint8_t>{0xe1, 0xa7}));
}

TEST_P(Narrow, RoundsAndSaturates) {
  const Tensor src = holding({8}, {0.25, 0.75, 2.5, 5, -7, kInfinity, kNaN, 1.5});
  EXPECT_TRUE(solves(reorder_problem(src, {{8}, f4_e2m1}).expect({0, 1, 2, 4, -6, 6, 0, 1.5})));
  EXPECT_TRUE(solves(
      reorder_problem(src, {{8}}).then_round(e8m0).expect({0.25, 1, 2, 4, 0x1p-127, 0x1p127, kNaN, 2})));
}

TEST_P(Narrow, RoundsOnceOnItsWayThroughTheScratchpad) {
  const Tensor src = holding({1, 2}, {2.5, 0x1p-40}, f64);
  EXPECT_TRUE(solves(reduction_problem(reduction_alg::sum, 0b10, src, {{1}, f4_e2m1}).expect({3})));
}

TEST_P(Narrow, WritesAnyStrides) {
  for (const dims& strides : {dims{7, 1}, {8, 1}, {1, 5}, {-16, -2}})
    EXPECT_TRUE(solves(reorder_problem({{5, 7}, s4, {-3, 1}}, {{5, 7}, u4, strides})));
}

// Threads that shared a byte would lose some of their writes.
TEST_P(Narrow, SharesOutOddRowsAmongThreads) {
  const dims sizes{GetParam() == engine_kind::cpu ? 1001 : 101, 301};
  EXPECT_TRUE(solves(reorder_problem({sizes, u8}, {sizes, u4, {1, sizes[0]}})));
}

TEST_P(Narrow, JoinsPiecesWithinAByte) {
  EXPECT_TRUE(solves(concat_problem(1, {{{4, 3}, s4}, {{4, 6}, s4}, {{4, 1}, bf16}}, {{4, 10}, s4})));
}

TEST_P(Narrow, ReordersCheckpointsInOnePass) {
  const Tensor along_k{{256, 160}, u4, {1, 256}};
  EXPECT_TRUE(solves_in(1, reorder_problem(along_k, {{256, 160}, u4})));
  EXPECT_TRUE(solves_in(1, reorder_problem(given_scales(along_k, {128, 1}, f16, true), {{256, 160}, bf16})));
  EXPECT_TRUE(solves_in(1, reorder_problem({{256, 160}, bf16}, given_scales(along_k, {128, 1}, f16, true))));
  // GPTQ's words, AWQ's order, and GGUF's blocks of 18 bytes.
  EXPECT_TRUE(
      solves_in(1, reorder_problem({{32, 8, 160}, u4, {1280, 1, 8}}, {{32, 8, 160}, u4, {8, 1, 256}})));
  EXPECT_TRUE(solves_in(1, reorder_problem({{999, 4, 2}, u4, {8, 1, 4}}, {{999, 4, 2}, u4})));
  EXPECT_TRUE(solves_in(1, reorder_problem({{333, 2, 16}, u4, {36, 1, 2}}, {{333, 2, 16}, u4})));
}

TEST_P(Narrow, KeepsItsOwnWidthInBitwiseSteps) {
  const Tensor src = holding({1, 2}, {1, 9}, u4);
  EXPECT_TRUE(solves(eltwise_problem({eltwise_alg::bitwise_not}, src, {{1, 2}, u4}).expect({14, 6})));
  EXPECT_TRUE(solves(reduction_problem(reduction_alg::max, 0b10, src, {{1}, u4})
                         .then(binary_alg::shift_left, 1)
                         .expect({2})));
}

TEST_P(Narrow, GivesAPartialGroupItsOwnScale) {
  const Quantization given{holding({2}, {2, 0.25}, e8m0), holding({2}, {1, 8}, u4), {3}};
  const Tensor real = holding({4}, {0, 2, 28, -1});
  const Tensor stored = with_quantization(holding({4}, {1, 2, 15, 4}, u4), given);
  EXPECT_TRUE(solves(reorder_problem(stored, {{4}}).expect(real.values)));
  EXPECT_TRUE(solves(reorder_problem(real, with_quantization({{4}, u4}, given)).expect(stored.values)));
}

TEST_P(Narrow, TakesOperandsWithDifferentGroups) {
  const Tensor x{{3, 50}, s4};
  EXPECT_TRUE(solves(binary_problem(binary_alg::add, given_scales(x, {16}),
                                    given_scales(x, {2, 12}, bf16, true), given_scales(x, {7}))));
}

TEST_P(Narrow, ComputesSymmetricScales) {
  EXPECT_TRUE(solves(quantizing({1, -14, 3, 5, 0, 0, 0, 0, 3.5}, s4, holding({3}, {2, 0x1p-126, 0.5}),
                                {0, -7, 2, 2, 0, 0, 0, 0, 7})));
}

TEST_P(Narrow, RoundsScalesUpAndKeepsThemInRange) {
  EXPECT_TRUE(solves(quantizing({6, 1, 0, 0, 6.1, 1, 0, 0}, f4_e2m1, holding({2}, {1, 2}, e8m0),
                                {6, 1, 0, 0, 3, 0.5, 0, 0})));
  EXPECT_TRUE(
      solves(quantizing({6.1, 0, 0, 0, 1e-9, 0, 0, 0, 1e9, 448, 0, 0}, f4_e2m1,
                        holding({3}, {1.125, 0x1p-9, 448}, f8_e4m3), {6, 0, 0, 0, 0, 0, 0, 0, 6, 1, 0, 0})));
}

TEST_P(Narrow, MarksBlocksThatAreNotFinite) {
  EXPECT_TRUE(solves(quantizing({1, kNaN, 2, 3, 1, 2, -kInfinity, 3, 127, 1, 2, 3}, s8,
                                holding({3}, {kNaN, kNaN, 1}), {0, 0, 0, 0, 0, 0, 0, 0, 127, 1, 2, 3})));
}

TEST_P(Narrow, ComputesZeroPoints) {
  EXPECT_TRUE(
      solves(quantizing({-6, 24, 0, 2, 5, 7.5, 6, 7, 0, 0, 0, 0}, u4, holding({3}, {2, 0.5, 0x1p-24}, f16),
                        {0, 15, 3, 4, 10, 15, 12, 14, 0, 0, 0, 0}, holding({3}, {3, 0, 0}, u4))));
}

TEST_P(Narrow, GivesAnEmptyBlockTheScaleOfZeros) {
  EXPECT_TRUE(solves(reorder_problem(
      {{2, 0}},
      with_quantization({{2, 0}, s8}, {.scales = holding({2, 1}, {0x1p-126}), .is_computed = true}))));
}

TEST_P(Narrow, QuantizesMapsInOnePass) {
  const Tensor src{{6, 1280}, bf16};
  EXPECT_TRUE(solves_in(1, swiglu(src, computed_scales({src.sizes, f8_e4m3}, {1280}))));
  EXPECT_TRUE(solves_in(1, swiglu(src, computed_scales({src.sizes, f8_e4m3}, {128}))));
  EXPECT_TRUE(solves_in(1, reorder_problem(src, computed_scales({src.sizes, f4_e2m1}, {16}, f8_e4m3))));
  EXPECT_TRUE(
      solves_in(1, reorder_problem({{256, 64}, f16}, computed_scales({{256, 64}, s4}, {128, 1}, f16))));
}

TEST_P(Narrow, QuantizesRowsInOnePass) {
  const Tensor src{{6, 1280}, bf16};
  EXPECT_TRUE(solves_in(1, residual_norm(src, computed_scales({src.sizes, f8_e4m3}, {1280}))));
  EXPECT_TRUE(solves_in(1, residual_norm(src, computed_scales({src.sizes, u8}, {128}, bf16, true))));
  EXPECT_TRUE(solves_in(1, residual_norm(src, computed_scales({src.sizes, f4_e2m1}, {32}, e8m0))));
  EXPECT_TRUE(solves_in(
      1, softmax_problem(softmax_alg::plain, -1, {{3, 1001}}, computed_scales({{3, 1001}, u8}, {1001}))));
}

TEST_P(Narrow, ComputesOneScaleAcrossAnInputsPartialGroup) {
  const Tensor src =
      with_quantization(holding({3}, {1, 7, 2}, s4), {.scales = holding({2}, {2, 1}), .groups = {2}});
  EXPECT_TRUE(solves(reorder_problem(src, computed_scales({{3}, s4}, {3})).expect({1, 7, 1})));
}

TEST_P(Narrow, QuantizesSquareBlocksAndProducts) {
  EXPECT_TRUE(
      solves(reorder_problem({{130, 256}, bf16}, computed_scales({{130, 256}, f8_e4m3}, {128, 128}))));
  EXPECT_TRUE(solves(matmul_problem({{5, 8}}, {{8, 64}}, computed_scales({{5, 64}, s8}, {32}))));
}

TEST_P(Narrow, GathersOnlyTheSelectedRows) {
  const Tensor indices{{7}, s32};
  const Problem embedding =
      gather_problem({}, given_scales({{300, 256}, u4}, {32}, f16, true), indices, {{7, 256}, bf16});
  EXPECT_TRUE(
      solves_in(GetParam() == engine_kind::cpu ? 2 : 1, embedding));  // the CPU checks the indices first
  Problem blocks =
      gather_problem({}, given_scales({{300, 200}, f8_e4m3}, {128, 128}, e8m0), indices, {{7, 200}});
  EXPECT_TRUE(solves(blocks));
  blocks.scratchpad = scratchpad_mode::user;
  EXPECT_LT(blocks.describe(engine_).scratchpad_size(), 300 * 200 / 10);
}

TEST_P(Narrow, LeavesWhatAScatterDoesNotName) {
  Tensor dst = holding({3, 3}, {1}, s4);
  EXPECT_TRUE(
      solves(scatter_problem(scatter_alg::add, {}, holding({2, 3}, {1, 2, 4}), holding({2}, {1, 1}, s32), dst)
                 .expect({1, 1, 1, 3, 5, 7, 1, 1, 1})));
}

TEST_P(Narrow, RefusesWhatCannotBeComputed) {
  const Tensor src{{4, 8}};
  const Tensor dst{{4, 8}, s8};
  const auto computing = [&](const Tensor& scales, const std::optional<Tensor>& zero_points) {
    return reorder_problem(src, with_quantization(dst, {scales, zero_points, {4}, true}));
  };
  using enum status;
  EXPECT_TRUE(
      refuses(unimplemented, "dst is bf16", reorder_problem(src, computed_scales({{4, 8}, bf16}, {4}))));
  EXPECT_TRUE(refuses(invalid_argument, "[4, 2]", computing({{4, 3}}, {})));
  EXPECT_TRUE(refuses(invalid_argument, "overlaps", computing({{4, 2}, f32, {0, 1}}, {})));
  EXPECT_TRUE(refuses(invalid_argument, "same dims", computing({{4, 2}}, Tensor{{4, 1}, s8})));
  EXPECT_TRUE(refuses(invalid_argument, "cannot hold", computing({{4, 2}}, Tensor{{4, 2}, u8})));
  EXPECT_TRUE(refuses(invalid_argument, "scatter",
                      scatter_problem(scatter_alg::assign, {}, src, {{4}, s32}, computed_scales(dst, {4}))));
}

}  // namespace
}  // namespace fuseprim::test
