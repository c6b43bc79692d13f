// Problems that cross the tiles of pooling and resampling in each way.
#include "common/primitives/pooling.hpp"

#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuPooling : public CpuTest {
 protected:
  void expect_plan(const Problem& problem, const std::string& words) const {
    const std::string plan = problem.describe(engine_).plan();
    EXPECT_NE(plan.find(words), std::string::npos) << plan;
    EXPECT_TRUE(solves(problem));
  }

  const pooling_params halving_{
      .kernel = {3, 3}, .strides = {2, 2}, .padding_begin = {1, 1}, .padding_end = {1, 1}};
};

TEST_F(CpuPooling, ReadsDenseLanesInPlace) {
  for (const data_type type : {f32, s8}) {
    const Problem problem =
        pooling_problem(pooling_alg::max, halving_, with_channels_last({{1, 467, 5, 6}, type}),
                        with_channels_last({{1, 467, 3, 3}, type}));
    expect_plan(problem, "read in place");
    EXPECT_EQ(problem.describe(engine_).plan().find("with the epilogue"), std::string::npos);
  }
  expect_plan(resampling_problem(resampling_alg::nearest, {}, with_channels_last({{1, 40, 3, 4}, bf16}),
                                 with_channels_last({{1, 40, 7, 8}, bf16})),
              "windows in bf16");
}

TEST_F(CpuPooling, TransposesPlanesInSeveralTiles) {
  expect_plan(pooling_problem(pooling_alg::max, halving_, {{1, 33, 12, 260}}, {{1, 33, 6, 130}},
                              Tensor{{1, 33, 6, 130}, s64}),
              "through a buffer");
}

TEST_F(CpuPooling, FollowsTheRowsOfFewLanes) {
  const Tensor image = with_channels_last({{1, 3, 6, 200}});
  expect_plan(resampling_problem(resampling_alg::linear, {}, image, with_channels_last({{1, 3, 9, 333}})),
              "along rows");
  expect_plan(resampling_problem(resampling_alg::linear, {}, image, {{1, 3, 4, 23}}), "along rows");
  expect_plan(resampling_backward_problem(resampling_alg::nearest, {}, {{1, 2, 700}}, {{1, 2, 4500}}),
              "along rows");
  expect_plan(pooling_problem(pooling_alg::avg_exclude_padding, halving_,
                              {{1, 1, 5, 99}, f32, {0, 0, 99, -1}}, {{1, 1, 3, 50}}),
              "along rows");
}

TEST_F(CpuPooling, FollowsLongRowsOfPlanesInSeveralTiles) {
  expect_plan(pooling_problem(pooling_alg::max, halving_, {{1, 9, 10, 2200}}, {{1, 9, 5, 1100}}),
              "along rows");
  expect_plan(resampling_problem(resampling_alg::linear, {}, {{1, 9, 3, 4, 9}, bf16}, {{1, 9, 4, 7, 21}}),
              "along rows");
}

TEST_F(CpuPooling, SharesTheWindowsOfLongRows) {
  const std::string shares = "share their windows";
  const pooling_params sliding{.kernel = {5}, .strides = {3}, .padding_begin = {2}, .padding_end = {2}};
  for (const data_type type : {f32, bf16, f64}) {
    const Tensor fine{{1, 2, 21000}, type};
    const Tensor coarse{{1, 2, 7000}, type};
    expect_plan(pooling_problem(pooling_alg::avg_exclude_padding, sliding, fine, coarse), shares);
    expect_plan(pooling_backward_problem(pooling_alg::avg_exclude_padding, sliding, coarse, fine), shares);
    expect_plan(pooling_problem(pooling_alg::max, sliding, fine, coarse, Tensor{coarse.sizes, s32}), shares);
  }
  const Tensor small{{1, 1, 8000}};
  const Tensor large{{1, 1, 14000}};
  expect_plan(pooling_problem(pooling_alg::max, {.adaptive = true}, large, small), shares);
  for (const resampling_alg alg : {resampling_alg::nearest, resampling_alg::linear}) {
    // With the factor, the last outputs lie past the input.
    for (const resampling_params& params : {resampling_params{}, {.factors = {1.25}}, {.factors = {2}}}) {
      expect_plan(resampling_problem(alg, params, small, large), shares);
      expect_plan(resampling_backward_problem(alg, params, large, small), shares);
    }
    EXPECT_TRUE(solves(resampling_problem(alg, {}, small, {{1, 1, 9001}})));
  }
}

TEST_F(CpuPooling, ScattersTheGradientOfMaximaInSeveralSlabs) {
  const auto expect_scatter = [&](const pooling_params& params, const dims& outputs, const dims& inputs) {
    const auto gradient = [&](const Tensor& diff_dst, const Tensor& diff_src, data_type index_type) {
      Tensor indices = diff_dst;
      indices.type = index_type;
      return pooling_backward_problem(pooling_alg::max, params, diff_dst, diff_src, indices);
    };
    expect_plan(gradient({outputs}, {inputs}, s64), "scatter");
    expect_plan(gradient({outputs, bf16}, {inputs, bf16}, s32), "scatter");
    expect_plan(
        gradient(with_channels_last({outputs, f64}), with_channels_last({inputs, f64}), s64).then_sum(),
        "scatter");
  };
  expect_scatter(halving_, {1, 2, 45, 50}, {1, 2, 90, 99});
  expect_scatter(halving_, {2, 150, 3, 4}, {2, 150, 6, 7});
  expect_scatter(halving_, {2, 3, 70, 29}, {2, 3, 140, 58});
  expect_scatter({.kernel = {2}}, {1, 2, 3075}, {1, 2, 6150});
  expect_scatter({.adaptive = true}, {2, 9, 5, 4}, {2, 9, 7, 12});
  expect_scatter({.kernel = {3}, .strides = {2}, .dilations = {3}}, {1, 1, 6997}, {1, 1, 14000});
  expect_scatter({.kernel = {2, 2, 2}}, {1, 2, 10, 9, 11}, {1, 2, 21, 18, 23});
  expect_scatter({.kernel = {3, 2}, .padding_begin = {1, 1}, .padding_end = {1, 1}}, {1, 3, 34, 36},
                 {1, 3, 100, 70});
  expect_scatter({.adaptive = true}, {1, 2, 7, 6}, {1, 2, 100, 80});
  expect_scatter({.kernel = {3, 3}, .strides = {1, 1}, .padding_begin = {1, 1}, .padding_end = {1, 1}},
                 {1, 9, 45, 45}, {1, 9, 45, 45});
}

TEST_F(CpuPooling, ScattersTheGradientOfWideAverages) {
  const pooling_params wide{
      .kernel = {3, 20}, .strides = {2, 15}, .padding_begin = {1, 4}, .padding_end = {1, 4}};
  expect_plan(
      pooling_backward_problem(pooling_alg::avg_exclude_padding, wide, {{1, 2, 20, 13}}, {{1, 2, 40, 200}}),
      "scatter");
  expect_plan(pooling_backward_problem(pooling_alg::avg_include_padding, {.adaptive = true}, {{1, 2, 6}, f16},
                                       {{1, 2, 13001}, f16}),
              "scatter");
}

TEST_F(CpuPooling, ClampsInRegisters) {
  const Tensor src{{1, 19, 13, 40}};
  const Tensor dst{{1, 19, 7, 20}};
  for (const Function& clamp : {Function{eltwise_alg::relu}, Function{eltwise_alg::clip, -0.5, 0.25}}) {
    expect_plan(pooling_problem(pooling_alg::max, halving_, src, dst).then(clamp), "clamped in registers");
    expect_plan(
        resampling_problem(resampling_alg::linear, {}, with_channels_last(src), with_channels_last(dst))
            .then(clamp),
        "clamped in registers");
  }
}

}  // namespace
}  // namespace fuseprim::test
