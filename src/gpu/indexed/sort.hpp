#pragma once

#include "gpu/indexed/kernel.hpp"

namespace fuseprim::impl::gpu::indexed {

Lists lists_of(const ScatterProblem& problem);

// Dense, in the scratchpad. Each list is in the order of its keys, and equal keys in that of their positions.
struct Sorted {
  View keys;
  View positions;
};

Sorted add_sort(Plan& plan, const ScatterProblem& problem);
// For each key, the first entry whose key is no less.
View add_starts(Plan& plan, const ScatterProblem& problem, const Sorted& sorted);

inline int64_t keys_of(const ScatterProblem& problem) { return problem.batches() * (problem.size() + 1); }

}  // namespace fuseprim::impl::gpu::indexed
