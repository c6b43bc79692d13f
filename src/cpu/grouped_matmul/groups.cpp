#include "cpu/grouped_matmul/groups.hpp"

#include "common/ends.hpp"

namespace fuseprim::impl::cpu {
namespace {

int64_t checked_value(const View& view, Slots slots, int64_t index, const IndexRange& range) {
  const char* const first = view.address(slots);
  const int64_t at = index * view.strides[0];
  const int64_t value = view.type == fuseprim_s32 ? reinterpret_cast<const int32_t*>(first)[at]
                                                  : reinterpret_cast<const int64_t*>(first)[at];
  if (value < range.lowest || value > range.highest)
    fail(fuseprim_invalid_argument, explained_complaint(range, value));
  return value;
}

}  // namespace

CheckedGroups::CheckedGroups(Plan& plan, const RowGroups& groups)
    : starts_(plan.scratchpad().reserve({groups.count + 2}, fuseprim_s64).offset) {
  if (groups.indices) src_rows_ = plan.scratchpad().reserve({groups.rows}, fuseprim_s64).offset;
  const auto check = [groups, self = *this](Slots slots) {
    auto* const starts = const_cast<int64_t*>(self.starts(slots));
    starts[0] = 0;
    for (int64_t group = 0; group < groups.count; ++group)
      starts[group + 1] = checked_value(groups.ends, slots, group, groups.range_of_ends(starts[group]));
    starts[groups.count + 1] = groups.rows;
    auto* const src_rows = const_cast<int64_t*>(self.src_rows(slots));
    for (int64_t row = 0; groups.indices && row < starts[groups.count]; ++row) {
      const int64_t index = checked_value(*groups.indices, slots, row, groups.range_of_indices());
      src_rows[row] = index < 0 ? index + groups.src_rows : index;
    }
  };
  plan.add(text("checking the ends", groups.indices ? " and the indices" : ""), [check] { return check; });
}

}  // namespace fuseprim::impl::cpu
