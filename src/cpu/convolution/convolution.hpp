#pragma once

#include "common/problems/convolution.hpp"
#include "cpu/expression/map.hpp"

// What the CPU's convolution plans share.
namespace fuseprim::impl::cpu::convolution {

using Unknown = ConvolutionProblem::Unknown;

// The axes of a problem's views: [batch, group, channel, spatial...], and of its weights, which are
// [group, output channel, input channel, spatial...].
constexpr int kGroupAxis = 1;
constexpr int kChannelAxis = 2;
constexpr int kSpatialAxis = 3;

// Those of one group that each element of an unknown output or input sums over, and those that it has.
inline int64_t summed_channels(const ConvolutionProblem& problem) {
  return problem.unknown == Unknown::input ? problem.output_channels : problem.input_channels;
}
inline int64_t result_channels(const ConvolutionProblem& problem) {
  return problem.unknown == Unknown::input ? problem.input_channels : problem.output_channels;
}
inline Dims data_dims(const ConvolutionProblem& problem) {
  return problem.unknown == Unknown::input ? problem.output_dims() : problem.input_dims();
}
inline bool is_depthwise(const ConvolutionProblem& problem) {
  return problem.groups > 1 && problem.input_channels == 1 && problem.output_channels == 1;
}
inline bool is_integer_product(const ConvolutionProblem& problem) {
  return problem.accumulator() == fuseprim_s32;
}
inline bool weights_zero_point_varies(const ConvolutionProblem& problem) {
  return problem.weights.zero_point && !problem.weights.zero_point->is_scalar();
}
inline bool has_padding(const ConvolutionProblem& problem) {
  return std::ranges::any_of(problem.axes,
                             [](const auto& axis) { return axis.padding > 0 || axis.end_padding() > 0; });
}

// In the unit of Threads::worth.
double work_of(const ConvolutionProblem& problem);

Map permuted(Map map, const Dims& order);
using impl::permuted;

// Orders of axes, the outermost first.
inline const Dims kChannelsLast{0, 3, 4, 5, 1, 2};
inline const Dims kInputChannelsLast{0, 1, 3, 4, 5, 2};  // of weights

// The axes by falling size of their strides.
Dims order_in_memory(const Dims& strides);

// Whether all the zero points of an 8-bit tensor over `dims` are values of its type.
bool is_in_range(const Operand& operand, const Dims& dims, Slots slots);

// The pass that makes the bias gradient, if there is one.
void add_bias_gradient(Plan& plan, const ConvolutionProblem& problem);

ConvolutionProblem first_images(ConvolutionProblem problem, int64_t images);
// Runs what `add_launches` plans for a few images, as often as it takes to cover the batch, so that what
// passes between the stages stays in the caches. `images` divides the batch.
void add_for_images(Plan& plan, const ConvolutionProblem& problem, int64_t images,
                    const std::function<void(Plan&, const ConvolutionProblem&)>& add_launches);
int64_t images_at_once(const ConvolutionProblem& problem, double bytes_per_image, int threads);

}  // namespace fuseprim::impl::cpu::convolution
