#include "common/primitives/convolution.hpp"

#include <numeric>

#include "harness/fixture.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

const bool kRegistered = add_random_tests({
    {"convolution", primitive_kind::convolution, random_convolution, 2},
    {"convolution_data", primitive_kind::convolution_backward_data, random_data_gradient, 1},
    {"convolution_weights", primitive_kind::convolution_backward_weights, random_weights_gradient, 1},
});

const convolution_params kSame{.padding_begin = {1, 1}, .padding_end = {1, 1}};

class Convolution : public OnEachEngine {
 protected:
  testing::AssertionResult refuses(const Problem& problem, std::initializer_list<std::string> parts,
                                   status wanted = status::invalid_argument) const {
    return fails(wanted, parts, [&] { problem.describe(engine_); });
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Convolution);

TEST_P(Convolution, MatchesSumsWorkedByHand) {
  const Tensor signal = holding({1, 1, 4}, {1, 2, 3, 4});
  const Tensor taps = holding({1, 1, 2}, {10, 1});
  EXPECT_TRUE(solves(convolution_problem({}, signal, taps, {{1, 1, 3}}).expect({12, 23, 34})));
  const convolution_params sparse{.strides = {2}, .dilations = {3}, .padding_begin = {2}, .padding_end = {0}};
  EXPECT_TRUE(solves(convolution_problem(sparse, signal, taps, {{1, 1, 2}}).expect({2, 14})));
  const Tensor gradient = holding({1, 1, 2}, {1, 5});
  EXPECT_TRUE(solves(data_gradient_problem(sparse, taps, gradient, {{1, 1, 4}}).expect({50, 1, 0, 5})));
  EXPECT_TRUE(
      solves(weights_gradient_problem(sparse, signal, gradient, {{1, 1, 2}}, Tensor{{1}}).expect({5, 22})));
  const convolution_params upward{.strides = {3}, .transposed = true, .output_padding = {1}};
  EXPECT_TRUE(solves(convolution_problem(upward, gradient, taps, {{1, 1, 6}}).expect({10, 1, 0, 50, 5, 0})));
}

TEST_P(Convolution, GivesEachChannelItsScaleInAnyLayout) {
  std::vector<float> scales(32);
  std::iota(scales.begin(), scales.end(), 1);
  const auto layer = [&](const Tensor& dst) {
    return convolution_problem(kSame, {{32, 2, 14, 14}}, {{32, 2, 3, 3}}, dst).scale(1 << 1, scales);
  };
  EXPECT_TRUE(solves(layer({{32, 32, 14, 14}})));
  EXPECT_TRUE(solves(layer(channels_last({32, 32, 14, 14}))));
  scales.pop_back();
  EXPECT_TRUE(refuses(layer({{32, 32, 14, 14}}), {"needs 32 scales", "got 31"}));
}

TEST_P(Convolution, ScalesAlongAnyAxisInHalfPrecision) {
  const Tensor images = channels_last({2, 32, 3, 5}, bf16);
  for (const int mask : {1, 3, 4, 8}) {
    const Problem layer = convolution_problem({}, images, channels_last({32, 32, 1, 1}, bf16), images);
    EXPECT_TRUE(solves(Problem(layer).scale(mask, {}))) << mask;
  }
}

TEST_P(Convolution, KeepsAnInfinityWithinItsGroup) {
  convolution_params grouped = kSame;
  grouped.groups = 16;
  const Tensor images = channels_last({2, 32, 6, 7}, f16);
  const Tensor weights = channels_last({32, 2, 3, 3}, f16);
  EXPECT_TRUE(solves(convolution_problem(grouped, images, weights, images)));
  EXPECT_TRUE(solves(data_gradient_problem(grouped, weights, images, images)));
}

TEST_P(Convolution, KeepsMinusInfinity) {
  for (const data_type type : {f16, bf16, f32}) {
    std::vector<Real> pixels(size_t{32} * 5 * 5, 1);
    pixels[0] = -std::numeric_limits<Real>::infinity();
    const Tensor weights = holding({16, 32, 1, 1}, std::vector<Real>(size_t{16} * 32, 1), type);
    EXPECT_TRUE(solves(convolution_problem({.strides = {2, 2}}, holding({1, 32, 5, 5}, pixels, type), weights,
                                           {{1, 16, 3, 3}, type})));
  }
}

TEST_P(Convolution, SumsAWeightsGradientOfIntegersExactly) {
  const Tensor images{{4, 16, 5, 7}};
  EXPECT_TRUE(solves(weights_gradient_problem(kSame, images, images, {{16, 16, 3, 3}})));
}

TEST_P(Convolution, TakesAnUnalignedSourceWithFewFilters) {
  Tensor images{{1, 32, 4, 8}};
  images.shift = 1;
  EXPECT_TRUE(solves(convolution_problem({}, images, {{8, 32, 1, 1}}, {{1, 8, 4, 8}})));
}

TEST_P(Convolution, TakesEveryMask) {
  for (int mask = 0; mask < 16; ++mask) {
    EXPECT_TRUE(solves(
        convolution_problem(kSame, channels_last({2, 8, 5, 6}), {{16, 8, 3, 3}}, channels_last({2, 16, 5, 6}))
            .scale(mask, {})))
        << mask;
  }
}

TEST_P(Convolution, RunsPostOpsInOrder) {
  EXPECT_TRUE(solves(convolution_problem({}, holding({1, 1, 2}, {3, -3}), holding({1, 1, 1}, {1}),
                                         holding({1, 1, 2}, {-5, 5}))
                         .then_sum()
                         .then({eltwise_alg::relu})
                         .expect({0, 2})));
}

TEST_P(Convolution, SaturatesOnlyAtTheEnd) {
  const dims one{1, 1, 1, 1};
  const Tensor two = holding(one, {2}, s8);
  EXPECT_TRUE(
      solves(convolution_problem({}, holding(one, {79}, s8), two, {one, s8}).scale(0, {0.5}).expect({79})));
  EXPECT_TRUE(solves(convolution_problem({}, holding(one, {100}, s8), two, holding(one, {-100}, s8))
                         .then_sum()
                         .expect({100})));
}

TEST_P(Convolution, ScalesTheChannelsOfGroups) {
  for (const dims& weights : {dims{4, 1, 1, 1}, dims{2, 2, 1, 1, 1}}) {
    EXPECT_TRUE(solves(
        convolution_problem({.groups = 2}, holding({1, 2, 1, 1}, {1}), holding(weights, {1}), {{1, 4, 1, 1}})
            .scale(1 << 1, {1, 2, 3, 4})
            .expect({1, 2, 3, 4})));
  }
}

TEST_P(Convolution, IsExactInInt8AtAnyChannelCount) {
  EXPECT_TRUE(solves(convolution_problem({}, holding({1, 3, 5, 5}, {1}, s8), holding({2, 3, 5, 5}, {1}, s8),
                                         {{1, 2, 1, 1}, s32})
                         .expect({75})));
  EXPECT_TRUE(solves(convolution_problem({}, holding({1, 2, 3, 3}, {255}, u8),
                                         holding({16, 2, 1, 1}, {127}, s8), {{1, 16, 3, 3}, s32})
                         .expect({64770})));
}

TEST_P(Convolution, PadsWithRealZero) {
  Problem problem = convolution_problem(kSame, holding({1, 1, 2, 2}, {130}, u8),
                                        holding({1, 1, 3, 3}, {1}, s8), {{1, 1, 2, 2}, s32});
  problem.tensors[arg::src].has_zero_point = true;
  problem.tensors[arg::zero_point(arg::src)] = holding({}, {128}, s32);
  EXPECT_TRUE(solves(problem.expect({8})));
}

TEST_P(Convolution, GivesEachChannelItsZeroPoint) {
  Tensor src = holding({1, 2, 2}, {11, 12, 23, 24}, u8);
  Tensor weights = holding({2, 2, 2}, {2, 2, 2, 3, 0, 0, 0, 0}, s8);
  Tensor dst{{1, 2, 2}, s32};
  src.has_zero_point = weights.has_zero_point = dst.has_zero_point = true;
  src.zero_point_mask = dst.zero_point_mask = 1 << 1;
  weights.zero_point_mask = 1 << 0;
  Problem problem = convolution_problem({.padding_begin = {1}}, src, weights, dst);
  problem.tensors[arg::zero_point(arg::src)] = holding({2}, {10, 20}, s32);
  problem.tensors[arg::zero_point(arg::weights)] = holding({2}, {1, -2}, s32);
  problem.tensors[arg::zero_point(arg::dst)] = holding({2}, {0, 100}, s32);
  EXPECT_TRUE(solves(problem.expect({7, 14, 108, 120})));
}

TEST_P(Convolution, StaysExactWithZeroPointsForEachChannel) {
  const auto less = [](const Tensor& tensor, const dims& sizes) {
    return with_quantization(tensor, {.zero_points = holding(sizes, {0, 2}, u8)});
  };
  // The sums are odd, and past 2^24.
  const Tensor src = holding({1, 301, 1}, {255}, u8);
  EXPECT_TRUE(solves(convolution_problem({}, less(src, {301, 1}),
                                         less(holding({2, 301, 1}, {255}, u8), {2, 1, 1}), {{1, 2, 1}, s32})
                         .expect({76455 * 255, 76455 * 253})));
}

TEST_P(Convolution, AppliesScalesThatVaryWithinASum) {
  const Tensor src =
      with_quantization(holding({1, 3, 1}, {1, 2, 3}, s8), {.scales = holding({3, 1}, {1, 0.5, 2}, bf16)});
  const Tensor weights = with_quantization(
      holding({1, 3, 1}, {5, 6, 7}, u4),
      {.scales = holding({2, 1}, {1, 10}, f16), .zero_points = holding({2, 1}, {4, 0.5}), .groups = {2, 1}});
  EXPECT_TRUE(solves(convolution_problem({}, src, weights, {{1, 1, 1}}).expect({393})));
}

TEST_P(Convolution, TakesBatchesPast65535) {
  EXPECT_TRUE(solves(convolution_problem({}, {{65537, 1, 1, 1}}, {{1, 1, 1, 1}}, {{65537, 1, 1, 1}})));
}

TEST_P(Convolution, NeverRoundsToTf32Unasked) {
  std::vector<Real> one_then_zeros(257);
  one_then_zeros[0] = 1;
  EXPECT_TRUE(solves(convolution_problem({}, holding({1, 256, 16, 16}, {1024.5}),
                                         holding({256, 256, 1, 1}, one_then_zeros), {{1, 256, 16, 16}})
                         .expect({1024.5})));
}

TEST_P(Convolution, SumsNothingToZero) {
  EXPECT_TRUE(solves(
      convolution_problem({}, {{1, 0, 2}}, {{2, 0, 2}}, {{1, 2, 1}}, holding({2}, {1, 2})).expect({1, 2})));
  EXPECT_TRUE(
      solves(weights_gradient_problem({}, {{0, 2, 3}}, {{0, 2, 2}}, {{2, 2, 2}}, Tensor{{2}}).expect({0})));
  EXPECT_TRUE(solves(weights_gradient_problem({}, {{3, 0, 3}}, {{3, 2, 2}}, {{2, 0, 2}}, Tensor{{2}})));
}

TEST_P(Convolution, NamesTheNumbersThatDoNotFit) {
  const Tensor src{{1, 6, 4, 4}};
  const Tensor weights{{4, 6, 3, 3}};
  const Tensor dst{{1, 4, 2, 2}};
  EXPECT_TRUE(refuses(convolution_problem({.groups = 3}, src, {{4, 2, 3, 3}}, dst),
                      {"3 groups do not divide the 4 output channels"}));
  EXPECT_TRUE(refuses(convolution_problem({.groups = 2}, src, weights, dst),
                      {"has 6 channels", "takes 6 in each of 2 groups"}));
  EXPECT_TRUE(
      refuses(convolution_problem({.groups = 3}, src, {{2, 2, 3, 3, 3}}, dst), {"groups is 3", "has 2"}));
  EXPECT_TRUE(refuses(convolution_problem(kSame, src, {{4, 6, 3, 7}}, dst),
                      {"dimension 1", "kernel of 7", "src is 4 with padding 1 + 1"}));
  EXPECT_TRUE(
      refuses(convolution_problem(kSame, src, weights, dst), {"give [1, 4, 4, 4], but dst is [1, 4, 2, 2]"}));
  EXPECT_TRUE(refuses(convolution_problem({.strides = {1, -1}}, src, weights, dst), {"strides[1] is -1"}));
  EXPECT_TRUE(
      refuses(convolution_problem({.strides = {1}}, src, weights, dst), {"strides has 1 entries for 2"}));
  EXPECT_TRUE(
      refuses(convolution_problem({.output_padding = {1, 0}}, src, weights, dst), {"not transposed"}));
  EXPECT_TRUE(refuses(convolution_problem({}, src, weights, dst, Tensor{{5}}),
                      {"bias must have the dims [4], got [5]"}));
  EXPECT_TRUE(refuses(convolution_problem({}, {{6, 4}}, {{4, 4}}, {{6, 4}}), {"1 to 3 spatial dimensions"}));
  EXPECT_TRUE(refuses(data_gradient_problem({}, {weights.sizes, s8}, dst, src), {"weights is s8"},
                      status::unimplemented));
}

}  // namespace
}  // namespace fuseprim::test
