#pragma once

#include "cpu/rows/tiling.hpp"

namespace fuseprim::impl::cpu {

// Runs a problem's quantizer on each tile of t, while that is in the cache.
class TileQuantizer {
 public:
  // Whether each tile has whole blocks, and whole bytes of the target.
  static bool suits(const RowsTiling& tiling, const Quantizer& quantizer);
  TileQuantizer(const RowsTiling& tiling, const Quantizer& quantizer);

  // How many values of t's type `run` needs for itself.
  int64_t room() const { return 3 * most_blocks_; }
  // The rows of `values` are as far apart as those of the largest tile.
  template <class T>
  void run(Slots slots, const Dims& origin, TileShape shape, const T* values, T* own) const;

 private:
  // Each of the matrix's rows is a block, or each of its columns.
  template <class T>
  void run_blocks(Slots slots, const Dims& origin, TileShape shape, const T* values, T* own) const;

  Quantizer quantizer_;
  ScaleRule rule_;
  int64_t group_;
  bool blocks_are_columns_;
  int64_t tile_pitch_;
  int64_t most_blocks_;
  FoldKernels lowest_;
  FoldKernels highest_;
  Converter narrow_ = nullptr;  // these two round the zero points
  Converter widen_ = nullptr;
  std::optional<BlockMap> parameters_;
  std::optional<BlockMap> elements_;
};

}  // namespace fuseprim::impl::cpu
