#include "common/problems/grouped_table.hpp"

#include <utility>

#include "common/totals.hpp"

namespace fuseprim::impl {
namespace {

// The group that each index names. One that is out of range wraps, and is left for the table's own gather to
// report.
View add_group_numbers(const GatherProblem& gather, int64_t group, const Stager& stager) {
  Dims dims = gather.map.dims;
  for (int axis = 0; axis < dims.size(); ++axis)
    dims[axis] = gather.indices.strides[axis] == 0 ? 1 : dims[axis];
  Map map =
      Map(dims, stager.reserve_like(dims, gather.indices, fuseprim_s64), Domain::s64).reading(gather.indices);
  map.append(fuseprim_binary_remainder, Value::constant(static_cast<double>(gather.size())));
  map.append(fuseprim_binary_floor_div, Value::constant(static_cast<double>(group)));
  stager.problems.emplace_back(MapProblem{.maps = {map}});
  return map.dst();
}

}  // namespace

bool can_split(const GatherProblem& gather, const Operand& table) {
  if (table.groups.empty()) return true;
  for (int axis = 1; axis < table.groups.size(); ++axis) {
    if (table.groups[axis] != 1 && table.groups[0] != 1 && gather.indices.strides[axis] != 0) return false;
  }
  return !gather.map.has_reductions() && Groups(table.groups.size()).add(table);
}

void gather_parameters(const GatherProblem& gather, Operand& table, const Stager& stager) {
  if (table.group(0) == 1) return;
  const View numbers = add_group_numbers(gather, table.group(0), stager);
  for (std::optional<View>* parameter : {&table.scales, &table.zero_point}) {
    if (!*parameter || (*parameter)->strides[0] == 0) continue;
    View& view = **parameter;
    Dims dims = gather.map.dims;
    for (int axis = 0; axis < dims.size(); ++axis)
      dims[axis] =
          view.strides[axis] == 0 && numbers.strides[axis] == 0 ? 1 : ceil_div(dims[axis], table.group(axis));
    const int64_t groups = std::exchange(dims[0], 1);
    View selected = reserve_like(stager.scratchpad, dims, widened(view.type), gather.map.dst());
    dims[0] = groups;
    GatherProblem own{{conversion(dims, view, selected),
                       numbers,
                       {gather.range.primitive, FUSEPRIM_ARG_INDICES, -groups, groups - 1}}};
    arrange_axes(own);
    stager.problems.emplace_back(std::move(own));
    selected.is_parameter = true;
    view = selected;
  }
  table.settle_groups();
}

std::vector<GatherProblem> split_groups(GatherProblem gather, const Operand& table) {
  Groups groups(gather.map.dims.size());
  groups.add(table);
  gather.map.inputs.push_back(gather.indices);
  std::vector<GatherProblem> pieces;
  for (Map& map : groups.split(gather.map)) {
    const View indices = map.inputs.back();
    map.inputs.pop_back();
    arrange_axes(pieces.emplace_back(GatherProblem{{std::move(map), indices, gather.range}}));
  }
  return pieces;
}

}  // namespace fuseprim::impl
