// Split-K within a block, which owns one tile of a product and whose threads split K into slices.
// If blocks split K too, the split is the loop's first dimension, and the epilogue only stores partial sums.
#pragma once

#include "expression/epilogue.cuh"

using Accumulator = TypeOf<kConfig.accumulator>;
constexpr int kTileRows = kConfig.tile_rows;
constexpr int kTileColumns = kConfig.tile_columns;
constexpr int kFactors = kConfig.up ? 2 : 1;
constexpr int kTileOutputs = kTileRows * kTileColumns;

// Where a sum lies in shared memory. The gaps put those of a warp's lanes in different banks.
constexpr int position_of(u32 row, u32 column) {
  constexpr u32 kPitch = (kTileColumns + kTileColumns / 32) | 1;
  return static_cast<int>(row * kPitch + row / 8 + column + column / 32);
}
constexpr int kTileCells = position_of(kTileRows, 0) | 1;

class SplitKTile {
 public:
  Index split;
  Index first_row;
  Index first_column;

  explicit SplitKTile(const Parameters& parameters) : parameters_(parameters) {
    const auto [at] = Coordinates<4>::of(static_cast<Index>(blockIdx.x), parameters.grid);
    split = at[0];
    first_column = at[2] * kTileColumns;
    first_row = at[3] * kTileRows;
    matrix_start_ = (split * parameters.grid[1] + at[1]) * rows() * columns();
    follow_previous_kernel(parameters.loop);
    if (kLoadsEarly && has_output(threadIdx.x)) early_.load(parameters.loop, run_of(threadIdx.x));
  }

  // The first element of this tile's matrix in an operand.
  template <Tensor kOperand>
  const auto* matrix() const {
    return parameters_.loop.address<kOperand>(Place::of(matrix_start_, parameters_.loop.dims));
  }

  // Adds up the slices in a fixed order, and runs the epilogue. `shared` has room for kCopies tiles, and
  // `visit(take)` calls take(row, column, sum) for each of a thread's accumulators. Spare slices have none.
  template <int kCopies, class Visit>
  void finish(Accumulator* shared, int slice, const Visit& visit) const {
    static_assert(kCopies > 0 && kCopies % kFactors == 0);
    Accumulator* copy = shared + slice % kCopies * kTileCells;
    if (slice < kCopies)
      visit([&](int row, int column, Accumulator sum) { copy[position_of(row, column)] = sum; });
    __syncthreads();
#pragma unroll 1
    for (int round = 1; round * kCopies < kConfig.slices; ++round) {
      if (slice < kConfig.slices && slice / kCopies == round)
        visit([&](int row, int column, Accumulator sum) { add(copy[position_of(row, column)], sum); });
      __syncthreads();
    }
#pragma unroll 1
    for (int output = threadIdx.x; output < kTileOutputs; output += kThreads) {
      if (!has_output(output)) continue;
      const Run run = run_of(output);
      Inputs inputs = early_;
      if (!kLoadsEarly || output >= kThreads) inputs.load(parameters_.loop, run);
      const Accumulator* first = shared + position_of(row_in_tile(output), column_in_tile(output));
      TwoResults<Accumulator> totals{first[0], first[(kFactors - 1) * kTileCells]};
#pragma unroll 16
      for (int other = kFactors; other < kCopies; ++other)
        add(totals.parts[other % kFactors], first[other * kTileCells]);
      finish_run(parameters_.loop, run, inputs, [&](int /*element*/) { return totals; });
    }
  }

 private:
  // A few inputs can wait in registers, which takes their latency off the end of the kernel.
  static constexpr bool kLoadsEarly = sizeof(Inputs) <= 16 && kTensors <= 7;

  static void add(Accumulator& total, Accumulator term) {
    total = static_cast<Wrapping<Accumulator>>(total) + static_cast<Wrapping<Accumulator>>(term);
  }

  Index rows() const { return parameters_.narrow.lines; }
  Index columns() const { return parameters_.wide.lines; }
  // Neighbouring threads finish outputs that are neighbours in dst.
  static int row_in_tile(int output) {
    return kConfig.stores_by_column ? output % kTileRows : output / kTileColumns;
  }
  static int column_in_tile(int output) {
    return kConfig.stores_by_column ? output / kTileRows : output % kTileColumns;
  }
  Index row_of(int output) const { return first_row + row_in_tile(output); }
  Index column_of(int output) const { return first_column + column_in_tile(output); }
  bool has_output(int output) const {
    return output < kTileOutputs && row_of(output) < rows() && column_of(output) < columns();
  }
  Run run_of(int output) const {
    return run_in_row(matrix_start_ + row_of(output) * columns() + column_of(output), parameters_.loop);
  }

  const Parameters& parameters_;
  Index matrix_start_;  // the number of the matrix's first output
  Inputs early_{};
};
