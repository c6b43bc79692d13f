// Stands in for src/gpu/device/ptx/redux.cuh.
#pragma once

#include "ptx/warp.cuh"

inline u32 warp_sum(u32 value) { return sum_across<kWarp>(value); }
inline u32 warp_max(u32 value) { return max_across<kWarp>(value); }
inline u32 warp_or(u32 value) {
  for (int distance = 1; distance < kWarp; distance *= 2) value |= shuffle_across(value, distance);
  return value;
}
inline u32 warp_ballot(bool holds) { return __ballot_sync(~0U, holds); }
