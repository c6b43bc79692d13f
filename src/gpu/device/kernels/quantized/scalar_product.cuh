// A block's tile of a product without tensor cores, from operands that are read element by element. Where the
// tile has fewer shares than the block has threads, those take slices of each step along K.
#pragma once

#include "expression/epilogue.cuh"
#include "mma/scalar.cuh"

constexpr int kDepth = kConfig.depth;
constexpr int kSharesAcross = kConfig.tile_columns / kConfig.columns_each;
constexpr int kShares = kConfig.tile_rows / kConfig.rows_each * kSharesAcross;
constexpr int kSlices = kThreads / kShares;

// One step of an operand, on its way from memory. Neighbouring threads read the denser direction.
template <int kLines>
struct OperandStep {
  static constexpr int kLoads = kLines * kDepth / kThreads;

  bool is_along_k;
  T values[kLoads];

  int line_of(int load) const {
    return is_along_k ? (load * kThreads + threadIdx.x) / kDepth : threadIdx.x % kLines;
  }
  int depth_of(int load) const {
    return is_along_k ? threadIdx.x % kDepth : (load * kThreads + threadIdx.x) / kLines;
  }

  // Past the end it reads the last again, so that loads need no branches.
  void fetch(Index first, Index k, const auto& value_of) {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const T value = value_of(line_of(load), smaller<Index>(first + depth_of(load), k - 1));
      values[load] = first + depth_of(load) < k ? value : 0;
    }
  }
  void publish(ScalarPanel<T, kDepth, kLines>& panel) const {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) panel.at[depth_of(load)][line_of(load)] = values[load];
  }
};

// a(row, k) and b(column, k) must take any line of the tile. finish(row, column, sums) gets runs of kWidth.
void multiply_tile(Index k, const Directions& directions, const auto& a, const auto& b, const auto& finish) {
  __shared__ ScalarPanel<T, kDepth, kConfig.tile_rows> a_panel;
  __shared__ ScalarPanel<T, kDepth, kConfig.tile_columns> b_panel;
  OperandStep<kConfig.tile_rows> a_step{directions.a_is_along_k != 0};
  OperandStep<kConfig.tile_columns> b_step{directions.b_is_along_k != 0};
  const int slice = threadIdx.x / kShares;
  const int top = threadIdx.x % kShares / kSharesAcross * kConfig.rows_each;
  const int left = threadIdx.x % kSharesAcross * kWidth;
  T sums[kConfig.rows_each][kWidth] = {};
#pragma unroll 1
  for (Index first = -kDepth; first < k; first += kDepth) {
    const bool has_next = first + kDepth < k;
    if (has_next) {
      a_step.fetch(first + kDepth, k, a);
      b_step.fetch(first + kDepth, k, b);
    }
#pragma unroll 8
    for (int depth = 0; first >= 0 && depth < kDepth; depth += kSlices) {
      add_outer_product(sums, Packed<T, kConfig.rows_each>::load_whole(&a_panel.at[depth + slice][top]),
                        Packed<T, kWidth>::load_whole(&b_panel.at[depth + slice][left]));
    }
    __syncthreads();
    if (!has_next) break;
    a_step.publish(a_panel);
    b_step.publish(b_panel);
    __syncthreads();
  }

  if constexpr (kSlices == 1) {
#pragma unroll
    for (int row = 0; row < kConfig.rows_each; ++row) finish(top + row, left, sums[row]);
  } else {
    // Each slice adds up one of the rows.
    static_assert(kSlices == 1 ||
                  (kSlices == kConfig.rows_each && kWidth == 1 && kSlices * kConfig.tile_rows <= kDepth));
#pragma unroll
    for (int row = 0; row < kConfig.rows_each; ++row)
      b_panel.at[(top + row) * kSlices + slice][left] = sums[row][0];
    __syncthreads();
    T total[1] = {};
#pragma unroll
    for (int other = 0; other < kSlices; ++other)
      total[0] += b_panel.at[(top + slice) * kSlices + other][left];
    finish(top + slice, left, total);
  }
}
