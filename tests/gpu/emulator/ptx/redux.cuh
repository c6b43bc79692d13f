// Stands in for src/gpu/device/ptx/redux.cuh.
#pragma once

#include "ptx/warp.cuh"

inline u32 warp_sum(u32 value) { return sum_across<kWarp>(value); }
inline u32 warp_max(u32 value) { return max_across<kWarp>(value); }
inline u32 warp_ballot(bool holds) { return warp_sum(u32{holds} << threadIdx.x % kWarp); }
