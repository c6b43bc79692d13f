// What is hidden or added, for a consumer of Hopper's attention.
#pragma once

#include "kernels/attention/hopper_consumer.cuh"
#include "kernels/attention/scores.cuh"
#include "kernels/attention/specials.cuh"

using Weights = RegisterOperand<Half, kWalked>;

// ldmatrix lays the values out as the accumulators are, transposing them if the own lines are keys.
template <bool kMayBeHidden>
void add_staged_mask(const MaskTile& tile, f32 unit, Scores& scores) {
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int square = 0; square < kWalked / 16; ++square) {
    Packed<Either<sizeof(Mask) == 2, Mask, Half>, 8> values;
    const auto* row = kOwnsKeys
                          ? tile.chunk(16 * square + lane / 16 * 8 + lane % 8, warp_line() / 8 + lane / 8 % 2)
                          : tile.chunk(warp_line() + lane % 16, 2 * square + lane / 16);
    ldmatrix<kOwnsKeys>(values.words, shared_address(row));
#pragma unroll
    for (int index = 0; index < 8; ++index) {
      f32& score = scores.fragments[0][2 * square + index / 4][index % 4];
      const f32 mask = to<f32>(values[index]);
      score = kMayBeHidden ? masked(score, unit, mask) : fmaf(score, unit, mask);
    }
  }
}

inline void make_scores(const Cursor& at, StepScores& scores) {
  scores.make(at.parameters, at, at.walk, [&](f32 unit) {
    if constexpr (!kConfig.stages_mask) {
      add_mask_from_memory(at.task(), at.walk, unit, scores.values);
    } else if (at.walk.mask_hides()) {
      add_staged_mask<true>(at.shared.mask[at.stage.index], unit, scores.values);
    } else {
      add_staged_mask<false>(at.shared.mask[at.stage.index], unit, scores.values);
    }
  });
}

// A special in a walked line spoils its products with every own line, which spares a search for it.
inline bool has_special(const Scores& products) {
  f32 sums[2] = {};
#pragma unroll
  for (int column = 0; column < kWalked / 4; ++column) sums[column % 2] += products(0, column);
  return !(fabsf(sums[0] + sums[1]) < -minus_infinity());
}

// For just before the previous step's weighted sums. All consumers find the same, and each can get here while
// the others wait, since its part in the previous turn of the ping-pong is over.
template <class ClearQkSums>
void clear_hidden_specials(const Cursor& at, bool suspects, const Weights& weights,
                           Accumulator<kValueDepth>& v_sums, bool& accumulates,
                           const ClearQkSums& clear_qk_sums) {
  constexpr int kConsumers = kConfig.groups * kWarpgroup;
  constexpr int kOfAll = 1 + kConfig.groups;
  if (!kMayHide || !at.was_partial) return;
  if (kNeedsDiffScores && !vote_at_named_barrier<kWarpgroup>(kOfAll + 1 + at.group, suspects)) return;
  auto& qk = at.shared.qk[at.previous_stage.index];
  auto& v = at.shared.v[at.previous_stage.index];
  bool sees = false;
  if constexpr (kNeedsDiffScores) sees |= sees_special<kWarpgroup>(qk);
  if constexpr (kAccumulatesV) sees |= sees_special<kWarpgroup>(v);
  if (!vote_at_named_barrier<kWarpgroup>(kOfAll + 1 + at.group, sees)) return;

  if constexpr (kAccumulatesV) {
    if (!accumulates) {
      v_sums = {};
      clear_qk_sums();
      accumulates = true;
    }
    const int lane = threadIdx.x % kWarp;
    add_specials<Half>(
        v_sums,
        [&](u32(&words)[4], int /*band*/, int step) {
#pragma unroll
          for (int index = 0; index < 4; ++index) words[index] = weights.words[step][index];
        },
        [&](u32(&words)[4], int step, int square) {
          ldmatrix<true>(words, shared_address(v.chunk(16 * step + lane % 16, 2 * square + lane / 16)));
        });
  }
  wait_at_named_barrier<kConsumers>(kOfAll);
  if constexpr (kNeedsDiffScores) clear_specials<kConsumers>(qk);
  if constexpr (kAccumulatesV) clear_specials<kConsumers>(v);
  fence_async_proxy();
  wait_at_named_barrier<kConsumers>(kOfAll);
}
