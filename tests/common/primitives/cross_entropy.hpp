#pragma once

#include "common/primitives/primitives.hpp"

namespace fuseprim::test {

struct Loss {
  int axis = -1;
  double smoothing = 0;
  std::optional<dim> ignored = -100;
};

// The tensors have diff_src for a gradient. Labels without values are drawn.
Problem cross_entropy_problem(const Loss& loss, std::map<int, Tensor> tensors);

}  // namespace fuseprim::test
