// What a scan accumulates, and how the lanes of a line tell each other. No operation here commutes.
#pragma once

#include "expression/epilogue.cuh"
#include "expression/reducers.cuh"
#include "ptx/warp.cuh"

using Exponent = Either<kConfig.wide_exponents, s64, s32>;

inline bool is_zero(T x) { return x == 0; }

// The step from a total to offset + factor total. Steps compose, so a recurrence is a scan.
template <class Number>
struct Recurrence {
  struct State {
    Number factor;
    Number offset;
  };

  static Number times(Number factor, Number x) {
    return is_zero(factor) || is_zero(x) ? Number(0) : binary_mul(factor, x);
  }
  static State identity() { return {Number(1), Number(0)}; }
  static State lift(Number x, Number factor) {
    return {factor, kConfig.weighs_own_value ? times(factor, x) : x};
  }
  static State combine(State earlier, State later) {
    return {times(later.factor, earlier.factor),
            binary_add(later.offset, times(later.factor, earlier.offset))};
  }
  static Number result(State state) { return state.offset; }
};

using Operation =
    Either<bool{kConfig.factors}, Recurrence<Either<bool{kConfig.weights}, Scaled<T, Exponent>, T>>,
           ReducerOf<kConfig.alg, T, Either<kConfig.alg == reduction::Alg::product, Exponent, T>>>;
using State = Operation::State;

template <class Number>
T weighed(Number total, T x, T weight) {
  if constexpr (bool{kConfig.weights}) {
    if (kConfig.weighs_own_value) total = binary_add(total, Number(x));
    return binary_mul(total, Number(weight)).rounded();
  } else {
    return total;
  }
}

// Of a thread.
constexpr int kLines = kConfig.along_rows ? 1 : kWidth;

struct Totals {
  State of[kLines];

  static Totals all(State state) {
    Totals totals;
#pragma unroll
    for (State& each : totals.of) each = state;
    return totals;
  }
  static Totals none() { return all(Operation::identity()); }

  Totals then(const Totals& later) const {
    Totals both;
#pragma unroll
    for (int line = 0; line < kLines; ++line) both.of[line] = Operation::combine(of[line], later.of[line]);
    return both;
  }
};

// The threads that share a line. Their numbers differ only in the bits from `nearest` up to `beyond`.
struct Lanes {
  int nearest;
  int beyond;
  int turn = 0;

  // Gives each piece the total of the same piece in the warp's earlier lanes, and leaves that of all its
  // lanes.
  template <int kPieces>
  void scan_in_warp(Totals (&totals)[kPieces], Totals (&before)[kPieces]) const {
#pragma unroll
    for (Totals& each : before) each = Totals::none();
#pragma unroll 1
    for (int distance = nearest; distance < beyond && distance < kWarp; distance *= 2) {
      const bool is_later = (threadIdx.x & distance) != 0;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
#pragma unroll
        for (int line = 0; line < kLines; ++line) {
          State& own = totals[piece].of[line];
          const State other = shuffle_across(own, distance);
          if (is_later) before[piece].of[line] = Operation::combine(other, before[piece].of[line]);
          own = is_later ? Operation::combine(other, own) : Operation::combine(own, other);
        }
      }
    }
  }

  // The same from warp to warp.
  Totals scan_warps(Totals& total) {
    Totals before = Totals::none();
    const int apart = larger(nearest, kWarp);
    if (apart >= beyond) return before;
    // With two turns, no thread overwrites what another has yet to read.
    __shared__ State shared[2][kLines][kThreads];
    turn ^= 1;
    const int thread = static_cast<int>(threadIdx.x);
#pragma unroll
    for (int line = 0; line < kLines; ++line) shared[turn][line][thread] = total.of[line];
    __syncthreads();
    total = before;
    const int first = thread & ~(beyond - apart);
#pragma unroll 1
    for (int other = first; other < first + beyond; other += apart) {
      if (other == thread) before = total;
#pragma unroll
      for (int line = 0; line < kLines; ++line)
        total.of[line] = Operation::combine(total.of[line], shared[turn][line][other]);
    }
    return before;
  }

  Totals total_of(const Totals& own) {
    Totals totals[] = {own};
    Totals before[1];
    scan_in_warp(totals, before);
    scan_warps(totals[0]);
    return totals[0];
  }
};
