// Reductions over a warp in one instruction. All lanes must make the same calls.
#pragma once

#include "base/types.cuh"

inline u32 warp_sum(u32 value) { return __reduce_add_sync(~0U, value); }
inline u32 warp_max(u32 value) { return __reduce_max_sync(~0U, value); }
