#pragma once

#include "gpu/kernel/lowering.hpp"
#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// Over [batch..., blocks of lines, blocks along K].
struct BlockScales {
  View view;
  int64_t lines, depth;  // of a block; 1 along an axis where they do not vary
};

// One side of a product, over [batch..., lines, k]: src's rows or the weights' columns.
struct MatrixOperand {
  View view;
  int64_t lines;
  std::optional<View> zero_point;  // over the same dims
  DataType multiplied_as;
  std::optional<BlockScales> scales;

  // Its dims, with 1 for the batch dimensions that it is broadcast along unless `expanded`.
  Dims dims(const Dims& batch, int64_t k, bool expanded = false) const;
  // What makes u8 fit in s8.
  int shift() const { return view.type == fuseprim_u8 && multiplied_as == fuseprim_s8 ? 128 : 0; }
};

struct Operands {
  Operands(const MatrixOperand& src, const MatrixOperand& weights) : src(src), weights(weights) {}
  Operands(const MatmulProblem& problem, std::pair<DataType, DataType> multiplied_as);

  MatrixOperand src;
  MatrixOperand weights;
  std::optional<MatrixOperand> up;  // a gate's second weights

  int factors() const { return up ? 2 : 1; }
  bool has_scales() const { return src.scales || weights.scales || (up && up->scales); }
};

// Copies an operand's `dims` into the scratchpad as the type that it is multiplied as, dense along K, in
// aligned lines. Room is left for `stored_lines`. A zero point is subtracted here unless that type is an
// integer.
View add_packing(Plan& plan, const MatrixOperand& operand, const Dims& dims, int64_t stored_lines);

// If integer operands are multiplied with zero points left in or shifted, sums their lines, and starts
// `epilogue`, which is over [batch..., m, n], with what corrects the product.
void add_compensation(Plan& plan, const Operands& operands, int64_t k, Map& epilogue);

}  // namespace fuseprim::impl::gpu
