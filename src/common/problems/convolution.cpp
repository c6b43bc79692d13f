#include "common/problems/convolution.hpp"

namespace fuseprim::impl {

Map epilogue_with_zero_points(const ConvolutionProblem& problem) {
  Map epilogue = problem.epilogue;
  if (const std::optional<View>& view = problem.data().zero_point) epilogue.inputs.push_back(*view);
  if (const std::optional<View>& view = problem.weights.zero_point)
    epilogue.inputs.push_back(problem.over_result(*view));
  return epilogue;
}

void take_zero_points(MatmulProblem& product, const ConvolutionProblem& problem) {
  const auto take = [&](const Operand& given, Operand& operand) {
    if (!given.zero_point) return;
    operand.zero_point = product.epilogue.inputs.back();
    product.epilogue.inputs.pop_back();
  };
  take(problem.weights, product.weights);
  take(problem.data(), product.src);
}

Summary summarize(const ConvolutionProblem& problem) {
  const auto each = [&](int64_t ConvolutionAxis::* field) {
    return Dims{problem.axes[0].*field, problem.axes[1].*field, problem.axes[2].*field};
  };
  Summary summary{.multiply_adds = problem.multiply_adds()};
  write(summary.lines, "\n  ", problem.transposed ? "transposed, " : "", "groups ", problem.groups,
        ", strides ", each(&ConvolutionAxis::stride), ", dilations ", each(&ConvolutionAxis::dilation),
        ", padding ", each(&ConvolutionAxis::padding));
  return summary.add_groups(problem.data()).add_groups(problem.weights).add(problem.epilogue);
}

}  // namespace fuseprim::impl
