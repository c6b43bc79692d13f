// Attention and its gradients for bf16 and f16 on tensor cores. A block keeps its own lines in shared memory,
// and the walked ones stream through a ring of stages. Scores never leave the registers.
#include "kernels/attention/gradient.cuh"
#include "kernels/attention/softmax.cuh"
#include "kernels/attention/specials.cuh"
#include "kernels/attention/warp_products.cuh"
#include "pipeline/cp_async_ring.cuh"
#include "ptx/barriers.cuh"

constexpr bool kHasScales = kConfig.key_scales || kConfig.value_scales_vary;

struct alignas(8) KeyScales {
  f32 of_key;
  f32 of_value;
};

struct Stage : Side<!kOwnsKeys, kWalked> {
  Either<kHasScales, KeyScales, RowStatistics> of_lines[kOwnsKeys || kHasScales ? kWalked : 1];
};

struct Shared {
  Side<kOwnsKeys, kOwn, kNeedsDiffScores> own;
  Stage stages[kConfig.stages];
};
static_assert(sizeof(Shared) <= kSharedBytes);

template <class Line>
void load_line(const Task& task, Line& line, int number, bool exists) {
  if constexpr (kHasScales) {
    if constexpr (kConfig.key_scales)
      copy_async<4>(&line.of_key, task.line<kConfig.key_scales, true>(number), exists);
    if constexpr (kConfig.value_scales_vary)
      copy_async<4>(&line.of_value, task.line<kConfig.value_scales, true>(number), exists);
  } else {
    copy_async<sizeof(RowStatistics)>(&line, task.statistics() + number, exists);
  }
}

inline void load_stage(const Task& task, Stage& stage, const Walk& walk) {
  stage.load(task, walk.first, walk.end);
  if constexpr (kOwnsKeys || kHasScales) {
#pragma unroll
    for (int above = 0; above < kWalked; above += kThreads) {
      const int line = above + threadIdx.x;
      const bool exists = walk.first + line < walk.end;
      if (line < kWalked) load_line(task, stage.of_lines[line], exists ? walk.first + line : 0, exists);
    }
  }
}

// Lines past the walk's end are 0 here, so lengths alone hide nothing that could be special.
template <bool kAddsThem, class Type, int kLength>
void add_weighted_in_sight(const Walk& walk, const Scores& weights, Tile<Type, kWalked, kLength>& tile,
                           Accumulator<kLength>& accumulator) {
  if constexpr ((kHasBand || kConfig.mask) && kIsNarrowFloat<Type>) {
    if (walk.is_partial() && vote_at_named_barrier<kThreads>(1, sees_special<kThreads>(tile))) {
      if constexpr (kAddsThem) {
        add_specials<Weight>(
            accumulator,
            [&](u32(&words)[4], int band, int step) {
              round_to_operand<Weight>(words, weights.fragments[band], step);
            },
            [&](u32(&words)[4], int step, int square) {
              WeightedLines(tile).load(words, step, square, false);
            });
        __syncthreads();
      }
      clear_specials<kThreads>(tile);
      __syncthreads();
    }
  }
  add_weighted(weights, tile, accumulator);
}

// Passes an accumulator through shared memory, a band of each warp at a time, so that threads get runs of
// kWidth neighbours and the epilogue is compiled once.
template <bool kToDiffValue, int kLength, class ScaleOf>
void finish_tile(const Task& task, void* memory, const Accumulator<kLength>& accumulator,
                 const ScaleOf& scale_of) {
  struct alignas(16) Line {
    f32 at[kLength + 8];
  };
  static_assert(kThreads / 2 * sizeof(Line) <= kSharedBytes);
  f32 scales[kLinesEach];
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) scales[line] = scale_of(line);
  Line* lines = static_cast<Line*>(memory) + threadIdx.x / 32 * 16;
#pragma unroll 1
  for (int band = 0; band < kConfig.bands; ++band) {
    __syncthreads();
#pragma unroll
    for (int line = 0; line < kLinesEach; ++line) {
      if (line / 2 != band) continue;
#pragma unroll
      for (int column = 0; column < kLength / 4; ++column)
        lines[own_line(line) % 16].at[result_column(column)] =
            scaled_or_zero(accumulator(line, column), scales[line]);
    }
    __syncthreads();
    constexpr int kRuns = kLength / kWidth;
#pragma unroll 1
    for (int run = threadIdx.x % 32; run < 16 * kRuns; run += 32) {
      const int column = run % kRuns * kWidth;
      const int own = task.tile * kOwn + warp_line() + band * 16 + run / kRuns;
      const f32* results = &lines[run / kRuns].at[column];
      kToDiffValue ? store_diff_value(task, own, column, results) : deliver(task, own, column, results);
    }
  }
}

// Calls take(walk, stage, scores) for each step.
template <class SharedMemory, class Take>
void for_each_step(const Task& task, SharedMemory& shared, const Take& take) {
  shared.own.load(task, task.tile * kOwn, kOwnsKeys ? task.length : task.rows());
  if (threadIdx.x < kWarp) task.check_pages();
  Walk walk = Walk::of(task);
  Walk ahead = walk;
  const auto fill = [&](int stage, auto...) {
    if (!ahead.has_step()) return;
    load_stage(task, shared.stages[stage], ahead);
    ahead.advance(task);
  };
  CpAsyncRing<kConfig.stages> ring;
  ring.start(fill);
  for (; walk.has_step(); walk.advance(task), ring.advance()) {
    StepScores scores(task.parameters, task, walk);
    scores.values = {};
    ring.wait();
    ring.refill(fill);
    auto& stage = shared.stages[ring.current()];
    scores.draw_bits(task, walk);
    multiply_lines(shared.own.qk, stage.qk, scores.values);
    if constexpr (kConfig.key_scales) {
      scores.values.for_each(
          [&](f32& value, int, int column) { value *= stage.of_lines[accumulator_column(column)].of_key; });
    }
    scores.make(task.parameters, task, walk,
                [&](f32 unit) { add_mask_from_memory(task, walk, unit, scores.values); });
    take(walk, stage, scores);
  }
  // Without any step, the own lines are still on their way into the memory that the results will use.
  wait_for_copies<0>();
}

template <class SharedMemory>
void attend(const Task& task, SharedMemory& shared) {
  Accumulator<kValueDepth> output = {};
  OnlineSoftmax softmax;
  for_each_step(task, shared, [&](const Walk& walk, auto& stage, StepScores& scores) {
    f32 corrections[kLinesEach];
    softmax.weigh(scores, corrections);
    rescale(output, corrections);
    if constexpr (kConfig.value_scales_vary) {
      scores.values.for_each([&](f32& value, int, int column) {
        value = scaled_or_zero(stage.of_lines[accumulator_column(column)].of_value, value);
      });
    }
    add_weighted_in_sight<true>(walk, scores.values, stage.v, output);
  });
  finish_tile<false>(task, &shared, output,
                     [&](int line) { return close_line(task, line, softmax.rows[line]); });
}

template <class SharedMemory>
void differentiate(const Task& task, SharedMemory& shared) {
  [[maybe_unused]] Accumulator<kDepth> diff_qk = {};
  [[maybe_unused]] Accumulator<kValueDepth> diff_v = {};
  GradientSums sums;
  RowStatistics of_own[kLinesEach] = {};
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) {
    if (!kOwnsKeys) of_own[line] = task.statistics()[smaller(own_number(task, line), task.rows() - 1)];
  }
  for_each_step(task, shared, [&](const Walk& walk, auto& stage, StepScores& scores) {
    const auto statistics_at = [&](int line, int column) {
      return kOwnsKeys ? stage.of_lines[accumulator_column(column)] : of_own[line];
    };
    sums.weigh(walk.is_partial(), scores, statistics_at);
    if constexpr (kNeedsDiffScores) {
      Scores diff_scores = {};
      multiply_lines(shared.own.v, stage.v, diff_scores);
      walk.is_partial() ? sums.differentiate<true>(task, walk, scores, diff_scores, statistics_at)
                        : sums.differentiate<false>(task, walk, scores, diff_scores, statistics_at);
      f32 corrections[kLinesEach];
      sums.fit(scores, diff_scores, corrections);
      if constexpr (GradientSums::kMayOverflow) rescale(diff_qk, corrections);
      // A special query or key has made all its diff_scores NaN or 0 already.
      add_weighted_in_sight<false>(walk, diff_scores, stage.qk, diff_qk);
    }
    if constexpr (kAccumulatesV) add_weighted_in_sight<true>(walk, scores.values, stage.v, diff_v);
  });
  if constexpr (kAccumulatesV)
    finish_tile<kNeedsDiffScores>(task, &shared, diff_v,
                                  [&](int line) { return sums.close(task, line, true); });
  if constexpr (kNeedsDiffScores)
    finish_tile<false>(task, &shared, diff_qk, [&](int line) { return sums.close(task, line, false); });
}

template <class SharedMemory>
void run(const Task& task, SharedMemory& shared) {
  if constexpr (kPass == Pass::forward) {
    attend(task, shared);
  } else {
    differentiate(task, shared);
  }
}

FP_KERNEL(parameters) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  follow_previous_kernel(parameters.loop);
  const Task task(parameters);
  if (!task.is_idle()) run(task, shared);
}
