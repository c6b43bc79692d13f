#include "gpu/rows/candidates.hpp"

namespace fuseprim::impl::gpu {
namespace {

RowsProblem prepared(RowsProblem problem) {
  problem.split_groups();
  if (problem.is_backward()) return problem;
  Map& epilogue = problem.epilogue;
  const auto start_with = [&](fuseprim_binary_alg_t alg, std::optional<View>& operand) {
    if (!operand) return;
    epilogue.prepend(alg, epilogue.load(*operand));
    operand.reset();
  };
  start_with(fuseprim_binary_add, problem.bias);
  start_with(fuseprim_binary_mul, problem.weights);
  return problem;
}

std::optional<Declined> add_resident(Plan& plan, const RowsProblem& given, const Modes& modes) {
  RowsProblem problem = prepared(given);
  const std::vector<Problem> totals = stage_reductions(problem, plan.scratchpad(), /*folds_rows=*/true);
  if (std::optional<Declined> declined = add_resident_rows(plan, problem, modes.variant)) return declined;
  add_totals(plan, totals);
  return std::nullopt;
}

std::optional<Declined> add_split(Plan& plan, const RowsProblem& given, const Modes& modes) {
  RowsProblem problem = prepared(given);
  const std::vector<Problem> totals = stage_reductions(problem, plan.scratchpad(), /*folds_rows=*/true);
  add_split_rows(plan, problem, modes.variant);
  add_totals(plan, totals);
  return std::nullopt;
}

template <class Family>
std::vector<Candidate<Family>> list() {
  return {{.name = "resident", .add = add_resident, .variants = kResidentVariants, .reduces = true},
          {.name = "split", .add = add_split, .variants = kSplitVariants, .reduces = true}};
}

}  // namespace

void add_rows_candidates(Candidates& candidates) {
  candidates.add(list<SoftmaxProblem>());
  candidates.add(list<NormalizationProblem>());
}

}  // namespace fuseprim::impl::gpu
