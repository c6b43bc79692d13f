#include "common/problems/indexed.hpp"

#include <cstdlib>
#include <utility>

#include "common/candidate.hpp"

namespace fuseprim::impl {
namespace {

// Rewrites a loop as these groups of its axes, each collapsed in the order given, and returns their ranks.
Dims collapse_groups(Dims& dims, const std::vector<Dims*>& strides, const std::vector<Dims>& groups) {
  Dims ranks;
  Dims all_dims;
  std::vector<Dims> all_strides(strides.size());
  for (const Dims& group : groups) {
    Dims sizes = permuted(dims, group);
    Dims order = row_major_strides(sizes);
    std::vector<Dims> parts(strides.size());
    std::vector<Dims*> collapsing{&order};
    for (size_t tensor = 0; tensor < strides.size(); ++tensor)
      collapsing.push_back(&(parts[tensor] = permuted(*strides[tensor], group)));
    collapse(sizes, collapsing);
    ranks.push_back(sizes.size());
    all_dims = joined(all_dims, sizes);
    for (size_t tensor = 0; tensor < strides.size(); ++tensor)
      all_strides[tensor] = joined(all_strides[tensor], parts[tensor]);
  }
  dims = all_dims;
  for (size_t tensor = 0; tensor < strides.size(); ++tensor) *strides[tensor] = all_strides[tensor];
  return ranks;
}

// The axes from `first` up to `end`, by the falling magnitude of their strides.
Dims in_memory_order(const Dims& strides, int first, int end) {
  Dims order;
  for (int axis = first; axis < end; ++axis) order.push_back(axis);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return std::abs(strides[axis]); });
  return order;
}

void collapse_selection(IndexedMap& indexed, const Dims& leader, std::initializer_list<Dims*> more = {}) {
  std::vector<Dims*> strides = indexed.map.all_strides();
  strides.push_back(&indexed.indices.strides);
  strides.insert(strides.end(), more);
  collapse_groups(indexed.map.dims, strides, {{0}, in_memory_order(leader, 1, leader.size())});
}

}  // namespace

bool ScatterProblem::is_plain() const {
  return !updates.scales && !updates.zero_point && updates.type == epilogue.dst().type &&
         epilogue.outputs.size() == 1 && epilogue.nodes.size() == (mode == Mode::add ? 1 : 0);
}

Dims ScatterProblem::table_dims() const {
  Dims table = dims();
  std::fill(table.begin() + list_axis, table.begin() + outer_axis, 1);
  return table;
}

Dims ScatterProblem::memory_order() const {
  Dims strides = epilogue.dst().strides;
  std::fill(strides.begin() + list_axis, strides.begin() + outer_axis, size() == 1 ? INT64_MAX : strides[0]);
  return in_memory_order(strides, 0, strides.size());
}

Map ScatterProblem::without_updates() const {
  Map map = epilogue.starting_from(0);
  map.dims = table_dims();
  return map;
}

Map reading(Map epilogue, const Operand& operand) {
  if (operand.scales) epilogue.prepend(fuseprim_binary_mul, epilogue.load(*operand.scales));
  if (operand.zero_point) epilogue.prepend(fuseprim_binary_sub, epilogue.load(*operand.zero_point));
  return epilogue.reading(operand);
}

void arrange_axes(GatherProblem& problem) { collapse_selection(problem, problem.map.dst().strides); }

void arrange_axes(ScatterProblem& problem) {
  const Dims& in_dst = problem.epilogue.dst().strides;
  Dims batch;
  Dims list;
  Dims outer;
  Dims inner;
  // The sort is stable, so the axes of a list keep their order.
  for (const int axis : in_memory_order(in_dst, 1, in_dst.size())) {
    if (problem.dims()[axis] == 1) continue;
    const bool is_outer = in_dst[0] != 0 && std::abs(in_dst[axis]) > std::abs(in_dst[0]);
    Dims& of_slice = is_outer ? outer : inner;
    (in_dst[axis] == 0 ? list : problem.indices.strides[axis] != 0 ? batch : of_slice).push_back(axis);
  }
  std::vector<Dims> groups{{0}, batch, list, inner};
  if (!outer.empty()) groups.insert(groups.end() - 1, outer);

  std::vector<Dims*> strides = problem.epilogue.all_strides();
  strides.push_back(&problem.indices.strides);
  problem.updates.change_axes([&](Dims& values, int64_t /*filler*/) { strides.push_back(&values); });
  const Dims ranks = collapse_groups(problem.epilogue.dims, strides, groups);
  problem.list_axis = 1 + static_cast<int>(ranks[1]);
  problem.outer_axis = problem.list_axis + static_cast<int>(ranks[2]);
  problem.inner_axis = problem.dims().size() - static_cast<int>(ranks.back());
}

UpdateMap as_update_map(const ScatterProblem& problem) {
  const Map& map = problem.epilogue;
  const Dims& in_dst = map.dst().strides;
  UpdateMap updating{
      {reading(map, problem.updates), problem.indices, problem.range},
      strides_in_order(map.dims, in_memory_order(in_dst, problem.list_axis, problem.outer_axis)),
      strides_in_order(map.dims, in_memory_order(in_dst, 0, problem.list_axis))};
  Dims selection = map.dims;
  selection[0] = 1;
  collapse_selection(updating, strides_in_order(selection, problem.memory_order()),
                     {&updating.positions, &updating.targets});
  return updating;
}

std::vector<Problem> stage_reductions(GatherProblem& problem, ScratchpadLayout& scratchpad) {
  std::vector<Problem> totals;
  const int64_t size = std::exchange(problem.map.dims[0], 1);
  stage_reductions(problem.map, scratchpad, totals);
  problem.map.dims[0] = size;
  return totals;
}

void add_with_totals(Plan& plan, ScatterProblem problem, void (*add)(Plan&, const ScatterProblem&)) {
  Map& map = problem.epilogue;
  const Dims loop = std::exchange(map.dims, problem.table_dims());
  const Map given = map;
  std::vector<Problem> totals;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (!map.reduced_by[output]) continue;
    totals.push_back(stage_reduction(map, output, plan.scratchpad()));
    if (problem.mode != ScatterProblem::Mode::gradient)
      add_totals(plan, {MapProblem{.maps = {neutral_values(given, output, map.dims, map.outputs[output])}}});
  }
  map.dims = loop;
  add(plan, problem);
  add_totals(plan, totals);
}

Summary summarize(const GatherProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  from an axis of ", problem.size());
  write(summary.walk, "\n", problem.indices.strides);
  return summary.add(problem.map);
}

Summary summarize(const ScatterProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  the ", problem.mode == ScatterProblem::Mode::assign ? "last" : "sum", " of ",
        problem.batches(), " x ", problem.list_length(), " updates of ", problem.slice_elements(),
        ", along an axis of ", problem.size());
  if (problem.padding >= 0) write(summary.lines, ", padding index ", problem.padding);
  write(summary.walk, "\n", problem.indices.strides, problem.updates.strides);
  return summary.add(problem.epilogue);
}

}  // namespace fuseprim::impl
