// How each reduction turns values into a State, and combines two. Combining must not depend on their order.
#pragma once

#include "contracts/reduction.hpp"
#include "expression/eltwise.cuh"
#include "expression/scaled.cuh"

template <class T, bool kHighest>
T extreme() {
  if constexpr (kSame<T, s64>) {
    return kHighest ? 0x7fffffffffffffff : -0x7fffffffffffffff - 1;
  } else {
    return bits_as<f32>(kHighest ? 0x7f800000U : 0xff800000U);
  }
}

template <reduction::Alg kAlg, class T, class Index>
struct ReducerOf;

#define FP_REDUCER(name, start, lifted, combined)               \
  template <class T, class Index>                               \
  struct ReducerOf<reduction::Alg::name, T, Index> {            \
    using State = T;                                            \
    static State identity() { return start; }                   \
    static State lift(T x, Index /*index*/) { return lifted; }  \
    static State combine(State x, State y) { return combined; } \
    static T result(State state) { return state; }              \
  };

FP_REDUCER(sum, T{}, x, binary_add(x, y))
FP_REDUCER(sum_of_magnitudes, 0, eltwise_abs(x, T{}, T{}), binary_add(x, y))
FP_REDUCER(sum_of_squares, 0, (x * x), x + y)
FP_REDUCER(min, (extreme<T, true>()), x, binary_min(x, y))
FP_REDUCER(max, (extreme<T, false>()), x, binary_max(x, y))
FP_REDUCER(max_magnitude, 0, eltwise_abs(x, T{}, T{}), binary_max(x, y))

// Index is the type of an exponent here. Integers wrap.
template <class T, class Index>
struct ReducerOf<reduction::Alg::product, T, Index> {
  using State = Either<kSame<T, s64>, T, Scaled<T, Index>>;
  static State identity() { return T{1}; }
  static State lift(T x, auto /*index*/) { return x; }
  static State combine(State x, State y) { return binary_mul(x, y); }
  static T result(State state) {
    if constexpr (kSame<T, s64>) {
      return state;
    } else {
      return state.rounded();
    }
  }
};

template <class T, class Index, bool kMax>
struct ArgExtreme {
  // 16 bytes whatever it holds, so that the host can lay out partial results.
  struct alignas(16) State {
    T value;
    Index index;
  };
  static State identity() {
    return {extreme<T, !kMax>(), sizeof(Index) == 4 ? 0x7fffffff : Index(extreme<s64, true>())};
  }
  static State lift(T x, Index index) { return {x, index}; }
  static State combine(State x, State y) {
    const bool x_is_nan = x.value != x.value;
    const bool y_is_nan = y.value != y.value;
    const bool tie = x.value == y.value || (x_is_nan && y_is_nan);
    const bool x_wins = tie ? x.index < y.index : x_is_nan || (kMax ? x.value > y.value : x.value < y.value);
    return {x_wins ? x.value : y.value, x_wins ? x.index : y.index};
  }
  static Index result(State state) { return state.index; }
};

template <class T, class Index>
struct ReducerOf<reduction::Alg::argmin, T, Index> : ArgExtreme<T, Index, false> {};
template <class T, class Index>
struct ReducerOf<reduction::Alg::argmax, T, Index> : ArgExtreme<T, Index, true> {};
