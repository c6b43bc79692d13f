#pragma once

#include "common/problems/grouped_matmul.hpp"
#include "gpu/device/contracts/quantized.hpp"
#include "gpu/kernel/builder.hpp"

// The host's side of device/kernels/quantized.
namespace fuseprim::impl::gpu {

// A matmul or a grouped one, with the axes along which the weights change in front.
struct QuantizedProduct {
  explicit QuantizedProduct(const MatmulProblem& problem);
  explicit QuantizedProduct(const GroupedMatmulProblem& problem);

  int rank() const { return epilogue.dims.size(); }
  int64_t n() const { return epilogue.dims.back(); }
  int64_t matrices() const { return epilogue.dims.first(matrix_axes).product(); }
  int64_t rows() const { return epilogue.dims.product() / n() / matrices(); }
  bool has_few_rows() const { return rows() <= 64; }
  int64_t stages(int depth) const { return weights_terms * ceil_div(k, depth); }
  int factors() const { return up ? 2 : 1; }
  Dims dims_of_src() const;
  Dims dims_of_weights() const;

  // For groups, at most so many.
  int64_t tiles(int tile_rows, int tile_columns) const;
  // For groups, if rows fall into them at random.
  double likely_tiles_down(int tile_rows) const;
  // What has to cross the memory bus once.
  double operand_bytes() const;

  // Leaves this without a gate: it then reads the product of the second weights, which it returns.
  QuantizedProduct split_off_up(ScratchpadLayout& scratchpad);
  // Gives the loop and the operands a further first axis.
  void add_leading_axis();

  std::pair<quantized::ProductConfig, quantized::ProductArguments> declare(KernelBuilder& kernel,
                                                                           int tile_rows, int tile_columns,
                                                                           int width) const;

  int64_t k;
  Operand src;      // over [batch..., rows, k]
  Operand weights;  // over [batch..., k, n]. For groups, those are the batch.
  std::optional<Operand> up;
  std::optional<RowGroups> groups;
  std::optional<View> bias;  // by group
  Map epilogue;
  int matrix_axes = 0;
  bool is_quantized;  // as it was given. An infinity may then give NaN.
  // An operand may be the sum of several tensors, the smallest first.
  int weights_terms = 1;
  int64_t weights_term_stride = 0;
  int64_t src_term_stride = 0;
};

std::pair<quantized::GroupTensors, quantized::GroupLimits> declare_groups(
    KernelBuilder& kernel, const std::optional<RowGroups>& groups);

inline bool is_bare(const Operand& operand) {
  return operand.is_plain() && !operand.scales && !operand.zero_point;
}
// With 1 for the batch axes along which the operand stays put.
Dims own_dims(const Operand& operand, Dims dims);
// Those of all its tensors.
double bytes_of(const Operand& operand, const Dims& dims);
// What a pass from an operand to a tensor of this type takes.
double reorder_time(const DeviceFacts& device, const Operand& operand, const Dims& dims, DataType type);

}  // namespace fuseprim::impl::gpu
