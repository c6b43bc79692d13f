#pragma once

#include "common/plan.hpp"
#include "common/problems/indexed.hpp"

namespace fuseprim::impl::gpu::indexed {

void add_gather(Plan& plan, const GatherProblem& problem);
void add_assignment(Plan& plan, const ScatterProblem& problem);

}  // namespace fuseprim::impl::gpu::indexed
