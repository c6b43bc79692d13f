#pragma once

#include "common/candidate.hpp"

// Problems that any engine can run as two simpler ones, through the scratchpad.
namespace fuseprim::impl {

Candidate<GatedMatmulProblem> two_products_candidate();

}  // namespace fuseprim::impl
