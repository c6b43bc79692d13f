#include "common/candidate.hpp"
#include "cpu/expression/map.hpp"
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

// Random numbers come in stretches of neighbouring elements, which targets are not. So they are drawn for all
// of dst.
void draw_ahead(Plan& plan, ScatterProblem& problem) {
  Map& map = problem.epilogue;
  for (Node& node : map.nodes) {
    if (node.op != Op::random) continue;
    const View drawn = reserve_like(plan.scratchpad(), problem.table_dims(), type_of(map.domain), map.dst());
    Map drawing(problem.table_dims(), drawn, map.domain);
    drawing.inputs = map.inputs;
    drawing.t() = drawing.add(node);
    add_maps(plan, "drawing random numbers", {drawing});
    node = {.op = Op::round, .arguments = {map.load(drawn)}, .type = drawn.type};
  }
  // Nothing reads the positions any more, but every input is fetched.
  std::ranges::replace_if(map.inputs, &View::is_index, View{map.dst()});
}

void add_scatter(Plan& plan, const ScatterProblem& given) {
  add_index_check(plan, given.indices, given.dims(), given.range);
  ScatterProblem problem = given;
  draw_ahead(plan, problem);
  choose_passes(problem)(plan, problem);
}

}  // namespace

void add_indexed_candidates(Candidates& candidates) {
  candidates.add<GatherProblem>({{"indexed", always(add_gather)}});
  const auto add = [](Plan& plan, const ScatterProblem& problem) {
    add_with_totals(plan, problem, add_scatter);
  };
  candidates.add<ScatterProblem>({{.name = "indexed", .add = always(+add), .reduces = true}});
}

}  // namespace fuseprim::impl::cpu
