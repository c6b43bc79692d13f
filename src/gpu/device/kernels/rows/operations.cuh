// The arithmetic of softmax, normalization and their gradients. The lanes of a row agree on a pivot, add up
// terms around it, settle those sums into constants, and compute each result from these.
#pragma once

#include "kernels/rows/operands.cuh"

constexpr Operation kIs = kConfig.operation;
constexpr bool kTakesSums = kIs != Operation::identity;
constexpr bool kTakesExponentials = kIs == Operation::softmax || kIs == Operation::log_softmax;
constexpr bool kTakesMoments = kIs == Operation::normalization;
// The largest value, or nearly the mean.
constexpr bool kHasPivot = kTakesExponentials || (kTakesMoments && kConfig.is_centered);
constexpr int kSums = kTakesMoments || kIs == Operation::normalization_backward ? 2 : 1;

// The pivot of exponentials is finite, so that a part with nothing but -inf adds 0.
constexpr T kNoLead = T(!kTakesExponentials ? 0 : sizeof(T) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);

inline T lead(T x, T y) { return kTakesExponentials ? binary_max(x, y) : x + y; }
inline T plus(T x, T y) { return x + y; }

struct alignas(16) State {
  T pivot;
  T first;
  T second;
  T count;

  void add(const Element& element) {
    if constexpr (kTakesExponentials) {
      first += exponential(element.x - pivot);
    } else if constexpr (kTakesMoments) {
      const T distance = kConfig.is_centered ? element.x - pivot : element.x;
      first += distance;
      second += distance * distance;
    } else if constexpr (kIs == Operation::softmax_backward) {
      first += element.x * element.g;
    } else {
      first += element.weight * element.g;
      second += element.weight * element.g * element.normalized();
    }
  }

  // What its values give towards a common pivot.
  T own_lead() const { return kTakesExponentials ? pivot : count * pivot + first; }

  void move_pivot(T to) {
    const T shift = pivot - to;
    pivot = to;
    if constexpr (kTakesExponentials) {
      first *= exponential(shift);
    } else {
      second += shift * (2 * first + count * shift);
      first += count * shift;
    }
  }

  // Once settled.
  T result(const Element& element, const Known& row) const {
    if constexpr (kIs == Operation::identity) {
      return element.x;
    } else if constexpr (kIs == Operation::softmax) {
      return exponential(element.x - pivot) * first;
    } else if constexpr (kIs == Operation::log_softmax) {
      return element.x - pivot - first;
    } else if constexpr (kTakesMoments) {
      if (kConfig.has_given_statistics) return element.normalized();
      return (kConfig.is_centered ? element.x - pivot - first : element.x) * second;
    } else if constexpr (kIs == Operation::softmax_backward) {
      return element.x * (element.g - first);
    } else if constexpr (kIs == Operation::log_softmax_backward) {
      return element.g - exponential(element.x) * first;
    } else {
      const T weighted = element.weight * row.weight * element.g;
      return (kConfig.has_given_statistics ? weighted : weighted - first - element.normalized() * second) *
             element.inverse_deviation;
    }
  }
};

static_assert(sizeof(State) == kStateValues * sizeof(T));

// Turns each lane's leads into the rows' pivots. `share` is 1 over the number of values of all lanes.
inline void agree_on_pivots(T (&leads)[kOwnRows], T share) {
  combine_lanes<Offers<0, kOwnRows>>(leads, kNoLead, [](T x, T y) { return lead(x, y); });
#pragma unroll
  for (T& pivot : leads) pivot *= kTakesExponentials ? 1 : share;
}

// The same for leads that sum counts[0] values. Adds up the counts of the lanes too, if moments need them.
template <int kCounts>
void agree_on_pivots(T (&leads)[kOwnRows], T (&counts)[kCounts]) {
  if constexpr (kTakesExponentials) {
    agree_on_pivots(leads, 1);
  } else {
    T sums[kOwnRows + kCounts];
#pragma unroll
    for (int index = 0; index < kOwnRows + kCounts; ++index)
      sums[index] = index < kOwnRows ? leads[index] : counts[index - kOwnRows];
    combine_lanes<Offers<0, kOwnRows + kCounts>>(sums, 0, [](T x, T y) { return plus(x, y); });
#pragma unroll
    for (int index = 0; index < kCounts; ++index) counts[index] = sums[kOwnRows + index];
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) leads[row] = counts[0] == 0 ? 0 : sums[row] * inverse(counts[0]);
  }
}

// combine(sums) replaces an array of the lane's sums by totals.
template <class Combine>
void add_up(State (&states)[kOwnRows], const Combine& combine) {
  T sums[kSums * kOwnRows];
#pragma unroll
  for (int index = 0; index < kSums * kOwnRows; ++index)
    sums[index] = index < kOwnRows ? states[index].first : states[index - kOwnRows].second;
  combine(sums);
#pragma unroll
  for (int index = 0; index < kSums * kOwnRows; ++index)
    (index < kOwnRows ? states[index].first : states[index - kOwnRows].second) = sums[index];
}

using OfferedSums = Offers<1, kSums * kOwnRows>;

inline void add_up_lanes(State (&states)[kOwnRows]) {
  add_up(states,
         [](auto& sums) { combine_lanes<OfferedSums>(sums, 0, [](T x, T y) { return plus(x, y); }); });
}

// Turns the sums of whole rows into constants. One thread for each row `writes` the side outputs.
inline void settle(State (&states)[kOwnRows], const KnownRows& known, const Rows& rows, bool writes) {
  const T share = constant<T>(rows.parameters.share);
  writes = writes && rows.start.exists;
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) {
    State& state = states[row];
    if constexpr (kTakesExponentials) {
      state.first = kIs == Operation::softmax ? inverse(state.first) : logarithm(state.first);
      if (!writes) continue;
      MeanOutput::store(rows, rows.start, row, state.pivot);
      VarianceOutput::store(rows, rows.start, row, state.first);
    } else if constexpr (kTakesMoments) {
      state.first = kConfig.is_centered ? state.first * share : 0;
      const T variance = binary_max(state.second * share - state.first * state.first, T{0});
      state.second = inverse_deviation_of(variance, rows.parameters);
      if (!writes) continue;
      MeanOutput::store(rows, rows.start, row, state.pivot + state.first);
      VarianceOutput::store(rows, rows.start, row, variance);
    } else if constexpr (kIs == Operation::normalization_backward) {
      if (writes && !kConfig.sums_over_rows) {
        DiffBias::store(rows, rows.start, row, state.first);
        DiffWeights::store(rows, rows.start, row, state.second);
      }
      state.first = kConfig.is_centered ? state.first * known.of[row].weight * share : 0;
      state.second *= known.of[row].weight * share;
    }
  }
}
