// The epilogue's reductions. For one that takes in whole rows, a block gives one value for its part of each
// row. One whose tensor `repeats` goes across rows, and each slot of a persistent block gives a whole line.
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
#define FP_STORE_TOTAL(number) \
  if constexpr (!kTensorAt[number].repeats) x##number.store(rows, part);
    FP_FOLDED(FP_STORE_TOTAL)
  }
};

// What a thread has summed of its own columns, as its slot's part. In ragged lines, all the rows of a thread
// are misaligned by as much as its first.
template <class Target>
void store_columns(const T (&sums)[Chunk::kSteps][kWidth], Rows first_rows) {
  if constexpr (kConfig.sums_over_rows && Target::kExists) {
    const s64 part = s64{blockIdx.x} * kSlots + own_slot();
    first_rows.start.exists = true;
#pragma unroll
    for (int step = 0; step < Chunk::kSteps; ++step) {
      const Position at = Chunk::position(first_rows, 0, step);
      if (!at.exists) continue;
      T* first = Target::address(first_rows, at) + part * first_rows.parameters.part_stride.value;
      if constexpr (kConfig.is_ragged) {
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
          if (index < Chunk::width_of(step)) first[index] = sums[step][index];
        }
      } else {
        Packed<T, kWidth>::rounded(sums[step]).store(first, kWidth);
      }
    }
  }
}

template <Tensor kOutput>
struct ColumnTotal {
  using Folder = FolderOf<kOutput>;
  T values[Chunk::kSteps][kWidth];

  ColumnTotal() {
#pragma unroll
    for (int index = 0; index < Chunk::kSteps * kWidth; ++index)
      values[index / kWidth][index % kWidth] = Folder::identity();
  }

  template <int kCount>
  void add(int step, const Packed<T, kWidth>& run) {
#pragma unroll
    for (int element = 0; element < kCount; ++element)
      values[step][element] = Folder::combine(values[step][element], run[element]);
  }

  void store(const Rows& first_rows) const {
    store_columns<Operand<kOutput, kOutput.repeats>>(values, first_rows);
  }
};

struct ColumnTotals {
#define FP_COLUMN_TOTAL(number) ColumnTotal<kTensorAt[number]> x##number;
  FP_FOLDED(FP_COLUMN_TOTAL)

  template <int kCount>
  void add([[maybe_unused]] int step, [[maybe_unused]] const Outputs& outputs) {
#define FP_ADD_COLUMNS(number) \
  if constexpr (kTensorAt[number].repeats) x##number.add<kCount>(step, outputs.x##number);
    FP_FOLDED(FP_ADD_COLUMNS)
  }

  void store([[maybe_unused]] const Rows& first_rows) const {
#define FP_STORE_COLUMNS(number) x##number.store(first_rows);
    FP_FOLDED(FP_STORE_COLUMNS)
  }
};
