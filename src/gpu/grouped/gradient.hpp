#pragma once

#include "common/candidate.hpp"
#include "common/problems/grouped_matmul.hpp"

namespace fuseprim::impl::gpu {

// The weights' gradient on tensor cores, and the bias's as sums of columns. All of them may decline.
std::vector<Candidate<GroupedGradientProblem>> gradient_candidates();

}  // namespace fuseprim::impl::gpu
