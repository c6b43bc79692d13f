#pragma once

#include "common/plan.hpp"
#include "common/problems/grouped_matmul.hpp"

namespace fuseprim::impl::cpu {

// The ends and the indices of an execution, once they are known to be in range.
class CheckedGroups {
 public:
  // Adds the launch that checks them, and copies them to the scratchpad.
  CheckedGroups(Plan& plan, const RowGroups& groups);

  // Group e has the rows from starts[e] to before starts[e + 1]. The rows past the last end are one more.
  const int64_t* starts(Slots slots) const {
    return reinterpret_cast<int64_t*>(scratchpad_at(slots, starts_));
  }
  // src's for each row before the last end, or null if they are the same.
  const int64_t* src_rows(Slots slots) const {
    return src_rows_ ? reinterpret_cast<int64_t*>(scratchpad_at(slots, *src_rows_)) : nullptr;
  }

 private:
  int64_t starts_;
  std::optional<int64_t> src_rows_;
};

}  // namespace fuseprim::impl::cpu
