#include "common/candidate.hpp"
#include "gpu/indexed/maps.hpp"
#include "gpu/indexed/sums.hpp"

namespace fuseprim::impl::gpu {
namespace {

void add_scatter(Plan& plan, const ScatterProblem& problem) {
  if (problem.mode == ScatterProblem::Mode::assign) return indexed::add_assignment(plan, problem);
  indexed::add_sums(plan, problem);
}

}  // namespace

void add_indexed_candidates(Candidates& candidates) {
  candidates.add<GatherProblem>({{"indexed", always(indexed::add_gather)}});
  const auto add = [](Plan& plan, const ScatterProblem& problem) {
    add_with_totals(plan, problem, add_scatter);
  };
  candidates.add<ScatterProblem>({{.name = "indexed", .add = always(+add), .reduces = true}});
}

}  // namespace fuseprim::impl::gpu
