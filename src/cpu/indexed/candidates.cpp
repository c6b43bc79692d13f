#include "common/candidate.hpp"
#include "cpu/indexed/moves.hpp"
#include "cpu/indexed/passes.hpp"
#include "cpu/runtime/index_check.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Rows of a sum from here on are worth the sort: dst is then written once, by any number of threads.
constexpr int64_t kShortestSortedRow = 64;

bool is_best_in_place(const ScatterProblem& problem) {
  if (!problem.is_plain()) return false;
  return problem.mode == ScatterProblem::Mode::assign ||
         (indexed::adder(problem.updates.type, problem.indices.type) != nullptr &&
          problem.dims().back() < kShortestSortedRow);
}

void add_gather(Plan& plan, const GatherProblem& problem) {
  add_index_check(plan, problem.indices, problem.map.dims, problem.range);
  indexed::add_gather(plan, problem);
}

void add_scatter(Plan& plan, const ScatterProblem& problem) {
  add_index_check(plan, problem.indices, problem.dims(), problem.range);
  (is_best_in_place(problem) ? indexed::add_in_place : indexed::add_by_target)(plan, problem);
}

}  // namespace

void add_indexed_candidates(Candidates& candidates) {
  candidates.add<GatherProblem>({{"indexed", always(add_gather)}});
  candidates.add<ScatterProblem>({{"indexed", always(add_scatter)}});
}

}  // namespace fuseprim::impl::cpu
