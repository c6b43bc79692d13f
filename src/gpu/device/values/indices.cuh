// Indices that a kernel reads from the caller's memory.
#pragma once

#include "base/types.cuh"
#include "contracts/bad_index.hpp"

// If not, the host hears of it, and the kernel must not use the index. Any of several reports will do, so
// they need no atomics.
inline bool is_in_range(s64 index, const IndexLimits& limits, void* record) {
  if (index >= limits.lowest.value && index <= limits.highest.value) return true;
  volatile auto& report = *static_cast<BadIndexRecord*>(record);
  report.index = index;
  report.lowest = limits.lowest.value;
  report.highest = limits.highest.value;
  __threadfence_system();
  report.origin = limits.origin.value;
  return false;
}

// For an index that counts from the end if it is negative. One that is out of range gives -1.
inline Index checked_place(s64 index, const IndexLimits& limits, void* record) {
  if (!is_in_range(index, limits, record)) return -1;
  return static_cast<Index>(index < 0 ? index - limits.lowest.value : index);
}
