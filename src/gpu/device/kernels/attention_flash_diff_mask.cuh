// The gradient of a mask for bf16 and f16, with mma.sync. Other blocks cover the wait for the tiles.
#include "kernels/attention/gradient.cuh"
#include "kernels/attention/mask_sums.cuh"
#include "kernels/attention/warp_products.cuh"

struct Shared {
  Side<false, kOwn> rows;
  Side<true, kWalked> keys;
};
static_assert(sizeof(Shared) <= kSharedBytes);

FP_KERNEL(parameters) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  follow_previous_kernel(parameters.loop);
  const Task first(parameters);
  Scores sums = {};
  const bool has_sums = for_each_sharer<Walk>(first, kWalked, [&](const Task& task, const Walk& walk) {
    __syncthreads();
    shared.rows.load(task, task.tile * kOwn, task.rows());
    shared.keys.load(task, walk.first, walk.end);
    commit_copies();
    RowStatistics of_own[kLinesEach];
#pragma unroll
    for (int line = 0; line < kLinesEach; ++line)
      of_own[line] = task.statistics()[smaller(own_number(task, line), task.rows() - 1)];
    const auto statistics_at = [&](int line, int /*column*/) { return of_own[line]; };
    StepScores scores(task.parameters, task, walk);
    scores.values = {};
    scores.draw_bits(task, walk);
    wait_for_copies<0>();
    __syncthreads();

    Scores diff_scores = {};
    multiply_lines(shared.rows.qk, shared.keys.qk, scores.values);
    multiply_lines(shared.rows.v, shared.keys.v, diff_scores);
    scores.make(parameters, task, walk,
                [&](f32 unit) { add_mask_from_memory(task, walk, unit, scores.values); });
    GradientSums unused;
    unused.weigh(walk.is_partial(), scores, statistics_at);
    unused.differentiate<true>(task, walk, scores, diff_scores, statistics_at);
    sums.for_each([&](f32& sum, int line, int column) { sum += diff_scores(line, column); });
  });
  if (!has_sums) return;
  sums.for_each([&](f32 sum, int line, int column) {
    store_sum(first, own_number(first, line), first.split * kWalked + accumulator_column(column), sum);
  });
}
