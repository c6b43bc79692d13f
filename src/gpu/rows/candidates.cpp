#include "gpu/rows/candidates.hpp"

#include "common/problems/quantize_passes.hpp"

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

// `columns` more may be folded across rows. A problem with a quantizer has no reductions.
std::vector<Problem> stage_all_but_rows(RowsProblem& problem, Plan& plan, int columns = 0) {
  if (problem.quantizer) return stage_quantizer(problem, plan.scratchpad());
  return stage_reductions(problem, plan.scratchpad(), [&](const View& output, bool is_of_prologue) {
    return !is_of_prologue &&
           (problem.is_constant_in_rows(output) || (is_across_rows(problem, output) && columns-- > 0));
  });
}

// The blocks of a layer or RMS norm can keep totals across rows, as they keep the gradients of its weights.
bool add_with_column_totals(Plan& plan, RowsProblem problem, int variant) {
  constexpr int kMostColumnSums = 3;  // for which a thread has registers
  const bool is_norm = problem.operation == RowsOperation::normalization ||
                       problem.operation == RowsOperation::normalization_backward;
  if (!is_norm || problem.has_channels || problem.has_given_statistics) return false;
  Plan branch = plan.branch();
  const std::vector<Problem> totals = stage_all_but_rows(
      problem, branch, kMostColumnSums - (problem.diff_weights ? 1 : 0) - (problem.diff_bias ? 1 : 0));
  if (outputs_across_rows(problem).empty() || !add_persistent_rows(branch, problem, variant)) return false;
  add_totals(branch, totals);
  plan.add(branch);
  return true;
}

// It plans nothing unless it succeeds.
bool add_quantizing_rows(Plan& plan, const RowsProblem& problem) {
  return !add_resident_rows(plan, prepared(problem), 0);
}

std::optional<Declined> add_resident(Plan& plan, const RowsProblem& given, const Modes& modes) {
  RowsProblem problem = prepared(given);
  if (problem.quantizer && !add_resident_rows(plan, problem, modes.variant)) return std::nullopt;
  if (problem.epilogue.has_reductions() && add_with_column_totals(plan, problem, modes.variant))
    return std::nullopt;
  const std::vector<Problem> totals = stage_all_but_rows(problem, plan);
  if (std::optional<Declined> declined = add_resident_rows(plan, problem, modes.variant)) return declined;
  add_totals(plan, totals);
  return std::nullopt;
}

std::optional<Declined> add_split(Plan& plan, const RowsProblem& given, const Modes& modes) {
  RowsProblem problem = prepared(given);
  const std::vector<Problem> totals = stage_all_but_rows(problem, plan);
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
  add_quantize_candidates(candidates, add_quantizing_rows);
  candidates.add(list<SoftmaxProblem>());
  candidates.add(list<NormalizationProblem>());
}

}  // namespace fuseprim::impl::gpu
