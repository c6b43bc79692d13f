// Prepares the gradient's rows: delta, the sum of dst times diff_dst, and the log-sum-exp as an offset.
// A few neighbouring threads take each row.
#include "kernels/attention/results.cuh"

using Saved = TypeOf<kConfig.saved_dst.type>;
using DiffDst = TypeOf<kConfig.diff_dst.type>;

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Task task(parameters);
  if (task.is_idle()) return;
  const int row = task.tile * (kThreads / kConfig.lanes) + threadIdx.x / kConfig.lanes;
  const int lane = threadIdx.x % kConfig.lanes;
  T delta = 0;
  if (row < task.rows()) {
    const Saved* dst = task.line<kConfig.saved_dst, false>(row);
    const DiffDst* diff_dst = task.line<kConfig.diff_dst, false>(row);
#pragma unroll 4
    for (int column = lane * kConfig.run; column < parameters.value_depth.value;
         column += kConfig.lanes * kConfig.run) {
      const auto values =
          Packed<Saved, kConfig.run>::load_whole(dst + column * task.stride<kConfig.saved_dst>(3));
      const auto gradients =
          Packed<DiffDst, kConfig.run>::load_whole(diff_dst + column * task.stride<kConfig.diff_dst>(3));
#pragma unroll
      for (int element = 0; element < kConfig.run; ++element)
        delta += to<T>(values[element]) * to<T>(gradients[element]);
    }
  }
  delta = sum_across<kConfig.lanes>(delta);
  if (row >= task.rows() || lane != 0) return;
  task.statistics()[row] = {offset_for(to<T>(*task.line<kConfig.log_sum_exp, false>(row))) * kScoreUnit,
                            delta};
}
