#pragma once

#include "common/candidate.hpp"
#include "common/problems/rows.hpp"

namespace fuseprim::impl {

// Plans rows that have a quantizer as one pass, or returns false and leaves the plan as it was. It takes any
// rows of two values whose quantizer has no target.
using QuantizingRows = bool (*)(Plan& plan, const RowsProblem& problem);

// An engine's kernels for softmax and normalization hold whole rows, and so serve for blocks too.
void add_quantize_candidates(Candidates& candidates, QuantizingRows add_rows);

}  // namespace fuseprim::impl
