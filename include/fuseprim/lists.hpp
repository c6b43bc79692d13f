// Takes the lists and descriptors of a params struct to its C counterpart. Include <fuseprim/fuseprim.hpp>,
// not this.
#pragma once

#include <algorithm>
#include <fuseprim/core.hpp>
#include <optional>

namespace fuseprim {
using optional_desc = std::optional<memory_desc>;
}  // namespace fuseprim

namespace fuseprim::detail {

inline const_fuseprim_memory_desc_t or_null(const optional_desc& desc) {
  return desc ? desc->get() : nullptr;
}

// A list with an entry for each spatial dimension of the tensor. A rank that has no place in the array is the
// library's to refuse.
template <class Value>
void copy_spatial(const char* name, const std::vector<Value>& from, Value* to, const memory_desc& tensor) {
  if (from.empty()) return;
  const int count = static_cast<int>(tensor.dims().size()) - 2;
  if (count < 1 || count > FUSEPRIM_MAX_SPATIAL_DIMS) return;
  if (from.size() != static_cast<size_t>(count)) {
    throw error(status::invalid_argument, std::string(name) + " has " + std::to_string(from.size()) +
                                              " entries for " + std::to_string(count) +
                                              " spatial dimensions");
  }
  std::copy(from.begin(), from.end(), to);
}

// Returns the count. One that is too large is the library's to refuse.
template <class Value, size_t capacity>
int32_t copy_counted(const std::vector<Value>& from, Value (&to)[capacity]) {
  std::copy_n(from.begin(), std::min(from.size(), capacity), to);
  return static_cast<int32_t>(from.size());
}

}  // namespace fuseprim::detail
