#pragma once

#include "cpu/rows/quantizer.hpp"

namespace fuseprim::impl::cpu {

// Writes one value for each of some neighbouring rows, from the domain's type.
class StatisticWriter {
 public:
  StatisticWriter(const View& view, const RowsTiling& tiling);
  void write(Slots slots, const Dims& first_row, int64_t count, const void* values) const;

 private:
  View view_;
  BlockMap map_;
};

// All that the threads of a pass share, and never change.
struct RowsWalk : RowsTiling {
  RowsWalk(const RowsProblem& given, Plan& plan);

  SweepKernel kernel(Sweep sweep) const { return kernels[static_cast<size_t>(sweep)]; }
  bool sums_over_cells() const { return problem.has_parameter_gradients() && !problem.has_channels; }

  std::vector<SweepKernel> kernels;
  bool is_weighted;         // weights and bias come in tiles
  bool keeps_exponentials;  // between the sum and the results
  bool takes_sums;
  bool joins_cells = false;  // for the moments of a small, dense group
  Sweep last_sweep;
  Storage storage;  // of src and diff_dst, and of dst if there is no epilogue
  bool is_cached;   // so prefetches would only be in the way
  bool fetches_dst;
  Kernel logarithm;

  TileSource src;
  std::optional<TileSource> diff_dst;
  std::optional<TileSource> weights;
  std::optional<TileSource> bias;
  std::optional<TileSource> given_mean;
  std::optional<TileSource> given_variance;
  std::optional<StatisticWriter> mean;
  std::optional<StatisticWriter> variance;
  // Both write a tile of the source. Only a tile's last reading stores, since that may overwrite an input.
  std::optional<BlockMap> prologue;
  std::optional<BlockMap> storing_prologue;
  std::optional<View> stored_source;  // an output of the pre-ops that serves in place of that tile
  std::optional<BlockMap>
      epilogue;  // unless the last sweep writes dst itself, or goes straight to the quantizer
  std::optional<TileQuantizer> quantizer;

  // For the reductions in the chains: what runs before the pass, and what after it.
  std::vector<Map> starts;
  std::vector<Problem> totals;

  // Tasks, which are the slices of all blocks, go to threads in this many runs.
  int64_t runs;
  int64_t slice_totals_offset = 0;
  // For diff_bias and diff_weights: one sum for each cell, or one for each position and run.
  std::array<PartialSums, 2> parameter_sums{};

 private:
  Sweep choose_last_sweep() const;
  Storage choose_storage() const;
  bool folds_by_row(const View& output, bool is_of_prologue) const;
  void choose_runs();
  std::vector<Dims> plan_folds(Map& map, bool is_prologue, ScratchpadLayout& scratchpad);
  View tile_buffer() const;
  std::optional<View> take_stored_source(Map& map) const;
  BlockMap prologue_of(const RowsProblem& given, std::vector<Dims> part_strides = {}) const;
  void reserve_parameter_sums(ScratchpadLayout& scratchpad);
};

}  // namespace fuseprim::impl::cpu
