#pragma once

#include "common/names.hpp"

namespace fuseprim::impl {

// What the values of an argument must keep to, where they choose the memory that is touched: indices, labels,
// pages. Only an execution can check that: see cpu/runtime/index_check.hpp and gpu/runtime/bad_indices.hpp.
struct IndexRange {
  fuseprim_primitive_kind_t primitive;
  int argument;
  int64_t lowest;
  int64_t highest;

  std::string complaint(int64_t index) const {
    return text(index, " in ", ArgName{argument}, " is out of the range ", lowest, " to ", highest);
  }
};

}  // namespace fuseprim::impl
