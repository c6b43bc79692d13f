// Joins the splits' partial sums in a fixed order, and runs the epilogue. A warp takes 32 runs of a row.
#include "kernels/attention/results.cuh"

// Those of several splits, whose loads all go before the first use.
struct Partials {
  static constexpr int kCount = 64 / sizeof(T);

  RowSums sums[kCount];
  Packed<T, kWidth> values[kCount];

  void load(const Task& task, int row, int column, int first, int splits) {
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
      Partial& partial = partial_of(task, row, smaller(first + index, splits - 1));
      sums[index] = partial.sums;
      values[index] = Packed<T, kWidth>::load_whole(partial.values() + column);
    }
    __syncwarp();
  }
};

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Task task(parameters);
  const int row = task.tile * (kThreads / 32) + threadIdx.x / 32;
  if (task.is_idle() || row >= task.rows()) return;
  const int lane = threadIdx.x % 32;
  const int column = (task.chunk * 32 + lane) * kWidth;
  const int columns = parameters.loop.row_length;
  const int splits = parameters.partials;

  Partials partials;
  partials.load(task, row, column < columns ? column : 0, 0, splits);
  RowSums sums;
  if constexpr (kPass == Pass::forward) {
    for (int split = lane; split < splits; split += 32)
      sums.maximum = fmax(sums.maximum, partial_of(task, row, split).sums.maximum);
    sums.maximum = max_across<32>(sums.maximum);
  }
  T results[kWidth] = {};
#pragma unroll 1
  for (int first = 0; first < splits; first += Partials::kCount) {
    if (first > 0) partials.load(task, row, column < columns ? column : 0, first, splits);
#pragma unroll
    for (int index = 0; index < Partials::kCount; ++index) {
      if (first + index >= splits) break;
      const RowSums& own = partials.sums[index];
      const T weight = kPass == Pass::forward ? weight_of(own.maximum, offset_for(sums.maximum)) : 1;
      sums.total += weight * own.total;
      sums.slope_term += own.slope_term;
#pragma unroll
      for (int element = 0; element < kWidth; ++element)
        results[element] += weight * partials.values[index][element];
    }
  }
  const T scale = close_row(task, row, sums, lane == 0, false);
#pragma unroll
  for (T& result : results) result = scaled_or_zero(result, scale);
  if (column < columns) finish_results(task, row, column, results);
}
