#pragma once

#include "common/candidate.hpp"

// Problems that any engine can run as two simpler ones, through the scratchpad.
namespace fuseprim::impl {

void add_after_prologue(Plan& plan, const ReductionProblem& problem, const Modes& modes);

Candidate<GatedMatmulProblem> two_products_candidate();

}  // namespace fuseprim::impl
