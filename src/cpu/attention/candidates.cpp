#include "cpu/attention/candidates.hpp"
#include "common/candidate.hpp"
#include "cpu/attention/kernels.hpp"
#include "cpu/attention/sequences.hpp"

namespace fuseprim::impl::cpu {
namespace {

using attention::kMostDecodeRows;

// Adds the passes that go first, and gives the problem that they leave.
template <class Family>
Family prepared(Plan& plan, Family problem) {
  attention::add_sequence_check(plan, Family::kKinds[0], problem);
  if (const auto zero = fill_empty_depth(problem, plan.scratchpad()))
    add_maps(plan, "a zero for the empty depth", {*zero});
  if (const auto summary = with_mask_summary(problem, plan.scratchpad())) add_totals(plan, {*summary});
  return problem;
}

std::optional<Declined> add_decode(Plan& plan, const AttentionProblem& problem, const Modes& /*modes*/) {
  if (problem.group() * problem.queries > kMostDecodeRows)
    return Declined{text("over ", kMostDecodeRows, " query rows share a key head")};
  attention::add_decode(plan, prepared(plan, problem));
  return std::nullopt;
}

void add_tiled(Plan& plan, const AttentionProblem& given) {
  const AttentionProblem problem = prepared(plan, given);
  // Packed queries may mix prompts with single tokens.
  const bool also_decodes = problem.query_ends && problem.group() <= kMostDecodeRows;
  attention::add_forward(plan, problem, also_decodes ? kMostDecodeRows + 1 : 1);
  if (also_decodes) attention::add_decode(plan, problem);
}

void add_tiled_gradient(Plan& plan, const AttentionBackwardProblem& problem) {
  attention::add_backward(plan, prepared(plan, problem));
}

}  // namespace

void add_attention_candidates(Candidates& candidates) {
  candidates.add<AttentionProblem>({{"decode", add_decode}, {"tiled", always(add_tiled)}});
  candidates.add<AttentionBackwardProblem>({{"tiled", always(add_tiled_gradient)}});
}

}  // namespace fuseprim::impl::cpu
