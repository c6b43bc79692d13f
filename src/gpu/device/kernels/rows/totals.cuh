// The epilogue's reductions, which each take in whole rows. A block gives one value for its part of each row.
#pragma once

#include "expression/folds.cuh"
#include "kernels/rows/operations.cuh"

template <Tensor kOutput>
struct Total {
  using Folder = FolderOf<kOutput>;
  T values[kOwnRows];

  Total() {
#pragma unroll
    for (T& value : values) value = Folder::identity();
  }

  template <int kCount>
  void add(const Packed<T, kWidth>& run) {
#pragma unroll
    for (int element = 0; element < kCount; ++element) {
      T& value = values[kAlongRows ? 0 : element];
      value = Folder::combine(value, run[element]);
    }
  }

  void store(const Rows& rows, Index part) {
    if constexpr (kSharers > 1) __syncthreads();
    combine_lanes<OfferedSums>(values, Folder::identity(), [](T x, T y) { return Folder::combine(x, y); });
    if (own_lane() != 0 || !rows.start.exists) return;
    Position at = rows.start;
    at.place.at[kAlongRows ? kConfig.kept_rank : 0] = part;
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) Operand<kOutput>::store(rows, at, row, values[row]);
  }
};

struct Totals {
#define FP_COUNT(number) +1
  static constexpr bool kExist = 0 FP_FOLDED(FP_COUNT) > 0;
#define FP_TOTAL(number) Total<kTensorAt[number]> x##number;
  FP_FOLDED(FP_TOTAL)

  template <int kCount>
  void add([[maybe_unused]] const Outputs& outputs) {
#define FP_ADD(number) x##number.add<kCount>(outputs.x##number);
    FP_FOLDED(FP_ADD)
  }

  // All threads must call it.
  void store([[maybe_unused]] const Rows& rows, [[maybe_unused]] Index part) {
#define FP_STORE_TOTAL(number) x##number.store(rows, part);
    FP_FOLDED(FP_STORE_TOTAL)
  }
};
