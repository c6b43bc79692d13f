#pragma once

#include <memory>

#include "cpu/widening/readers.hpp"

// Products of operands of any types, groups and strides, a block of the result at a time.
namespace fuseprim::impl::cpu::widening {

constexpr int64_t kPanelColumns = 64;

struct Factors {
  Operand src;
  Operand weights;
  int64_t k;
  int64_t n;
  DataType sums;  // f32 or f64
  // If set, the weights' strides hold within panels of kPanelColumns, which lie so many elements apart.
  std::optional<int64_t> panel_stride;
  // The error bound lets zero points be taken off after the sums.
  bool is_quantized = true;

  bool runs_along_k() const { return weights.strides.from_end(1) == 1 && weights.strides.back() != 1; }
  // The weights' matrix, for the columns of the panel that has this one.
  Matrix in_panel(Matrix matrix, int64_t column) const {
    if (panel_stride) matrix.elements.element += column / kPanelColumns * (*panel_stride - kPanelColumns);
    return matrix;
  }
};

struct Block {
  Matrix src;
  Matrix weights;
  Region region;  // whose columns start a panel
};

// Any threads may run one at once.
class BlockProduct {
 public:
  virtual ~BlockProduct() = default;

  virtual std::string description() const = 0;
  virtual int64_t workspace_bytes() const = 0;
  // Writes the sums, which have room for the rows rounded up to kGroup.
  virtual void run(const Block& block, char* workspace, char* sums) const = 0;
};

// Whether more rows than fit registers are multiplied in bf16.
bool takes_bf16_panels(const Factors& factors);
// Up to so many rows are best multiplied by weights that are widened in registers. 0 if no kernel can.
int64_t rows_in_registers(const Factors& factors);
// For a product with so many rows: the largest block that suits it, and what its blocks should be multiples
// of.
TileShape largest_block(const Factors& factors, int64_t rows);
TileShape block_unit(const Factors& factors);

// Of the sums of a block. An odd number of cache lines spreads their rows over the cache's sets.
inline int64_t sums_pitch(TileShape block) { return (ceil_div(block.columns, kGroup) | 1) * kGroup; }
inline int64_t sums_bytes(TileShape block, DataType type) {
  return round_up(block.rows, kGroup) * sums_pitch(block) * size_of(type);
}

// For a product with so many rows, in blocks up to this shape.
std::unique_ptr<const BlockProduct> plan_block_product(const Factors& factors, int64_t rows, TileShape block);

}  // namespace fuseprim::impl::cpu::widening
