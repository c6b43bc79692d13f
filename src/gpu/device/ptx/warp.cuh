// What the lanes of a warp tell each other. All of them must make the same calls.
#pragma once

#include "base/types.cuh"

// The number, or pair of numbers, of the lane that differs by `distance`'s bits.
template <class Type>
Type shuffle_across(Type value, int distance) {
  if constexpr (__is_class(Type)) {
    const auto [first, second] = value;
    return {shuffle_across(first, distance), shuffle_across(second, distance)};
  } else {
    return __shfl_xor_sync(~0U, value, distance);
  }
}

// This also tells the compiler that the warp agrees on the value, which can then be in a uniform register.
inline int from_first_lane(int value) { return __shfl_sync(~0U, value, 0); }
inline u32 from_lane(u32 value, int lane) { return __shfl_sync(~0U, value, lane); }
inline bool in_any_lane(bool holds) { return __any_sync(~0U, holds); }

// Both go over each group of kLanes neighbours.
template <int kLanes, class Real>
Real max_across(Real value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2)
    value = fmax(value, shuffle_across(value, distance));
  return value;
}
template <int kLanes, class Real>
Real sum_across(Real value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) value += shuffle_across(value, distance);
  return value;
}
