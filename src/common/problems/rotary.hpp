#pragma once

#include "common/problem.hpp"

namespace fuseprim::impl {

struct RotaryProblem {
  static constexpr std::array kKinds{fuseprim_rotary, fuseprim_rotary_backward};

  bool is_interleaved;
  bool is_backward;
  View src;  // over epilogue.dims; it may be the very same view as an output
  View cos;  // these two count pairs along the last axis
  View sin;
  Map epilogue;

  int64_t pairs() const { return epilogue.dims.back() / 2; }
};

inline Summary summarize(const RotaryProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  ", problem.is_interleaved ? "interleaved pairs" : "pairs across halves",
        problem.is_backward ? ", rotated back" : "");
  return summary.add(problem.epilogue);
}

}  // namespace fuseprim::impl
