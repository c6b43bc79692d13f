// A warp finishes its accumulator a band of 8 x 64 at a time. Tensor cores leave a thread two columns in each
// 8. If it permutes, the weights came in an order that makes those runs along a row; otherwise a band passes
// through shared memory to become runs. kWidth divides the number of columns.
#pragma once

#include "expression/epilogue.cuh"
#include "kernels/hopper/mainloop.cuh"

constexpr int kMatrixAxes = kRank - 1 - kConfig.row_axes;
constexpr int kBandsAtOnce = kConfig.bands_at_once;
constexpr int kBandsAcross = kTileColumns / kBandColumns;
constexpr int kBands = kConfig.slabs * kBandsAcross * 2;
constexpr int kRunsPerBand = kBandRows * kBandColumns / 32 / kWidth;  // for each thread
constexpr int kRunsAtOnce = kBandsAtOnce * kRunsPerBand;

// The padding, and the gap after 32 columns, keep writes and reads free of bank conflicts.
struct alignas(16) Band {
  Result cells[kBandCells];

  Result* at(int row, int column) {
    return cells + row * (kBandCells / kBandRows) + column + column / 32 * 4;
  }
};

// All of a thread's runs in a band are in one row. Otherwise, unless kWidth is 1, they have the same columns.
constexpr bool kKeepsRow = kConfig.permutes || kConfig.stores_by_row;

// Where a thread's run starts in a band. The tensor cores' own order has all the rows in each store.
struct Cell {
  int row, column;
};
inline Cell cell_of(int number) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  if constexpr (kKeepsRow) return {lane / 4, (number * 4 + lane % 4) * kWidth};
  const int position = (number * 32 + lane) * kWidth;
  return {position / kBandColumns, position % kBandColumns};
}

// With the coordinates of its row, where rows span several axes.
inline Run located(Run run, [[maybe_unused]] const Loop& loop) {
  if constexpr (kConfig.row_axes > 1) {
    Index row = run.place.at[kRank - 2];
#pragma unroll
    for (int axis = kRank - 2; axis > kMatrixAxes; --axis)
      run.place.at[axis] = take_remainder(row, loop.dims[axis]);
    run.place.at[kMatrixAxes] = row;
  }
  return run;
}

// The part of the result that one warp finishes: 16 rows in each of its slabs.
struct WarpTile {
  Place corner;
  Index rows;  // of the whole result

  // Bands 2n and 2n + 1 have the same columns.
  Run run(int first_band, int number) const {
    const int pair = first_band / 2;
    const int half = kBandsAtOnce == 2 ? number / kRunsPerBand : first_band % 2;
    Run result{corner, 0, kWidth};
    const Cell cell = cell_of(number % kRunsPerBand);
    result.place.at[kRank - 2] += pair / kBandsAcross * kSlabRows + half * kBandRows + cell.row;
    result.place.inner() += pair % kBandsAcross * kBandColumns + cell.column;
    return result;
  }
  bool holds(const Run& run, const Loop& loop) const {
    return run.place.at[kRank - 2] < rows && run.place.inner() < loop.row_length;
  }
};
