#include "common/two_steps.hpp"

#include <utility>

namespace fuseprim::impl {
namespace {

// The second weights' product comes first.
std::array<MatmulProblem, 2> two_products(MatmulProblem gate, ScratchpadLayout& scratchpad) {
  const Map& whole = gate.epilogue;
  const View up = reserve_like(scratchpad, whole.dims, type_of(whole.domain), whole.dst());
  const MatmulProblem first{.k = gate.k,
                            .src = gate.src,
                            .weights = std::exchange(gate.up, std::nullopt).value_or(Operand{}),
                            .packed_weights = std::exchange(gate.packed_up, nullptr),
                            .epilogue = {whole.dims, up, whole.domain}};
  gate.epilogue.replace_result(gate.epilogue.load(up), Value::second_result());
  return {first, gate};
}

}  // namespace

Candidate<GatedMatmulProblem> two_products_candidate() {
  const auto add = [](Plan& plan, const GatedMatmulProblem& problem, const Modes& modes) {
    for (const MatmulProblem& product : two_products(problem, plan.scratchpad()))
      add_best(plan, product, modes);
    return std::optional<Declined>();
  };
  const auto estimate = [](const Plan& plan, const GatedMatmulProblem& problem, const Modes& modes) {
    // Reading an unrounded product back is measured to cost more than an operand does.
    constexpr double kPenalty = 1.2;
    ScratchpadLayout unused;
    double time = 0;
    for (const MatmulProblem& product : two_products(problem, unused))
      time += rank(plan.device(), product, modes).front().estimate;
    return kPenalty * time;
  };
  return {.name = "two_products", .add = add, .estimate = estimate, .reduces = true};
}

}  // namespace fuseprim::impl
