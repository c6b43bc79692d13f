#pragma once

#include "common/index_range.hpp"

namespace fuseprim::impl {

// The complaint, and for ends their rule, since callers often give counts instead.
inline std::string explained_complaint(const IndexRange& range, int64_t index) {
  const bool of_ends = range.argument == FUSEPRIM_ARG_ENDS || range.argument == FUSEPRIM_ARG_QUERY_ENDS ||
                       range.argument == FUSEPRIM_ARG_KEY_ENDS;
  if (of_ends) return range.complaint(index) + "; ends are cumulative and must not fall";
  // Python has a gather check them, which needs no wait.
  const bool may_be_zero_points = range.lowest == INT32_MIN && range.highest == INT32_MAX;
  return range.complaint(index) + (may_be_zero_points ? "; if these are zero points, they must fit s32" : "");
}

}  // namespace fuseprim::impl
