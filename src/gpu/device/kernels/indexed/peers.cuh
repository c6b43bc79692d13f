// The lanes of a warp that hold the same value.
#pragma once

#include "ptx/warp.cuh"

inline int lane() { return static_cast<int>(threadIdx.x % kWarp); }
inline int warp() { return static_cast<int>(threadIdx.x / kWarp); }

// It compares the lowest bits, with a vote for each. The time of match.any grows with the distinct values.
template <int kBits>
u32 lanes_with(int value) {
  u32 lanes = ~0U;
#pragma unroll
  for (int bit = 0; bit < kBits; ++bit) {
    const bool is_set = (value & 1 << bit) != 0;
    const u32 votes = __ballot_sync(~0U, is_set);
    lanes &= is_set ? votes : ~votes;
  }
  return lanes;
}

inline u32 earlier_of(u32 lanes) { return lanes & ((1U << lane()) - 1); }
inline int lowest_bit(u32 bits) { return __ffs(static_cast<int>(bits)) - 1; }
