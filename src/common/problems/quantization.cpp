#include "common/problems/quantization.hpp"

#include <utility>

#include "common/candidate.hpp"

namespace fuseprim::impl {
namespace {

// Each doubles the number of maps, and kernels need room for two axes of their own.
constexpr int kMostGroupedAxes = 6;
constexpr int kMostAxes = Dims::kCapacity - 2;

View& tensor_at(Map& map, size_t number) {
  return number < map.outputs.size() ? map.outputs[number] : map.inputs[number - map.outputs.size()];
}

// `grouped` numbers the tensors that step from group to group.
void split_axis(const Map& map, int axis, int64_t size, std::span<const size_t> grouped,
                std::vector<Map>& parts) {
  const int64_t count = map.dims[axis] / size;
  const int64_t rest = map.dims[axis] % size;
  Map others = map;
  for (const size_t number : grouped) tensor_at(others, number).strides[axis] = 0;
  Map given = map;

  Map& whole = parts.emplace_back(others.slice(axis, 0, count * size).split(axis, size));
  for (const size_t number : grouped)
    tensor_at(whole, number).strides[axis] = tensor_at(given, number).strides[axis];
  if (rest == 0) return;
  Map& last = parts.emplace_back(others.slice(axis, count * size, rest));
  for (const size_t number : grouped)
    (tensor_at(last, number) = tensor_at(given, number)).slice(axis, count, 1);
}

// How many of a view's elements there are along each axis.
Dims own_dims(Dims dims, const View& view, const Dims& groups = {}) {
  for (int axis = 0; axis < dims.size(); ++axis)
    dims[axis] = view.strides[axis] == 0 ? 1 : ceil_div(dims[axis], groups.empty() ? 1 : groups[axis]);
  return dims;
}

}  // namespace

bool Groups::add(const View& view, const Dims& groups) {
  Dims own = Dims::filled(sizes_.size(), 1);
  Dims sizes = sizes_;
  for (int back = 0; back < groups.size(); ++back) {
    if (view.strides.from_end(back) == 0 || groups.from_end(back) == 1) continue;
    if (sizes.from_end(back) != 1 && sizes.from_end(back) != groups.from_end(back)) return false;
    sizes.from_end(back) = own.from_end(back) = groups.from_end(back);
  }
  const auto axes = sizes.size() - std::ranges::count(sizes, 1);
  if (axes > std::clamp(kMostAxes - sizes.size(), 0, kMostGroupedAxes)) return false;
  sizes_ = sizes;
  views_.push_back({view.slot, view.offset, own});
  return true;
}

bool Groups::add(const Operand& operand) {
  Groups more = *this;
  for (const std::optional<View>& view : {operand.scales, operand.zero_point}) {
    if (view && !more.add(*view, operand.groups)) return false;
  }
  *this = std::move(more);
  return true;
}

std::vector<Map> Groups::split(const Map& map) const {
  std::vector<Map> parts{map};
  Map whole = map;
  for (int axis = sizes_.size() - 1; axis >= 0; --axis) {
    if (sizes_[axis] == 1) continue;
    std::vector<size_t> grouped;
    for (size_t number = 0; number < map.outputs.size() + map.inputs.size(); ++number) {
      const View& view = tensor_at(whole, number);
      const auto has_groups = [&](const Grouped& each) {
        return each.slot == view.slot && each.offset == view.offset && each.groups[axis] != 1;
      };
      if (std::ranges::any_of(views_, has_groups)) grouped.push_back(number);
    }
    for (const Map& part : std::exchange(parts, {})) split_axis(part, axis, sizes_[axis], grouped, parts);
  }
  return parts;
}

View Stager::reserve_like(const Dims& dims, const View& view, DataType type) const {
  View staged = impl::reserve_like(scratchpad, own_dims(dims, view), type, view);
  staged.is_parameter = view.is_parameter;
  return staged;
}

View Stager::converted(const Dims& dims, const View& view, DataType type) const {
  if (type == view.type) return view;
  const View staged = reserve_like(dims, view, type);
  if (dims.product() != 0)
    problems.emplace_back(MapProblem{.maps = {conversion(own_dims(dims, view), view, staged)}});
  return staged;
}

Operand Stager::without_groups(const Dims& dims, Operand operand) const {
  for (std::optional<View>* parameter : {&operand.scales, &operand.zero_point}) {
    if (!*parameter) continue;
    View& view = **parameter;
    Dims reached = own_dims(dims, view, operand.groups);
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (operand.group(axis) == 1 || view.strides[axis] == 0) continue;
      Dims along = Dims::filled(dims.size(), 1);
      along[axis] = operand.group(axis);
      Groups groups(dims.size());
      groups.add(view, along);
      reached[axis] = dims[axis];
      const View repeated = reserve_like(reached, view, widened(view.type));
      problems.emplace_back(MapProblem{.maps = groups.split(conversion(reached, view, repeated))});
      view = repeated;
    }
    view = converted(reached, view, widened(view.type));
  }
  operand.groups = {};
  return operand;
}

void Stager::reorder(const Dims& dims, const Operand& src, const View& dst) const {
  if (dims.product() == 0) return;
  Groups groups(dims.size());
  Map map(dims, dst);
  map.t() = map.dequantize(groups.add(src) ? src : without_groups(dims, src));
  settle_domain(map, {});
  problems.emplace_back(MapProblem{.maps = groups.split(map)});
}

void add_reorder(Plan& plan, const Dims& dims, const Operand& src, const View& dst) {
  std::vector<Problem> problems;
  Stager{plan.scratchpad(), problems}.reorder(dims, src, dst);
  add_totals(plan, problems);
}

}  // namespace fuseprim::impl
