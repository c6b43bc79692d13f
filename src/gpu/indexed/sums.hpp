#pragma once

#include "common/plan.hpp"
#include "common/problems/indexed.hpp"

namespace fuseprim::impl::gpu::indexed {

// For a scatter that adds, and for gather's gradient.
void add_sums(Plan& plan, const ScatterProblem& problem);

}  // namespace fuseprim::impl::gpu::indexed
