#pragma once

#include "common/index_range.hpp"

namespace fuseprim::impl {

// The complaint, and for ends their rule, since callers often give counts instead.
inline std::string explained_complaint(const IndexRange& range, int64_t index) {
  const bool of_ends = range.argument == FUSEPRIM_ARG_ENDS || range.argument == FUSEPRIM_ARG_QUERY_ENDS ||
                       range.argument == FUSEPRIM_ARG_KEY_ENDS;
  return range.complaint(index) + (of_ends ? "; ends are cumulative and must not fall" : "");
}

}  // namespace fuseprim::impl
