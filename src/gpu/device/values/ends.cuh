// Spans that lie end to end, by their cumulative ends in the caller's memory. Bad ends are reported, and
// clamped where they are used.
#pragma once

#include "ptx/redux.cuh"
#include "values/indices.cuh"

template <class Type>
struct Ends {
  const Type* first;
  Index stride;
  int count;
  const IndexLimits& limits;

  s64 given(int span) const { return first[span * stride]; }
  Index start_of(int span) const {
    return span == 0 ? 0 : static_cast<Index>(clamp<s64>(given(span - 1), 0, limits.highest.value));
  }

  // One whole warp of the grid calls it.
  void check(void* record) const {
    for (int base = 0; base < count; base += kWarp) {
      const int span = smaller<int>(base + threadIdx.x % kWarp, count - 1);
      const IndexLimits own{start_of(span), limits.highest, limits.origin};
      const s64 end = given(span);
      const u32 bad = warp_ballot(end < own.lowest.value || end > own.highest.value);
      if (bad == 0) continue;
      if (threadIdx.x % kWarp == __ffs(bad) - 1) is_in_range(end, own, record);
      return;
    }
  }
};
