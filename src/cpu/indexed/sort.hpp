#pragma once

#include "cpu/indexed/passes.hpp"

namespace fuseprim::impl::cpu::indexed {

struct Entry {
  int64_t index;  // the axis's size for the padding index, so that those come last
  int64_t position;
};

// Appends a stable sort of each list by its indices. The lists follow each other at the offset that it
// returns, in the scratchpad.
int64_t add_sort(Plan& plan, const ScatterProblem& problem);

}  // namespace fuseprim::impl::cpu::indexed
