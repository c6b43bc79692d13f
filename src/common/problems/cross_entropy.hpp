#pragma once

#include "common/candidate.hpp"

namespace fuseprim::impl {

// Every view is over `dims`, which are src's.
struct CrossEntropyProblem {
  static constexpr std::array kKinds{fuseprim_cross_entropy, fuseprim_cross_entropy_backward};

  bool is_backward;
  Dims dims;
  int axis;
  double smoothing;
  std::optional<int64_t> ignored;
  View src;
  View labels;
  std::optional<View> weights;
  std::optional<View> loss;  // beside a gradient
  // Its result is the gradient, or else the loss: then it has the size 1 along the axis.
  Map epilogue;

  int64_t classes() const { return dims[axis]; }
  Dims dims_of_labels() const {
    Dims result = dims;
    result[axis] = 1;
    return result;
  }
};

Summary summarize(const CrossEntropyProblem& problem);

// For either engine: a log-softmax whose chain gives the gradient and reduces to the loss, or whose
// statistics give that.
void add_cross_entropy_candidates(Candidates& candidates);

}  // namespace fuseprim::impl
