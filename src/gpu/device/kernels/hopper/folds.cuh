// The reductions in a Hopper epilogue. A warp folds its own rows or columns, and leaves a partial result.
#pragma once

#include "expression/folds.cuh"
#include "kernels/hopper/bands.cuh"

// Keeps a total for each of a tile's columns, two for each thread and band.
template <Tensor kOutput>
class ColumnFold {
 public:
  ColumnFold() { reset(); }

  void add(const auto& run_of, const WarpTile& tile, int first_band, const Loop& /*loop*/) {
    T own[kOwnColumns];
#pragma unroll
    for (int index = 0; index < kRunsAtOnce * kWidth; ++index) {
      const bool exists = tile.run(first_band, index / kWidth).place.at[kRank - 2] < tile.rows;
      const T value = exists ? run_of(index / kWidth)[index % kWidth] : Folder::identity();
      own[index % kOwnColumns] =
          index < kOwnColumns ? value : Folder::combine(own[index % kOwnColumns], value);
    }
    // Lanes with the same columns halve them between each other, which takes half the shuffles of a
    // butterfly.
#pragma unroll
    for (int level = 1; level < 4; ++level) {
      const int half = kOwnColumns >> level;
      const int distance = kWarp >> level;
      const bool is_upper = (threadIdx.x & distance) != 0;
#pragma unroll
      for (int index = 0; index < kOwnColumns / 2; ++index) {
        if (half < 2 || index >= half) continue;
        const T low = own[index];
        const T high = own[index + half];
        own[index] = Folder::combine(is_upper ? high : low, shuffle_across(is_upper ? low : high, distance));
      }
    }
#pragma unroll
    for (int index = 0; index < 2; ++index) totals_[index] = Folder::combine(totals_[index], own[index]);
    if (kBandsAtOnce == 2 || first_band % 2 == 1) rotate();
  }

  // The row of `place` numbers the partial result.
  void store(Place place, const Loop& loop) {
    const int own = static_cast<int>(threadIdx.x % kWarp) / (kBandColumns / kOwnColumns) * 2;
    place.inner() += cell_of(own / kWidth).column + own % kWidth;
#pragma unroll
    for (int band = 0; band < kBandsAcross; ++band, place.inner() += kBandColumns) {
      if (place.inner() < loop.row_length)
        Packed<T, 2>::rounded({totals_[2 * band], totals_[2 * band + 1]})
            .store(loop.address<kOutput>(place), 2);
    }
    reset();
  }

 private:
  using Folder = FolderOf<kOutput>;
  static constexpr int kOwnColumns = kKeepsRow ? kRunsPerBand * kWidth : kWidth;

  void reset() {
#pragma unroll
    for (T& total : totals_) total = Folder::identity();
  }

  // Registers cannot be indexed at run time, so the totals of the next band come to the front.
  void rotate() {
    const T front[2] = {totals_[0], totals_[1]};
#pragma unroll
    for (int index = 0; index < 2 * kBandsAcross; ++index)
      totals_[index] =
          index + 2 < 2 * kBandsAcross ? totals_[(index + 2) % (2 * kBandsAcross)] : front[index % 2];
  }

  T totals_[2 * kBandsAcross];
};

// Stores a total for each row of a band. Its column numbers the bands.
template <Tensor kOutput>
struct RowFold {
  void add(const auto& run_of, const WarpTile& tile, int first_band, const Loop& loop) {
    using Folder = FolderOf<kOutput>;
    constexpr int kRunsInRow = kKeepsRow ? kRunsPerBand : 1;
    constexpr int kLanesInRow = kBandColumns / kWidth / kRunsInRow;
#pragma unroll
    for (int first = 0; first < kRunsAtOnce; first += kRunsInRow) {
      T total = Folder::identity();
#pragma unroll
      for (int index = first * kWidth; index < (first + kRunsInRow) * kWidth; ++index) {
        if (tile.run(first_band, index / kWidth).place.inner() < loop.row_length)
          total = Folder::combine(total, run_of(index / kWidth)[index % kWidth]);
      }
#pragma unroll
      for (int distance = 1; distance < kLanesInRow; distance *= 2)
        total = Folder::combine(total, shuffle_across(total, distance));
      Run run = tile.run(first_band, first);
      if (threadIdx.x % kLanesInRow != 0 || !tile.holds(run, loop)) continue;
      run.place.inner() /= kBandColumns;
      *loop.address<kOutput>(located(run, loop).place) = total;
    }
  }

  void store(const Place& /*place*/, const Loop& /*loop*/) {}
};

struct Folds {
#define FP_FOLD(number)                                                              \
  Either<kTensorAt[number].access == Access::columns, ColumnFold<kTensorAt[number]>, \
         RowFold<kTensorAt[number]>>                                                 \
      x##number;
  FP_FOLDED(FP_FOLD)

  void add([[maybe_unused]] const Outputs (&runs)[kRunsAtOnce], [[maybe_unused]] const WarpTile& tile,
           [[maybe_unused]] int first_band, [[maybe_unused]] const Loop& loop) {
#define FP_ADD(number) \
  x##number.add([&](int run) -> auto& { return runs[run].x##number; }, tile, first_band, loop);
    FP_FOLDED(FP_ADD)
  }

  void store([[maybe_unused]] const Place& place, [[maybe_unused]] const Loop& loop) {
#define FP_STORE_FOLD(number) x##number.store(place, loop);
    FP_FOLDED(FP_STORE_FOLD)
  }

  // Each warpgroup's rows give four partial results. Where it has none, it has folded nothing.
  void store_of_tile(const WarpTile& tile, const Loop& loop) {
    constexpr int kGroupRows = kConfig.slabs * kSlabRows;
    Place place = tile.corner;
    const Index group = place.at[kRank - 2] / kGroupRows;
    place.at[kRank - 2] = 4 * group + threadIdx.x / kWarp % 4;
    if (group * kGroupRows < tile.rows) store(place, loop);
  }
};
