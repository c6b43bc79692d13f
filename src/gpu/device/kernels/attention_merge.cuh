// Joins the splits' partial sums in a fixed order, and runs the epilogue. A warp takes 32 runs of a row.
#include "kernels/attention/results.cuh"

FP_KERNEL(parameters) {
  follow_previous_kernel();
  const Task task(parameters);
  const int row = task.tile * (kThreads / 32) + threadIdx.x / 32;
  if (task.is_idle() || row >= task.rows()) return;
  const int lane = threadIdx.x % 32;
  const int column = (task.chunk * 32 + lane) * kWidth;
  const int columns = parameters.loop.row_length;
  const int splits = parameters.partials;

  RowSums sums;
  if constexpr (kPass == Pass::forward) {
    for (int split = lane; split < splits; split += 32)
      sums.maximum = fmax(sums.maximum, partial_of(task, row, split).sums.maximum);
    sums.maximum = max_across<32>(sums.maximum);
  }
  T results[kWidth] = {};
#pragma unroll 8
  for (int split = 0; split < splits; ++split) {
    Partial& partial = partial_of(task, row, split);
    const auto values = Packed<T, kWidth>::load_whole(partial.values() + (column < columns ? column : 0));
    const T weight = kPass == Pass::forward ? weight_of(partial.sums.maximum, offset_for(sums.maximum)) : 1;
    sums.total += weight * partial.sums.total;
    sums.slope_term += partial.sums.slope_term;
#pragma unroll
    for (int element = 0; element < kWidth; ++element) results[element] += weight * values[element];
  }
  const T scale = close_row(task, row, sums, lane == 0, false);
#pragma unroll
  for (T& result : results) result = scaled_or_zero(result, scale);
  if (column < columns) finish_results(task, row, column, results);
}
