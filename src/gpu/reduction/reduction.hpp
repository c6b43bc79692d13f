#pragma once

#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// One kernel, or two when there are too few outputs to fill the device.
void add_reduction(Plan& plan, const ReductionProblem& problem);

// The same, but partial results that another kernel has left take one narrow kernel, unless they are very
// many. Both kinds are then in the problem's family.
void add_total(Plan& plan, const ReductionProblem& problem);

// For the partial results of a launch that was split among blocks: always one kernel. src has the type of t.
void add_final_reduction(Plan& plan, const ReductionProblem& problem);

}  // namespace fuseprim::impl::gpu
