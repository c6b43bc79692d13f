#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

// The reductions in a chain. A kernel leaves their values in the scratchpad, whole or partly folded, and a
// *total* is the problem that finishes one from there.
namespace fuseprim::impl {

// With one value or none to combine, a reduction is a map.
Map as_map(const ReductionProblem& problem);

// Reduces `values` along the axes where the epilogue's dst has the stride 0. Both are over its dims.
Problem total_of(fuseprim_reduction_alg_t alg, const View& values, Map epilogue);

// Fills a tensor with the value that an output's reduction passes over.
Map neutral_values(const Map& map, size_t output, const Dims& dims, const View& target);

// The epilogue that gives a reduced output its total.
Map epilogue_of_total(const Map& map, size_t output);

// Leaves a reduced output with a plain sum, product, min or max, which can be taken in parts. What else the
// reduction does goes before that in the map, or after it in `epilogue`.
void make_foldable(Map& map, size_t output, Map& epilogue);

// For a kernel that folds an output only down to `parts`, which are over the map's axes: sends those to the
// scratchpad, and gives the total. The output must be foldable.
Problem fold_into_parts(Map& map, size_t output, const Dims& parts, Map epilogue,
                        ScratchpadLayout& scratchpad);
// Whether such parts would be the output's values already.
inline bool are_totals(const Dims& parts, const Map& epilogue) {
  return epilogue.is_bare() && uses_of_each(parts, epilogue.dst().strides) == 1;
}

// A dense tensor in the scratchpad whose axes lie like those of another.
View reserve_like(ScratchpadLayout& scratchpad, const Dims& dims, DataType type, const View& other);

// Turns a reduction into a store, to the scratchpad or to an output that holds its values, and gives the
// total.
Problem stage_reduction(Map& map, size_t output, ScratchpadLayout& scratchpad,
                        const std::optional<View>& holder = {});

// Turns the reductions into stores, but for those that a kernel `folds`, and lists their totals.
void stage_reductions(Map& map, ScratchpadLayout& scratchpad, std::vector<Problem>& totals,
                      const std::function<bool(size_t output)>& folds = {});

std::vector<Problem> stage_reductions(MapProblem& problem, ScratchpadLayout& scratchpad);
inline bool has_reductions(const MapProblem& problem) {
  return std::ranges::any_of(problem.maps, &Map::has_reductions);
}

// The same for the other families.
template <class Family>
std::vector<Problem> stage_reductions(Family& problem, ScratchpadLayout& scratchpad) {
  std::vector<Problem> totals;
  if constexpr (requires { problem.prologue; }) {
    if (problem.prologue) stage_reductions(*problem.prologue, scratchpad, totals);
  }
  stage_reductions(problem.epilogue, scratchpad, totals);
  return totals;
}
template <class Family>
bool has_reductions(const Family& problem) {
  if constexpr (requires { problem.prologue; }) {
    if (problem.prologue && problem.prologue->has_reductions()) return true;
  }
  return problem.epilogue.has_reductions();
}

}  // namespace fuseprim::impl
