// Attention and its gradients for bf16 and f16 on Hopper: a persistent, warp-specialized kernel whose
// consumers ping-pong. Each starts one step's scores together with the previous step's weighted sums. That
// goes on from one task into the next, so the tensor cores do not drain in between.
//
// A consumer's first iteration has no previous step, and its last no step of its own. Those products run all
// the same, on whatever the tiles hold, and are ignored: with a branch around them, all would run one by one.
#include "kernels/attention/gradient.cuh"
#include "kernels/attention/hopper_epilogue.cuh"
#include "kernels/attention/hopper_masks.cuh"
#include "kernels/attention/softmax.cuh"
#include "pipeline/ping_pong.cuh"

inline void attend(Cursor& at, PingPong<kConfig.groups> ping_pong) {
  Shared& shared = at.shared;
  Accumulator<kValueDepth> output = {};
  Weights weights = {};
  OnlineSoftmax softmax;
  OnlineSoftmax closed;
  for (bool accumulates = false;; at.advance()) {
    StepScores scores(at.parameters, at, at.walk);
    if (at.has_step()) shared.qk_ring.wait(at.stage);
    if (at.has_previous()) shared.v_ring.wait(at.previous_stage);
    clear_hidden_specials(at, true, weights, output, accumulates, [] {});
    pin(output);
    ping_pong.wait();
    at.own_qk.multiply(scores.values, shared.qk[at.stage.index]);
    warpgroup_multiply(output, weights, shared.v[at.previous_stage.index].operand<true>(), accumulates);
    ping_pong.pass();
    if (at.opens_task()) {
      closed = softmax;
      softmax = {};
    }
    if (at.has_step()) scores.draw_bits(at.task(), at.walk);
    wgmma_wait<1>();
    pin(scores.values);
    f32 corrections[kLinesEach];
    if (at.has_step()) {
      if constexpr (!kConfig.stages_mask) shared.qk_ring.release(at.stage);
      at.release_own();
      make_scores(at, scores);
      if constexpr (kConfig.stages_mask) shared.qk_ring.release(at.stage);
      softmax.weigh(scores, corrections);
    }
    pin(scores.values);
    wgmma_wait<0>();
    pin(output);
    pin(weights);
    if (at.has_previous()) shared.v_ring.release(at.previous_stage);
    weights.round_from(scores.values);
    accumulates = !at.opens_task();
    if (accumulates) {
      rescale(output, corrections);
    } else if (at.has_previous()) {
      const Task task = at.task(1);
      finish_task<false>(task, output, [&](int line) { return close_line(task, line, closed.rows[line]); });
    }
    if (!at.has_step()) return;
  }
}

inline void differentiate(Cursor& at, PingPong<kConfig.groups> ping_pong) {
  Shared& shared = at.shared;
  [[maybe_unused]] Accumulator<kDepth> diff_qk = {};
  Accumulator<kValueDepth> diff_v = {};
  Weights rounded_weights = {};
  [[maybe_unused]] Weights rounded_diff_scores = {};
  GradientSums sums;
  GradientSums closed;
  RowStatistics of_own[kLinesEach] = {};
  const auto statistics_at = [&](int line, int column) {
    return kOwnsKeys ? shared.statistics[at.stage.index][accumulator_column(column)] : of_own[line];
  };
  bool suspects_special = false;
  for (bool accumulates = false;; at.advance()) {
    StepScores scores(at.parameters, at, at.walk);
    [[maybe_unused]] Scores diff_scores;
    if (at.has_step()) {
      if (!kOwnsKeys && at.opens_task()) {
        const Task task = at.task();
#pragma unroll
        for (int line = 0; line < kLinesEach; ++line)
          of_own[line] = task.statistics()[smaller(own_number(task, line), task.rows() - 1)];
      }
      scores.draw_bits(at.task(), at.walk);
      shared.qk_ring.wait(at.stage);
      shared.v_ring.wait(at.stage);
    }
    clear_hidden_specials(at, suspects_special, rounded_weights, diff_v, accumulates, [&] { diff_qk = {}; });
    if constexpr (kMayHide && kAccumulatesV) pin(diff_v);
    if constexpr (kMayHide && kNeedsDiffScores) pin(diff_qk);
    const u32 previous = at.previous_stage.index;
    ping_pong.wait();
    if constexpr (kAccumulatesV)
      warpgroup_multiply(diff_v, rounded_weights, shared.v[previous].operand<true>(), accumulates);
    if constexpr (kNeedsDiffScores)
      warpgroup_multiply(diff_qk, rounded_diff_scores, shared.qk[previous].operand<true>(), accumulates);
    at.own_qk.multiply(scores.values, shared.qk[at.stage.index]);
    // The last product needs the registers of the rounded operands.
    wgmma_wait<1>();
    if constexpr (kAccumulatesV) pin(diff_v), pin(rounded_weights);
    if constexpr (kNeedsDiffScores) {
      pin(diff_qk), pin(rounded_diff_scores);
      at.own_v.multiply(diff_scores, shared.v[at.stage.index]);
    }
    ping_pong.pass();
    if (at.has_previous()) {
      shared.qk_ring.release(at.previous_stage);
      shared.v_ring.release(at.previous_stage);
    }
    if (at.opens_task()) {
      closed = sums;
      sums = {};
    }
    wgmma_wait<kNeedsDiffScores ? 1 : 0>();
    pin(scores.values);
    [[maybe_unused]] f32 corrections[kLinesEach];
    // The rounding is in both branches, so that each frees the registers of its f32 as it goes.
    const auto round_diff_scores = [&]<bool kIsPartial>() {
      if constexpr (kIsPartial && kAccumulatesV) suspects_special |= has_special(diff_scores);
      sums.differentiate<kIsPartial>(at, at.walk, scores, diff_scores, statistics_at);
      if constexpr (kAccumulatesV) rounded_weights.round_from(scores.values);
      sums.fit(scores, diff_scores, corrections);
      rounded_diff_scores.round_from(diff_scores);
    };
    const auto finish_step = [&](bool is_partial) {
      suspects_special = is_partial && (!kNeedsDiffScores || has_special(scores.values));
      if (at.has_step()) make_scores(at, scores);
      sums.weigh(is_partial, scores, statistics_at);
      if constexpr (kNeedsDiffScores) {
        pin(scores.values);
        wgmma_wait<0>();
        pin(diff_scores);
        is_partial ? round_diff_scores.template operator()<true>()
                   : round_diff_scores.template operator()<false>();
      } else {
        rounded_weights.round_from(scores.values);
      }
    };
    // With one branch for all of it, the exponentials overlap the rest. Longer steps lack the registers.
    if (kWalked > 64) {
      finish_step(at.walk.is_partial());
    } else {
      at.walk.is_partial() ? finish_step(true) : finish_step(false);
    }
    if (at.has_step()) at.release_own();
    accumulates = !at.opens_task();
    if (accumulates) {
      if constexpr (GradientSums::kMayOverflow) rescale(diff_qk, corrections);
    } else if (at.has_previous()) {
      const Task task = at.task(1);
      if constexpr (kAccumulatesV)
        finish_task<kNeedsDiffScores>(task, diff_v, [&](int line) { return closed.close(task, line, true); });
      if constexpr (kNeedsDiffScores)
        finish_task<false>(task, diff_qk, [&](int line) { return closed.close(task, line, false); });
    }
    if (!at.has_step()) return;
  }
}

inline void consume(Cursor at) {
  const PingPong<kConfig.groups> ping_pong{at.group};
  // The last consumer lets the first one start, which at the end takes the pass that is left over.
  if (at.group == kConfig.groups - 1) ping_pong.pass();
  if constexpr (kPass == Pass::forward) {
    attend(at, ping_pong);
  } else {
    differentiate(at, ping_pong);
  }
  if (at.group == 0) ping_pong.wait();
}

FP_KERNEL(parameters, maps) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  const int group = from_first_lane(threadIdx.x / kWarpgroup);
  if (threadIdx.x == kConfig.groups * kWarpgroup) {
    prefetch(maps[kConfig.own_qk]);
    prefetch(maps[kConfig.walked_qk]);
    prefetch(maps[kConfig.walked_v]);
  }
  shared.initialize();
  follow_previous_kernel(parameters.loop);
  // With one consumer, the producer is less than a warpgroup, and has no registers to give.
  if (group == kConfig.groups) {
    if constexpr (kConfig.groups > 1) shrink_registers<kConfig.producer_registers>();
    if (Producer::has_work()) Producer(shared, maps).run(parameters);
  } else {
    if constexpr (kConfig.groups > 1) grow_registers<kConfig.consumer_registers>();
    consume({shared, parameters, group});
  }
}
