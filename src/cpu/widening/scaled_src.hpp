#pragma once

#include "common/plan.hpp"
#include "cpu/widening/block_product.hpp"

namespace fuseprim::impl::cpu::widening {

// Weights' scales that change too often along K to be applied to sums, but hold over a group of columns, go
// onto a copy of src for each such group. The zero points come off at the end, through sums over those
// copies.
class ScaledSrc {
 public:
  // For blocks up to this shape, and pieces of their weights.
  ScaledSrc(const Operand& weights, TileShape block, TileShape piece, ScratchpadLayout& workspace);

  // How many groups so many columns can meet.
  static int64_t most_groups(const Operand& weights, int64_t columns);
  // From this one on.
  int64_t columns_in_group(int64_t column) const { return group_ - column % group_; }

  void start(const Block& block, char* workspace) const;
  // Makes the copies of the product's a for a piece of the block's weights, and has the product read those.
  // Returns the first.
  float* scale(const Block& block, const Region& piece, WideningProduct& product, char* workspace) const;
  // For the block's first columns.
  void take_off_zero_points(const Block& block, int64_t columns, float* sums, int64_t pitch,
                            const char* workspace) const;

 private:
  int64_t group_;
  int64_t pitch_;
  int64_t groups_in_piece_;
  int64_t groups_in_block_;
  std::optional<ParameterReader> scales_;
  std::optional<ParameterReader> zero_points_;
  int64_t scales_offset_;
  int64_t zero_points_offset_;
  int64_t copies_offset_;
  int64_t starts_offset_;
  int64_t offsets_offset_;
  CopyScaled copy_ = copy_scaled_kernel();
};

}  // namespace fuseprim::impl::cpu::widening
