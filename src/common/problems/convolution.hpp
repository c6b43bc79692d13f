#pragma once

#include "common/problem.hpp"

namespace fuseprim::impl {

// Position o of the output and tap k of the kernel meet position o * stride + k * dilation - padding of the
// input. Outside the input lie real zeros; whether they meet an infinite or NaN operand is unspecified. No
// rule ties the sizes together: some inputs, or outputs, may meet nothing.
struct ConvolutionAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;  // at the beginning; not negative

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  // Negative when the last inputs are not read.
  int64_t end_padding() const { return (output - 1) * stride + reach() - padding - input; }
};

// Convolution, transposed convolution and their gradients are all one relation between three tensors, of
// which one is computed from the other two. `input` and `output` are named as in a plain forward convolution.
// Every view has six dimensions: 1-D and 2-D problems have leading spatial sizes of 1.
struct ConvolutionProblem {
  static constexpr std::array kKinds{fuseprim_convolution, fuseprim_convolution_backward_data,
                                     fuseprim_convolution_backward_weights};

  enum class Unknown : uint8_t {
    output,   // convolution, and the data gradient of a transposed one
    input,    // transposed convolution, and the data gradient of a plain one
    weights,  // the weights gradient of either
  };
  Unknown unknown;
  int64_t batch;
  int64_t groups;
  int64_t input_channels;  // of one group, like the next
  int64_t output_channels;
  std::array<ConvolutionAxis, 3> axes;

  // The unknown's view is epilogue.dst(). In `input` and `output`, groups and channels split one axis evenly.
  // Only in a forward pass do the two that are multiplied have zero points, which are s32. Those of an
  // integer product may vary: the data's along its first three axes, and the weights' with the result's
  // channels.
  Operand input;    // over input_dims()
  Operand weights;  // over weights_dims()
  Operand output;   // over output_dims()
  // If set, the weights have this layout, and their strides mean nothing.
  std::shared_ptr<const PackedLayout> packed_weights;
  // Whether the caller's weights have the two channel dimensions in the other order.
  bool transposed = false;
  Map epilogue;  // over the unknown's dims; input scales and bias are its first steps

  // A bias gradient is one of these. Nothing else depends on it.
  std::optional<ReductionProblem> bias_sum;
  std::optional<Map> bias_copy;

  Dims input_dims() const {
    return {batch, groups, input_channels, axes[0].input, axes[1].input, axes[2].input};
  }
  Dims output_dims() const {
    return {batch, groups, output_channels, axes[0].output, axes[1].output, axes[2].output};
  }
  Dims weights_dims() const {
    return {groups, output_channels, input_channels, axes[0].kernel, axes[1].kernel, axes[2].kernel};
  }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }

  // For a view over the weights that varies only with the channels of a forward pass's result.
  View over_result(View view) const {
    view.strides = {0, view.strides[0], view.strides[transposed ? 2 : 1], 0, 0, 0};
    return view;
  }

  // The two tensors that are multiplied.
  const Operand& data() const { return unknown == Unknown::input ? output : input; }
  const Operand& other_operand() const { return unknown == Unknown::weights ? output : weights; }
  bool has_zero_points() const { return data().zero_point || weights.zero_point; }
  bool data_zero_point_varies_in_sum() const {
    return data().zero_point && data().zero_point->strides[2] != 0;
  }
  // s32, which wraps, for two 8-bit integer tensors; otherwise the epilogue's domain.
  DataType accumulator() const {
    return is_int8(data().type) && is_int8(other_operand().type) ? fuseprim_s32 : type_of(epilogue.domain);
  }
  double multiply_adds() const {
    return static_cast<double>(output_dims().product()) * static_cast<double>(input_channels * taps());
  }
};

// For lowering to a matmul, where zero points do not vary within a sum. They ride along as the epilogue's
// last inputs while its loop is rearranged, and then go to the product's operands.
Map epilogue_with_zero_points(const ConvolutionProblem& problem);
void take_zero_points(MatmulProblem& product, const ConvolutionProblem& problem);

Summary summarize(const ConvolutionProblem& problem);

}  // namespace fuseprim::impl
