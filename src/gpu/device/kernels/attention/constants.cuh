// What follows from an attention kernel's configuration.
#pragma once

#include "expression/loop.cuh"

using Mask = TypeOf<kConfig.mask.type>;
inline constexpr Pass kPass = kConfig.pass;
inline constexpr bool kOwnsKeys = owns_keys(kPass);
inline constexpr bool kNeedsDiffScores = needs_diff_scores(kPass);
inline constexpr bool kAccumulatesV = accumulates_v(kPass);
inline constexpr bool kAddsMask = kConfig.mask && !kSame<Mask, boolean>;
inline constexpr bool kHasBand = kConfig.has_left || kConfig.has_right;  // the causal rule, or a window
inline constexpr bool kHasLengths = kConfig.key_lengths || kConfig.query_ends || kConfig.key_ends;
inline constexpr bool kMayHide = kHasBand || kHasLengths || kConfig.mask;
inline constexpr Tensor kOwnEnds = kOwnsKeys ? kConfig.key_ends : kConfig.query_ends;

constexpr T kLog2e = static_cast<T>(1.4426950408889634);
inline constexpr T kScoreUnit = kConfig.is_base_two ? kLog2e : 1;  // a score is its natural value times this

inline T minus_infinity() { return -bits_as<f32>(0x7f800000); }

template <class Real>
Real weight_of(Real score, Real offset) {
  if constexpr (kSame<Real, f64>) {
    return exp(score - offset);
  } else {
    return quick_exp2(kConfig.is_base_two ? score - offset : (score - offset) * kLog2e);
  }
}

// A row that sees no key yet keeps weights of 0.
inline T offset_for(T maximum) { return maximum == minus_infinity() ? 0 : maximum; }

// For a row of the gradient, in the scratchpad. The offset is the log-sum-exp in the scores' unit.
struct alignas(2 * sizeof(T)) PlainStatistics {
  T offset;
  T delta;
  static constexpr T correction = 1;
};
// Beside a large mask, the log-sum-exp has lost the sum to rounding. The pass for diff_query finds the factor
// that makes up for that, and the later ones use it.
struct alignas(16) CorrectedStatistics {
  T offset;
  T delta;
  T correction;
};
using RowStatistics = Either<kAddsMask, CorrectedStatistics, PlainStatistics>;
static_assert(sizeof(RowStatistics) == statistics_length(kAddsMask) * sizeof(T));

inline T corrected(T weight, const RowStatistics& row) {
  return kAddsMask && kPass != Pass::for_query ? weight * row.correction : weight;
}
