#include "common/problems/grouped_matmul.hpp"

namespace fuseprim::impl {

Summary summarize(const GroupedMatmulProblem& problem) {
  Summary summary{.multiply_adds =
                      static_cast<double>(problem.epilogue.dims.product()) * static_cast<double>(problem.k)};
  return summary.add_groups(problem.src).add_groups(problem.weights).add(problem.epilogue);
}

Summary summarize(const GroupedGradientProblem& problem) {
  Summary summary{.multiply_adds = static_cast<double>(problem.k() * problem.n()) *
                                   static_cast<double>(problem.groups.rows)};
  return summary.add(problem.epilogue);
}

}  // namespace fuseprim::impl
