#pragma once

#include "common/problem.hpp"

namespace fuseprim::impl {

// The best k of each line of src, in order, along the epilogue's last axis. Its other axes are collapsed.
struct TopKProblem {
  static constexpr std::array kKinds{fuseprim_top_k};

  bool smallest;
  int64_t length;  // of src's lines
  View src;
  std::optional<View> indices;
  Map epilogue;  // its result is an element of src

  int64_t k() const { return epilogue.dims.back(); }
};

inline Summary summarize(const TopKProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  the ", problem.k(), problem.smallest ? " smallest of " : " largest of ",
        problem.length, " values");
  write(summary.walk, "\n", problem.src.strides);
  return summary.add(problem.epilogue);
}

}  // namespace fuseprim::impl
