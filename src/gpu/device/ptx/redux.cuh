// Reductions and votes over a warp, in one instruction. All lanes must make the same calls.
#pragma once

#include "base/types.cuh"

inline u32 warp_sum(u32 value) { return __reduce_add_sync(~0U, value); }
inline u32 warp_max(u32 value) { return __reduce_max_sync(~0U, value); }
inline u32 warp_or(u32 value) { return __reduce_or_sync(~0U, value); }
// A bit for each lane in which it holds.
inline u32 warp_ballot(bool holds) { return __ballot_sync(~0U, holds); }
