#pragma once

#include "gpu/convolution/implicit_gemm.hpp"

namespace fuseprim::impl::gpu::convolution {

// A convolution as a stack of forward ones that read one tensor, each with a matrix of weights and a part of
// the result. There is one for each bundle and each phase.
//
// A bundle is some neighbouring groups that are multiplied as one. Its weights are block-diagonal.
//
// A transposed pass with strides has phases. Pixel u * stride + p meets the taps q, q + stride, ..., where q
// is (p + padding) % stride: flipped, they slide over the data one position at a time. The windows of the
// phases in which p + padding % stride reaches the stride start one position further on.
struct StackedGemm {
  // `bundle` divides the groups. It fails unless a bundle's tensors step evenly from group to group, and all
  // phases have the same number of taps and of pixels.
  static std::optional<StackedGemm> of(const ImplicitGemm& gemm, int64_t bundle);

  int64_t bundle;
  int64_t group_channels;
  int64_t group_lines;
  std::array<ConvolutionAxis, 3> axes;  // of one phase
  Dims phases{};
  Dims phase_shifts{};  // padding % stride
  GemmOperand data;     // in an ImplicitGemm's order, with the channels of all groups side by side
  GemmOperand
      weights;   // over [bundles, three axes of q, a bundle's groups, lines, three axes of taps, channels]
  Map epilogue;  // over [bundles, three axes of p, batch, three axes of u, a bundle's lines]

  int64_t bundles() const { return weights.dims[0]; }
  int64_t channels() const { return bundle * group_channels; }
  int64_t lines() const { return bundle * group_lines; }
  int64_t matrices() const { return bundles() * phases.product(); }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }

  // The distance between the weights' lines, if they already lie as one matrix of [all lines, taps *
  // channels].
  std::optional<int64_t> line_stride() const;
  // Copies them into such a matrix, with zeros up to `pitch` channels.
  View add_weights_packing(Plan& plan, DataType type, int64_t pitch) const;
};

}  // namespace fuseprim::impl::gpu::convolution
