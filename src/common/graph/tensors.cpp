#include "common/graph/tensors.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Viewing::Kind;

Dims inverse_of(const Dims& order) {
  Dims inverse = order;
  for (int axis = 0; axis < order.size(); ++axis) inverse[static_cast<int>(order[axis])] = axis;
  return inverse;
}

bool is_invertible(const Viewing& viewing) {
  return viewing.kind == Kind::reshape || viewing.kind == Kind::permute;
}

void clear_idle_strides(const Dims& dims, Dims& strides) {
  for (int axis = 0; axis < dims.size(); ++axis) strides[axis] = dims[axis] == 1 ? 0 : strides[axis];
}

// Joins two reshapes or two permutations, and leaves out what changes nothing.
void extend(Route& route, const Dims& start, Viewing viewing) {
  if (!route.empty() && route.back().kind == viewing.kind) {
    if (viewing.kind == Kind::permute) viewing.order = permuted(route.back().order, viewing.order);
    route.pop_back();
  }
  const bool is_idle = viewing.kind == Kind::permute
                           ? viewing.order == axes_up_to(viewing.order.size())
                           : viewing.dims == (route.empty() ? start : route.back().dims);
  if (!is_idle) route.push_back(viewing);
}

}  // namespace

MemoryDesc Placement::desc(const Values& values) const {
  if (!packed) return MemoryDesc::strided(values(dims), type, values(strides));
  MemoryDesc result = MemoryDesc::dense(dims, type);
  result.layout = fuseprim_layout_packed;
  result.packed = packed;
  return result;
}

TensorId Tensors::root(TensorId tensor) const {
  while (all_[tensor].parent != kNoTensor) tensor = all_[tensor].parent;
  return tensor;
}

int64_t Tensors::bytes(TensorId tensor) {
  const Placement placement = place(tensor);
  int64_t elements = 1;
  for (int axis = 0; axis < placement.dims.size(); ++axis)
    elements *= placement.strides[axis] == 0 ? 1 : sizes.examples()(placement.dims[axis]);
  return home(tensor) == Home::coordinates ? 0 : bytes_of(placement.type, elements);
}

TensorId Tensors::add(const Dims& dims, DataType type, Buffer buffer) {
  if (buffer.strides.empty()) buffer.strides = sizes.strides_in_order(dims, axes_up_to(dims.size()));
  clear_idle_strides(dims, buffer.strides);
  all_.push_back({.type = type, .dims = dims, .buffer = std::move(buffer)});
  return count() - 1;
}

TensorId Tensors::add_like(const MemoryDesc& desc, Buffer buffer) {
  if (desc.elements() != 0) buffer.strides = desc.strides;
  buffer.is_fixed = true;
  buffer.packed = desc.packed;
  return add(desc.dims, desc.type, std::move(buffer));
}

TensorId Tensors::view(TensorId tensor, const Viewing& viewing) {
  const DataType made = viewing.kind == Kind::reinterpret ? viewing.type : type(tensor);
  all_.push_back({.type = made, .dims = viewing.dims, .parent = tensor, .viewing = viewing});
  return count() - 1;
}

TensorId Tensors::follow(TensorId tensor, std::span<const Viewing> route) {
  for (const Viewing& viewing : route) tensor = view(tensor, viewing);
  return tensor;
}

TensorId Tensors::reshape(TensorId tensor, const Dims& wanted) {
  return wanted == dims(tensor) ? tensor : view(tensor, {Kind::reshape, wanted});
}

TensorId Tensors::permute(TensorId tensor, const Dims& order) {
  if (order == axes_up_to(order.size())) return tensor;
  return view(tensor, {Kind::permute, permuted(dims(tensor), order), order});
}

TensorId Tensors::slice(TensorId tensor, int axis, Size begin, Size size, int64_t step) {
  Viewing viewing{.kind = Kind::slice, .dims = dims(tensor), .axis = axis, .step = step, .begin = begin};
  if (begin == 0 && step == 1 && size == viewing.dims[axis]) return tensor;
  viewing.dims[axis] = size;
  return view(tensor, viewing);
}

TensorId Tensors::broadcast(TensorId tensor, const Dims& wanted, const std::string& reader) {
  const Dims& given = dims(tensor);
  const auto complaint = [&] {
    return text(reader, sizes.name_of(given), " does not broadcast to ", sizes.name_of(wanted));
  };
  if (given.size() > wanted.size()) fail(fuseprim_invalid_argument, complaint());
  for (int back = 0; back < given.size(); ++back) {
    const Size from = given.from_end(back);
    const Size to = wanted.from_end(back);
    if (from != 1)
      sizes.require_equal(from, sizes.examples()(from) == sizes.examples()(to) ? to : 1, complaint);
  }
  if (joined(Dims::filled(wanted.size() - given.size(), 1), given) == wanted) return reshape(tensor, wanted);
  return view(tensor, {Kind::broadcast, wanted});
}

std::vector<const Viewing*> Tensors::path_of(TensorId tensor) const {
  std::vector<const Viewing*> path;
  for (; all_[tensor].parent != kNoTensor; tensor = all_[tensor].parent) {
    const Viewing& viewing = all_[tensor].viewing;
    if (viewing.kind == Kind::reshape) {
      const bool is_overridden = !path.empty() && path.back()->kind == Kind::reshape;
      if (is_overridden || viewing.dims == dims(all_[tensor].parent)) continue;
    }
    path.push_back(&viewing);
  }
  std::ranges::reverse(path);
  return path;
}

// Each run of axes that step evenly must become whole new axes.
bool Tensors::restride(Placement& placement, const Dims& wanted) {
  Dims extents;  // of the runs, from the innermost on
  Dims steps;
  for (int axis = placement.dims.size() - 1; axis >= 0; --axis) {
    const Size size = placement.dims[axis];
    if (size == 0) {
      placement.strides = sizes.strides_in_order(wanted, axes_up_to(wanted.size()));
      return true;
    }
    if (size == 1) continue;
    if (!extents.empty() && placement.strides[axis] == sizes.mul(steps.back(), extents.back())) {
      extents.back() = sizes.mul(extents.back(), size);
    } else {
      extents.push_back(size);
      steps.push_back(placement.strides[axis]);
    }
  }
  placement.strides = Dims::filled(wanted.size(), 0);
  int run = 0;
  Size covered = 1;
  for (int axis = wanted.size() - 1; axis >= 0 && !extents.empty(); --axis) {
    placement.strides[axis] = sizes.mul(steps[run], covered);
    covered = sizes.mul(covered, wanted[axis]);
    // The last run takes all that is left, since the sizes are required to agree.
    if (covered != extents[run] || run + 1 == extents.size()) continue;
    ++run;
    covered = 1;
  }
  return run + 1 >= extents.size();
}

bool Tensors::move(Placement& placement, const Viewing& viewing) {
  Dims& strides = placement.strides;
  switch (viewing.kind) {
    case Kind::reshape:
      if (!restride(placement, viewing.dims)) return false;
      break;
    case Kind::permute: strides = permuted(strides, viewing.order); break;
    case Kind::slice: {
      Size& stride = strides[viewing.axis];
      const Size bits = sizes.mul(sizes.mul(viewing.begin, stride), bits_of(placement.type));
      placement.offset = sizes.add(placement.offset, bits);
      stride = sizes.mul(stride, viewing.step);
      break;
    }
    case Kind::broadcast:
      strides = joined(Dims::filled(viewing.dims.size() - strides.size(), 0), strides);
      for (int back = 0; back < placement.dims.size(); ++back) {
        if (sizes.examples()(placement.dims.from_end(back)) != sizes.examples()(viewing.dims.from_end(back)))
          strides.from_end(back) = 0;
      }
      break;
    case Kind::reinterpret:
      if (strides != viewing.parent_strides) return false;
      strides = viewing.strides;
      placement.type = viewing.type;
      placement.offset = sizes.add(placement.offset, sizes.mul(viewing.begin, 8));
      break;
  }
  placement.dims = viewing.dims;
  clear_idle_strides(placement.dims, strides);
  return true;
}

std::optional<Placement> Tensors::try_place(TensorId tensor) {
  const TensorId top = root(tensor);
  const Buffer& memory = all_[top].buffer;
  Placement placement{top, type(top), dims(top), memory.strides, 0, memory.packed};
  for (const Viewing* viewing : path_of(tensor)) {
    if (memory.packed || !move(placement, *viewing)) return std::nullopt;
  }
  return placement;
}

Placement Tensors::place(TensorId tensor) {
  std::optional<Placement> placement = try_place(tensor);
  if (!placement)
    fail(fuseprim_runtime_error, "a view of ", sizes.name_of(dims(tensor)), " has lost its layout");
  return std::move(*placement);
}

bool Tensors::is_full(TensorId tensor) {
  const Placement placement = place(tensor);
  return std::ranges::count(placement.strides, 0) == std::ranges::count(placement.dims, 1);
}

bool Tensors::has_aligned_lines(TensorId tensor) {
  constexpr int kVectorBits = 128;
  const Placement placement = place(tensor);
  const Dims strides = sizes.examples()(placement.strides);
  const auto is_aligned = [&](int64_t stride) {
    return stride == 1 || stride * bits_of(placement.type) % kVectorBits == 0;
  };
  return std::ranges::count(strides, 1) != 0 && std::ranges::all_of(strides, is_aligned) &&
         sizes.examples()(placement.offset) % kVectorBits == 0;
}

int Tensors::inner_axis(TensorId tensor) {
  const Placement placement = place(tensor);
  const Dims order = order_of(placement);
  for (int back = 0; back < order.size(); ++back) {
    if (const auto axis = static_cast<int>(order.from_end(back)); placement.strides[axis] != 0) return axis;
  }
  return -1;
}

Dims Tensors::order_of(const Placement& placement) const {
  Dims moving;
  for (int axis = 0; axis < placement.dims.size(); ++axis) {
    if (placement.strides[axis] != 0) moving.push_back(axis);
  }
  Dims sorted = moving;
  // Of two equal strides, the inner is that of a size whose example is 1.
  std::ranges::stable_sort(sorted, std::greater{}, [&](int axis) {
    return std::pair(std::abs(sizes.examples()(placement.strides[axis])),
                     sizes.examples()(placement.dims[axis]) > 1);
  });
  Dims order = axes_up_to(placement.dims.size());
  for (int index = 0; index < moving.size(); ++index) order[static_cast<int>(moving[index])] = sorted[index];
  return order;
}

Dims Tensors::dense_order(TensorId root) {
  const Placement placement = place(root);
  Dims order = order_of(placement);
  Size stride = 1;
  // Examples of 0 or 1 leave it open.
  for (int place = order.size() - 1; place >= 0; --place) {
    if (placement.dims[static_cast<int>(order[place])] == 1) continue;
    auto* const found = std::find_if(order.begin(), order.begin() + place,
                                     [&](int axis) { return placement.strides[axis] == stride; });
    if (placement.strides[static_cast<int>(order[place])] != stride) std::swap(*found, order[place]);
    stride = sizes.mul(stride, placement.dims[static_cast<int>(order[place])]);
  }
  return order;
}

std::optional<Dims> Tensors::order_of_root(TensorId tensor, Dims order) {
  const std::vector<const Viewing*> path = path_of(tensor);
  for (auto index = std::ssize(path) - 1; index >= 0; --index) {
    const Viewing& viewing = *path[index];
    if (viewing.kind == Kind::slice) continue;
    if (!is_invertible(viewing)) return std::nullopt;
    if (viewing.kind == Kind::permute) {
      order = permuted(viewing.order, order);
      continue;
    }
    Placement wanted{.dims = viewing.dims, .strides = sizes.strides_in_order(viewing.dims, order)};
    if (!move(wanted, {Kind::reshape, index == 0 ? dims(root(tensor)) : path[index - 1]->dims}))
      return std::nullopt;
    order = order_of(wanted);
  }
  return order;
}

Route Tensors::route_from_root(TensorId tensor) const {
  Route route;
  for (const Viewing* viewing : path_of(tensor)) route.push_back(*viewing);
  return route;
}

std::optional<Route> Tensors::route_to_root(TensorId tensor) const {
  const Route down = route_from_root(tensor);
  if (!std::ranges::all_of(down, is_invertible)) return std::nullopt;
  return reversed(dims(root(tensor)), down);
}

bool Tensors::covers_root(TensorId tensor) const {
  return std::ranges::all_of(path_of(tensor), [](const Viewing* viewing) {
    return is_invertible(*viewing) || viewing->kind == Kind::broadcast;
  });
}

std::optional<Route> Tensors::route_between(TensorId from, TensorId to) {
  if (are_same(from, to)) return Route{};
  // The two may be parts of their root, as long as they branch off below the last view that is.
  const auto base_of = [&](TensorId tensor, Route& down) {
    for (; all_[tensor].parent != kNoTensor && is_invertible(all_[tensor].viewing);
         tensor = all_[tensor].parent)
      down.insert(down.begin(), all_[tensor].viewing);
    return tensor;
  };
  Route to_from;
  Route to_to;
  const TensorId base = base_of(from, to_from);
  if (!are_same(base, base_of(to, to_to))) return std::nullopt;
  Route route;
  for (const Route& part : {reversed(dims(base), to_from), to_to}) {
    for (const Viewing& viewing : part) extend(route, dims(from), viewing);
  }
  return route;
}

void Tensors::redirect(TensorId root, TensorId target) {
  all_[root].parent = target;
  all_[root].viewing = {Kind::reshape, dims(root)};
}

Route reversed(const Dims& start, std::span<const Viewing> route) {
  Route back;
  for (auto index = std::ssize(route) - 1; index >= 0; --index)
    back.push_back(
        {route[index].kind, index == 0 ? start : route[index - 1].dims, inverse_of(route[index].order)});
  return back;
}

}  // namespace fuseprim::impl::graph
