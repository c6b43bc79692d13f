#include "common/candidate.hpp"
#include "cpu/indexed/moves.hpp"
#include "cpu/indexed/passes.hpp"
#include "cpu/runtime/index_check.hpp"

namespace fuseprim::impl::cpu {
namespace {

auto choose_passes(const ScatterProblem& problem) {
  // Long rows are worth the sort: dst is then written once, by any number of threads.
  const int64_t columns = problem.dims().back();
  if (problem.mode == ScatterProblem::Mode::assign)
    return problem.is_plain() ? indexed::add_in_place
           : columns < 32     ? indexed::add_staged
                              : indexed::add_by_target;
  if (problem.is_plain() && indexed::adder(problem.updates.type, problem.indices.type) != nullptr &&
      columns < 64)
    return indexed::add_in_place;
  // A table of sums must not cost much more than the updates do.
  const bool suits_table = problem.size() <= 32 * problem.list_length() && !is_complex(problem.updates.type);
  return suits_table && columns < 32 ? indexed::add_staged : indexed::add_by_target;
}

void add_gather(Plan& plan, const GatherProblem& problem) {
  add_index_check(plan, problem.indices, problem.map.dims, problem.range);
  indexed::add_gather(plan, problem);
}

void add_scatter(Plan& plan, const ScatterProblem& problem) {
  add_index_check(plan, problem.indices, problem.dims(), problem.range);
  choose_passes(problem)(plan, problem);
}

}  // namespace

void add_indexed_candidates(Candidates& candidates) {
  candidates.add<GatherProblem>({{"indexed", always(add_gather)}});
  candidates.add<ScatterProblem>({{"indexed", always(add_scatter)}});
}

}  // namespace fuseprim::impl::cpu
