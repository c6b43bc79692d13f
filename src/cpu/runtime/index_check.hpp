#pragma once

#include "common/index_range.hpp"
#include "common/plan.hpp"

namespace fuseprim::impl::cpu {

// Appends a pass that fails the execution if an s32 or s64 tensor holds a value out of range. It goes before
// all that writes an output, and later passes can trust the values.
void add_index_check(Plan& plan, View indices, Dims dims, const IndexRange& range);

}  // namespace fuseprim::impl::cpu
