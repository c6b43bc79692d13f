// Short slices with attributes or other types. Sorting them would cost many times the work itself, so whole
// tensors in the scratchpad bring the problem to plain ones.
#include "cpu/expression/map.hpp"
#include "cpu/indexed/passes.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

using Mode = ScatterProblem::Mode;

Dims selection_of(const ScatterProblem& problem) {
  Dims dims = problem.dims();
  dims[0] = 1;
  return dims;
}

void add_plain(Plan& plan, ScatterProblem problem, Mode mode, const View& updates, const View& dst) {
  problem.mode = mode;
  problem.updates = {updates};
  problem.epilogue = Map(problem.dims(), dst, problem.epilogue.domain);
  add_in_place(plan, problem);
}

// Each target's sum, in the type of t.
View add_sums(Plan& plan, const ScatterProblem& problem) {
  const DataType type = type_of(problem.epilogue.domain);
  const Operand& updates = problem.updates;
  View terms = updates;
  if (updates.type != type || updates.scales || updates.zero_point) {
    terms = plan.scratchpad().reserve(selection_of(problem), type, problem.memory_order());
    add_maps(plan, "converting the updates",
             {reading(Map(selection_of(problem), terms, problem.epilogue.domain), updates)});
  }
  const View sums = plan.scratchpad().reserve(problem.table_dims(), type, problem.memory_order());
  add_plain(plan, problem, Mode::gradient, terms, sums);
  return sums;
}

}  // namespace

void add_staged(Plan& plan, const ScatterProblem& problem) {
  Map map = problem.mode == Mode::assign ? reading(problem.epilogue, problem.updates)
                                         : problem.epilogue.reading(add_sums(plan, problem));
  if (problem.mode == Mode::gradient) {
    map.dims = problem.table_dims();
    return add_maps(plan, "the epilogue", {map});
  }
  // Every entry computes its target before any is written. Then the last one wins.
  for (View& output : map.outputs)
    output = plan.scratchpad().reserve(selection_of(problem), output.type, problem.memory_order());
  GatherProblem computing{{map, problem.indices, problem.range}};
  arrange_axes(computing);
  add_gather(plan, computing);
  for (size_t output = 0; output < map.outputs.size(); ++output)
    add_plain(plan, problem, Mode::assign, map.outputs[output], problem.epilogue.outputs[output]);
}

}  // namespace fuseprim::impl::cpu::indexed
