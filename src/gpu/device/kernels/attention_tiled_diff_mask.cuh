// The gradient of a mask without tensor cores.
#include "kernels/attention/mask_sums.cuh"
#include "kernels/attention/scalar_products.cuh"

FP_KERNEL(parameters) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  follow_previous_kernel(parameters.loop);
  const Task first(parameters);
  Products sums = {};
  const bool has_sums = for_each_sharer<Walk>(first, kWalked, [&](const Task& task, const Walk& walk) {
    Products products = {};
    Products diff_scores = {};
    if constexpr (kConfig.has_dropout) __syncthreads();
    multiply_step(task, shared, walk, products, diff_scores);
#pragma unroll
    for (int down = 0; down < kConfig.own; ++down) {
      RowSums unused;
      LineScores(task, shared, walk, down, products[down])
          .differentiate(task, walk, down, diff_scores[down], unused);
#pragma unroll
      for (int across = 0; across < kConfig.walked; ++across) sums[down][across] += diff_scores[down][across];
    }
  });
  if (!has_sums) return;
#pragma unroll
  for (int down = 0; down < kConfig.own; ++down) {
#pragma unroll
    for (int across = 0; across < kConfig.walked; ++across)
      store_sum(first, first.tile * kOwn + own_line(down), first.split * kWalked + walked_line(across),
                sums[down][across]);
  }
}
