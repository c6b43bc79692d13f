#pragma once

#include "cpu/expression/folds.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/kernels/grouping.hpp"
#include "cpu/matmul/matmul.hpp"

namespace fuseprim::impl::cpu {

// Divides a matmul's result into blocks that threads compute on their own.
class Blocking {
 public:
  struct Block {
    Dims batch;
    int64_t row;
    int64_t column;
    TileShape shape;

    Dims origin() const { return joined(batch, {row, column}); }
  };

  // Blocks are multiples of `unit`, and no larger than `largest` rounded up to that. Fetching a block's
  // operands costs as much as the `overhead` of more rows and columns would.
  Blocking(const Matmul& matmul, TileShape unit, TileShape largest, int threads,
           TileShape overhead = kOverhead);

  // Each row also starts a new run in dst.
  static constexpr TileShape kOverhead{16, 40};

  TileShape shape() const { return shape_; }
  TileShape last_shape() const { return at(count() - 1).shape; }
  int64_t count() const { return counts_.product(); }
  Block at(int64_t position) const;

 private:
  TileShape whole_;
  TileShape shape_{};
  Dims counts_;
};

// What was added to each 8-bit operand to change its signedness.
struct Shifts {
  int src = 0;
  int weights = 0;
};

// Takes blocks of bare products to dst. For 8-bit operands it first accounts for zero points and shifts, from
// the sums of src's rows and of the weights' columns.
class Finisher {
 public:
  // Adds the stages that make those sums. `matmul` has the operands as they were before any shift.
  Finisher(Plan& plan, const Matmul& matmul, const Blocking& blocking, DataType product_type, int64_t pitch,
           Shifts shifts);

  const PartialTotals& partials() const { return partials_; }

  void run(Slots slots, const Blocking::Block& block, char* products) const;
  // Without the epilogue.
  void correct(Slots slots, const Blocking::Block& block, char* products) const;

 private:
  BlockMap plan_epilogue(Plan& plan, const Matmul& matmul, TileShape block, DataType type, int64_t pitch);

  PartialTotals partials_;
  BlockMap epilogue_;
  int64_t pitch_;
  int64_t k_;
  Shifts shifts_;
  std::optional<View> src_zero_point_;
  std::optional<View> weights_zero_point_;
  std::optional<View> row_sums_;
  std::optional<View> column_sums_;
  GroupingKernels kernels_ = grouping_kernels();
};

}  // namespace fuseprim::impl::cpu
