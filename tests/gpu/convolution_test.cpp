#include "common/primitives/convolution.hpp"

#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"
#include "harness/prepared.hpp"

namespace fuseprim::test {
namespace {

// A channels-last layer with square images and kernels, padded by half the kernel unless told otherwise.
struct Layer {
  data_type type;
  dim batch;
  dim in;
  dim out;
  dim side;
  dim kernel = 3;
  dim stride = 1;
  dim groups = 1;
  dim dilation = 1;
  dim padding = (kernel - 1) * dilation / 2;

  convolution_params params() const {
    return {.strides = {stride, stride},
            .dilations = {dilation, dilation},
            .padding_begin = {padding, padding},
            .padding_end = {padding, padding},
            .groups = groups};
  }
  Tensor src() const { return channels_last({batch, in, side, side}, type); }
  Tensor weights() const { return channels_last({out, in / groups, kernel, kernel}, type == u8 ? s8 : type); }
  Tensor dst() const {
    const dim result = (side + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1;
    return channels_last({batch, out, result, result}, type);
  }

  Problem forward() const {
    return convolution_problem(params(), src(), weights(), dst(), Tensor{{out}})
        .scale(1 << 1, {})
        .then({eltwise_alg::relu});
  }
  Problem data_gradient() const { return data_gradient_problem(params(), weights(), dst(), src()); }
  Problem weights_gradient() const { return weights_gradient_problem(params(), src(), dst(), weights()); }
};

Problem channels_first(Problem problem) {
  for (auto& [id, tensor] : problem.tensors) tensor.strides = row_major(tensor.sizes);
  return problem;
}

// In s32, where no wrong sum can hide behind saturation.
Problem with_zero_points(const Layer& layer, bool in_weights) {
  Problem problem = convolution_problem(layer.params(), layer.src(), layer.weights(),
                                        channels_last(layer.dst().sizes, s32));
  problem.tensors[arg::src].has_zero_point = true;
  problem.tensors[arg::weights].has_zero_point = in_weights;
  return problem;
}

Problem with_zero_points_by_channel(const Layer& layer) {
  Problem problem = with_zero_points(layer, true);
  problem.tensors[arg::src].zero_point_mask = 1 << 0 | 1 << 1;
  problem.tensors[arg::weights].zero_point_mask = 1 << 0;
  return problem;
}

TEST_F(KernelFamilies, ConvolutionsCompileOn_cuda) {
  const auto compile = [&](const char* name, Problem problem) {
    problem.promised_alignment = 16;
    EXPECT_NO_THROW(primitive(problem.describe(engine_, name))) << problem.describe(engine_, name).plan();
  };
  const Layer dense{f16, 128, 128, 128, 28};
  const Layer depthwise{f16, 128, 144, 144, 56, 3, 1, 144};
  if (is_hopper(engine_)) {
    compile("hopper", dense.forward());
    compile("hopper", channels_first(dense.forward().then(binary_alg::add, dense.dst())));
    compile("hopper", Layer{s8, 64, 256, 256, 28, 3, 2}.forward());
    compile("hopper", Layer{f16, 64, 128, 128, 56, 3, 1, 32}.forward());
    compile("hopper", Layer{bf16, 64, 256, 208, 32, 4, 2, 2}.data_gradient());
  }
  compile("mma", dense.forward());
  compile("mma", dense.weights_gradient());
  compile("mma", Layer{f16, 128, 3, 64, 224, 7, 2}.forward());
  compile("patch", Layer{f16, 128, 3, 64, 224, 7, 2}.forward());
  compile("col2im", Layer{f16, 1, 128, 3, 768}.forward());
  compile("depthwise", depthwise.forward());
  compile("depthwise", Layer{f16, 64, 128, 128, 56, 3, 1, 32}.forward());
  compile("depthwise", channels_first(Layer{f32, 64, 3, 32, 224, 3, 2}.forward()));
  compile("depthwise", depthwise.weights_gradient());
  compile("direct", Layer{bf16, 64, 96, 96, 112, 3, 2, 96}.data_gradient());
  compile("direct", channels_first(Layer{f32, 16, 3, 3, 512}.forward()));
  compile("sliding", channels_first(Layer{f16, 64, 96, 96, 56, 31, 1, 96}.forward()));
  compile("general", Layer{f32, 64, 128, 128, 28}.forward());
  for (const char* name : {"depthwise", "direct", "general"})
    compile(name, with_zero_points_by_channel({u8, 64, 96, 96, 56, 3, 1, 96}));
}

// Small layers that lead the kernels down each of their paths.
using ConvolutionKernels = PlannedKernels;

TEST_F(ConvolutionKernels, TilesEndAnywhereOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "convolution_mma", Layer{f16, 2, 24, 72, 7}.forward()));
  EXPECT_TRUE(
      solves_with("mma", "convolution_mma", channels_first(Layer{bf16, 2, 11, 13, 9, 3, 2}.forward())));
  EXPECT_TRUE(solves_with("mma", "convolution_mma", Layer{f16, 3, 20, 12, 9, 3, 2}.weights_gradient()));
}

TEST_F(ConvolutionKernels, EachChannelHasItsZeroPointOn_cuda) {
  EXPECT_TRUE(
      solves_with("mma", "convolution_general", with_zero_points_by_channel({u8, 2, 20, 12, 5, 3, 1, 2})));
  EXPECT_TRUE(solves_with("depthwise", "runs of 4", with_zero_points_by_channel({s8, 2, 8, 16, 6, 3, 1, 8})));
  EXPECT_TRUE(solves_with("sliding", "segments", with_zero_points_by_channel({u8, 2, 6, 4, 7, 5, 1, 2})));
  EXPECT_TRUE(solves_with("matmul", "matmul", with_zero_points_by_channel({u8, 2, 3, 12, 4, 2, 2, 3})));
}

TEST_F(ConvolutionKernels, WideLayersFillTheirTilesOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "convolution_mma", Layer{f16, 1, 64, 128, 11}.forward()));
  EXPECT_TRUE(solves_with("mma", "convolution_mma", Layer{f16, 3, 32, 128, 10, 2}.weights_gradient()));
}

TEST_F(ConvolutionKernels, FarPaddingWidensIndicesOn_cuda) {
  constexpr dim kFar = dim{1} << 30;
  const Layer layer{f16, 2, 8, 8, 4, 3, 2, 2, kFar};
  for (const Problem& problem : {layer.forward(), layer.data_gradient(), layer.weights_gradient()})
    EXPECT_TRUE(solves_with("general", "convolution_general", problem));
}

TEST_F(ConvolutionKernels, DeepSumsAreSplitOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "reduce", Layer{f16, 1, 256, 16, 3}.forward()));
  EXPECT_TRUE(solves_with("mma", "reduce", Layer{bf16, 2, 8, 8, 30, 2}.weights_gradient()));
  // Its parts are one row each, and no whole number of vectors.
  EXPECT_TRUE(solves_with("mma", "reduce", Layer{f16, 1, 7, 1, 41, 1}.weights_gradient()));
}

TEST_F(ConvolutionKernels, TransposedStridesBecomePhasesOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "convolution_mma", Layer{f16, 2, 8, 16, 8, 3, 2}.data_gradient()));
  EXPECT_TRUE(solves_with("direct", "direct", Layer{f16, 2, 8, 16, 23, 3, 4, 1, 6}.data_gradient()));
  EXPECT_TRUE(solves_with("direct", "direct", Layer{f16, 2, 8, 16, 13, 4, 3, 1, 2}.data_gradient()));
}

TEST_F(ConvolutionKernels, ThreadsSharePixelsAndLinesOn_cuda) {
  for (Problem problem :
       {channels_first(Layer{f32, 1, 3, 7, 19, 3, 2, 1, 2}.forward()),
        Layer{f16, 1, 6, 4, 23, 4, 3, 2}.data_gradient(), Layer{f16, 1, 3, 2, 29, 3, 2, 1, 3}.data_gradient(),
        with_zero_points({u8, 1, 4, 8, 9, 3, 1, 4}, true)}) {
    problem.promised_alignment = 16;
    bool shares_pixels = false;
    for (const char* name : {"direct", "direct #1", "direct #2"}) {
      const primitive_desc desc = problem.describe(engine_, name);
      const stream queue(engine_);
      const Prepared prepared(engine_, queue, problem, desc);
      prepared.execution.run(primitive(desc), queue);
      EXPECT_EQ(prepared.fault(queue), "") << desc.plan();
      shares_pixels = shares_pixels || desc.plan().find(": 1 pixels") == std::string::npos;
    }
    EXPECT_TRUE(shares_pixels);
  }
}

TEST_F(ConvolutionKernels, WideKernelsSlideOn_cuda) {
  const convolution_params audio{.strides = {2}, .padding_begin = {20}, .padding_end = {3}, .groups = 3};
  for (const Problem& problem :
       {channels_first(Layer{f16, 2, 3, 3, 9, 7, 1, 3}.forward()),
        Layer{f64, 1, 4, 6, 8, 5, 1, 2}.data_gradient(), with_zero_points({u8, 1, 5, 5, 9, 5, 2, 5}, true),
        convolution_problem(audio, {{2, 3, 1001}, bf16}, {{3, 1, 39}, bf16}, {{2, 3, 493}, bf16}),
        convolution_problem({.strides = {11}, .groups = 3}, {{2, 3, 1200}}, {{3, 1, 22}}, {{2, 3, 108}}),
        convolution_problem({.strides = {16}, .padding_begin = {5}}, {{1, 2, 600}}, {{3, 2, 37}},
                            {{1, 3, 36}}),
        convolution_problem({.padding_begin = {1, 0, 2}}, {{1, 2, 3, 4, 35}}, {{2, 2, 2, 3, 16}},
                            {{1, 2, 3, 2, 22}})}) {
    EXPECT_TRUE(solves_with("sliding", "segments", problem));
  }
}

TEST_F(ConvolutionKernels, TapsBecomeLinesOn_cuda) {
  for (const Problem& problem :
       {Layer{f32, 2, 16, 3, 7}.forward(), channels_first(Layer{f32, 1, 48, 10, 9, 3, 2, 2, 2}.forward()),
        Layer{f32, 2, 3, 24, 9, 4, 2}.data_gradient(), Layer{f32, 2, 2, 8, 5}.data_gradient(),
        Layer{f32, 1, 37, 24, 6, 3, 2}.data_gradient(), Layer{s8, 1, 32, 1, 6, 5}.forward()}) {
    EXPECT_TRUE(solves_with("col2im", "convolution_col2im", problem));
  }
}

TEST_F(ConvolutionKernels, FewChannelsAreFoldedOn_cuda) {
  const Layer stem{f16, 2, 3, 16, 17, 7, 2};
  EXPECT_TRUE(solves_with("mma", "convolution_fold", stem.forward()));
  EXPECT_TRUE(solves_with("mma", "convolution_fold", stem.weights_gradient()));
}

TEST_F(ConvolutionKernels, PatchesHoldFewChannelsOn_cuda) {
  for (const Problem& problem :
       {Layer{f16, 2, 3, 72, 21, 7, 2}.forward(), channels_first(Layer{bf16, 1, 5, 13, 19}.forward()),
        convolution_problem({.strides = {5}}, {{2, 1, 1500}, f16}, {{24, 1, 10}, f16}, {{2, 24, 299}, f16}),
        convolution_problem({.strides = {2, 1, 1}, .padding_begin = {1, 1, 1}, .padding_end = {1, 1, 1}},
                            channels_last({2, 3, 5, 9, 10}, f16), channels_last({8, 3, 3, 3, 3}, f16),
                            channels_last({2, 8, 3, 9, 10}, f16))}) {
    EXPECT_TRUE(solves_with("patch", "convolution_patch", problem));
  }
}

TEST_F(ConvolutionKernels, ZeroPointsSkipThePaddingOn_cuda) {
  EXPECT_TRUE(solves_with("mma", "convolution_mma", with_zero_points({u8, 2, 32, 16, 6}, false)));
  EXPECT_TRUE(solves_with("mma", "convolution_fold", with_zero_points({u8, 2, 3, 16, 9, 3, 2}, true)));
  EXPECT_TRUE(solves_with("depthwise", "runs of 4", with_zero_points({u8, 2, 8, 8, 9, 3, 1, 8}, true)));
}

TEST_F(ConvolutionKernels, Tf32RunsOnTensorCoresOn_cuda) {
  Problem problem = Layer{f32, 1, 12, 16, 6}.forward();
  problem.math = math_mode::tf32;
  EXPECT_TRUE(solves_with("mma", "convolution_mma", problem));
}

TEST_F(ConvolutionKernels, StripsCoverEveryPixelOn_cuda) {
  const Layer plain{f16, 3, 8, 8, 13, 3, 1, 8};
  const Layer strided{bf16, 2, 12, 12, 11, 5, 2, 12};
  EXPECT_TRUE(solves_with("depthwise", "runs of 4", plain.forward().then(binary_alg::add, plain.dst())));
  EXPECT_TRUE(solves_with("depthwise", "runs of 4", plain.weights_gradient()));
  EXPECT_TRUE(solves_with("depthwise", "strips", strided.forward()));
  EXPECT_TRUE(solves_with("depthwise", "strips", strided.weights_gradient()));
  EXPECT_TRUE(
      solves_with("depthwise", "runs of 1", channels_first(Layer{f32, 2, 3, 6, 9, 3, 1, 3}.forward())));
}

TEST_F(ConvolutionKernels, StripsSumFewChannelsOn_cuda) {
  const Layer grouped{f16, 2, 12, 12, 11, 3, 1, 3};
  for (const Problem& problem :
       {grouped.forward(), grouped.data_gradient(), channels_first(grouped.forward()),
        Layer{f32, 1, 3, 5, 12, 3, 2}.forward(), with_zero_points({u8, 1, 16, 4, 9, 3, 1, 2}, true)}) {
    EXPECT_TRUE(solves_with("depthwise", "strips", problem));
  }
}

TEST_F(ConvolutionKernels, SeparateWindowsAreProductsOn_cuda) {
  const Layer patches{f16, 2, 8, 16, 8, 2, 2, 1, 1, 0};
  for (const Problem& problem : {patches.forward(), patches.data_gradient(), patches.weights_gradient(),
                                 channels_first(Layer{f32, 2, 6, 4, 7, 1, 2, 2}.forward())}) {
    EXPECT_TRUE(solves_with("matmul", "launch", problem));
  }
}

// im2col takes no stride past 8, and reaches no further than 256 positions, or 32 in 3-D.
TEST_F(HopperKernels, TapsAreBoxesOn_cuda) {
  const Tensor volume = channels_last({2, 16, 3, 4, 5}, bf16);
  for (const Problem& problem : {
           Layer{f16, 100, 64, 128, 3, 3, 1, 1, 130}.forward().scale(1, {}),
           Layer{f16, 2, 8, 16, 21, 3, 1, 1, 130}.data_gradient(),
           channels_first(Layer{bf16, 2, 72, 24, 9, 3, 1, 1, 130}.forward()),
           Layer{f16, 2, 8, 16, 20, 3, 9}.forward(),
           Layer{f16, 3, 96, 80, 10, 1, 9}.forward(),
           with_zero_points({u8, 3, 128, 32, 10, 3, 9}, false),
           convolution_problem(
               {.dilations = {1, 1, 17}, .padding_begin = {1, 0, 34}, .padding_end = {0, 1, 0}}, volume,
               channels_last({16, 16, 2, 2, 3}, bf16), volume),
       }) {
    EXPECT_TRUE(solves_with("hopper", "hopper_convolution kernel", problem));
  }
}

TEST_F(HopperKernels, WindowsAreWalkedOn_cuda) {
  for (const Problem& problem : {
           Layer{f16, 3, 136, 72, 7}.forward(),
           with_zero_points({u8, 3, 128, 32, 4}, false),
           Layer{bf16, 5, 136, 24, 12, 3, 2, 1, 2}.forward(),
           Layer{s8, 2, 16, 16, 30, 2, 8, 1, 1, 3}.forward(),
           Layer{f16, 2, 8, 8, 3, 3, 2, 1, 127}.forward(),
           Layer{f16, 2, 8, 136, 9, 3, 1, 1, 1, 4}.data_gradient(),
           convolution_problem({.strides = {1, 2, 3}, .padding_begin = {1, 0, 2}, .padding_end = {0, 1, 0}},
                               channels_last({2, 16, 3, 4, 9}, bf16), channels_last({16, 16, 2, 2, 3}, bf16),
                               channels_last({2, 16, 3, 2, 3}, bf16)),
       }) {
    EXPECT_TRUE(solves_with("hopper", "im2col", problem));
  }
}

TEST_F(HopperKernels, ResultsMayHaveChannelsFirstOn_cuda) {
  const Layer deep{f16, 3, 64, 32, 7};
  for (const Problem& problem :
       {deep.forward().then(binary_alg::add, deep.dst()), Layer{bf16, 2, 8, 70, 9, 3, 2}.forward(),
        Layer{f16, 2, 128, 128, 3, 1, 1, 2}.forward(), Layer{f16, 1, 13, 24, 6}.data_gradient()}) {
    EXPECT_TRUE(solves_with("hopper", "stored by row", channels_first(problem)));
  }
  const Problem far_apart = channels_first(Layer{f16, 2, 64, 32, 20, 3, 9}.forward());
  EXPECT_NE(far_apart.describe(engine_).implementation(), "hopper");
}

TEST_F(HopperKernels, TilesReadTheirOwnGroupOn_cuda) {
  const Layer grouped{f16, 1, 128, 128, 5, 3, 1, 2};
  EXPECT_TRUE(solves_with("hopper", "im2col", grouped.forward().then(binary_alg::add, grouped.dst())));
  EXPECT_TRUE(solves_with("hopper", "im2col", grouped.data_gradient()));
  EXPECT_TRUE(solves_with("hopper", "im2col", Layer{bf16, 3, 384, 192, 2, 1, 1, 3}.forward().scale(1, {})));
}

TEST_F(HopperKernels, SmallGroupsShareTilesOn_cuda) {
  const Layer narrow{f16, 2, 128, 128, 5, 3, 1, 32};
  for (const Problem& problem :
       {narrow.forward().then(binary_alg::add, narrow.dst()),
        channels_first(Layer{bf16, 1, 72, 30, 7, 3, 2, 3}.forward()),
        Layer{f16, 1, 160, 160, 4, 3, 1, 2}.data_gradient(), Layer{s8, 2, 24, 12, 6, 3, 1, 6}.forward()}) {
    EXPECT_TRUE(solves_with("hopper", "im2col", problem));
  }
}

TEST_F(HopperKernels, InfinitiesStayInTheirGroupOn_cuda) {
  const double infinity = std::numeric_limits<double>::infinity();
  const auto half = [](Tensor tensor) {
    tensor.type = f16;
    return tensor;
  };
  const Problem problem =
      convolution_problem({.groups = 2}, half(holding({1, 2, 3}, {infinity, 1, 2, 3, 4, 5})),
                          half(holding({2, 1, 2}, {1, 2, 3, 4})), {{1, 2, 2}})
          .expect({infinity, 5, 25, 32});
  EXPECT_TRUE(solves_with("hopper", "im2col", problem));
}

TEST_F(HopperKernels, TransposedStridesBecomePhasesOn_cuda) {
  const convolution_params volume{
      .strides = {2, 1, 3}, .dilations = {1, 2, 1}, .padding_begin = {0, 1, 4}, .padding_end = {0, 1, 2}};
  for (const Problem& problem :
       {Layer{f16, 2, 72, 80, 8, 4, 2}.data_gradient(),
        channels_first(Layer{bf16, 3, 16, 24, 6, 2, 2}.data_gradient()),
        Layer{f16, 1, 64, 128, 8, 8, 4, 4, 1, 2}.data_gradient(),
        data_gradient_problem(volume, channels_last({16, 8, 2, 2, 6}, f16),
                              channels_last({2, 16, 2, 3, 4}, f16), channels_last({2, 8, 4, 3, 9}, f16))}) {
    EXPECT_TRUE(solves_with("hopper", "im2col", problem));
  }
}

TEST_F(HopperKernels, ShallowWeightsAreKeptOn_cuda) {
  EXPECT_TRUE(solves_with("hopper", "weights kept", Layer{f16, 2 * multiprocessors(), 8, 32, 14}.forward()));
  EXPECT_TRUE(
      solves_with("hopper", "weights kept", Layer{f16, 8 * multiprocessors(), 8, 8, 17, 1}.forward()));
}

}  // namespace
}  // namespace fuseprim::test
