#pragma once

#include "common/problems/convolution.hpp"
#include "gpu/device/contracts/convolution.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/matmul/cost.hpp"

namespace fuseprim::impl::gpu::convolution {

struct GemmOperand {
  View view;
  Dims dims;
  std::optional<View> zero_point;

  bool zero_point_varies() const { return zero_point && !zero_point->is_scalar(); }
  double bytes() const { return static_cast<double>(dims.product()) * size_of(view.type); }
};

// A convolution as our kernels see it. A window slides over the data, and each of its stops is a pixel. Lines
// are the channels that the data does not have. With the groups in front:
//
//   data     [batch, positions, channels]
//   other    [lines, taps, channels], the weights; or [batch, pixels, lines] if those are the unknown
//   result   the remaining one of these two
struct ImplicitGemm {
  explicit ImplicitGemm(const ConvolutionProblem& problem);

  Pass pass;
  // `input` counts the data's positions and `output` the pixels. Padding may be negative.
  std::array<ConvolutionAxis, 3> axes;
  GemmOperand data;
  GemmOperand other;
  Map epilogue;
  DataType accumulator;

  bool finds_weights() const { return pass == Pass::weights; }
  int64_t groups() const { return data.dims[kGroup]; }
  int64_t batch() const { return data.dims[kOuter]; }
  int64_t channels() const { return data.dims[kInner]; }
  int64_t lines() const { return other.dims[finds_weights() ? kInner : kOuter]; }
  bool is_planar() const;
  // Whether it is undilated and small, so that a kernel can be unrolled over it.
  bool has_plain_window() const;
  WindowShape window() const;

  // Pixels of different phases meet different taps. Only a transposed pass has more than one.
  int64_t phases(int axis) const;
  int64_t pixels_per_phase(int axis) const { return ceil_div(axes.at(axis).output, phases(axis)); }
  int64_t tap_period(int axis) const;
  int64_t most_taps(int axis) const { return ceil_div(axes.at(axis).kernel, tap_period(axis)); }
  double mean_taps() const;

  // Of both operands, without the data that strides pass over.
  double read_bytes() const;
  // The time in which every tensor crosses the memory bus once.
  double streaming_time(const DeviceFacts& device) const;
};

// Whether a view's neighbours along `axis` lie closer together than its neighbouring pixels, if it has any.
bool is_denser_than_pixels(const View& view, int axis);

GemmConfig add_operands(KernelBuilder& kernel, const ImplicitGemm& gemm);
Geometry geometry_of(const ImplicitGemm& gemm);

// The registers that hold the inputs of `runs` runs.
int input_registers(const Map& epilogue, int width, int runs);

// Adds up `count` parts of each result, `stride` elements apart, and runs the epilogue.
void add_sum_of_parts(Plan& plan, const View& first, int64_t count, int64_t stride, const Map& epilogue);

// The time of a map that copies an operand.
double copying_time(const DeviceFacts& device, const GemmOperand& operand);

}  // namespace fuseprim::impl::gpu::convolution
