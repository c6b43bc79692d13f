#include "common/loop.hpp"

#include <cstdlib>

namespace fuseprim::impl {

std::vector<Dims*> Loop::all_strides() {
  std::vector<Dims*> strides;
  strides.reserve(outputs.size() + inputs.size());
  for (View& output : outputs) strides.push_back(&output.strides);
  for (View& input : inputs) strides.push_back(&input.strides);
  return strides;
}

void Loop::permute(const Dims& order) {
  dims = permuted(dims, order);
  for (Dims* strides : all_strides()) *strides = permuted(*strides, order);
}

void Loop::add_leading_axes(int rank) {
  while (dims.size() < rank) {
    dims.insert(0, 1);
    for (Dims* strides : all_strides()) strides->insert(0, 0);
  }
}

void Loop::swap_axes(int first, int second) {
  std::swap(dims[first], dims[second]);
  for (Dims* strides : all_strides()) std::swap((*strides)[first], (*strides)[second]);
}

void collapse(Dims& dims, std::span<Dims* const> strides) {
  Dims order;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) order.push_back(axis);
  }
  const Dims& leader = *strides.front();
  std::ranges::stable_sort(order, std::greater{},
                           [&](int64_t axis) { return std::abs(leader[static_cast<int>(axis)]); });

  Dims merged;
  Dims innermost;  // the axis whose stride each merged dimension keeps
  for (const int64_t entry : order) {
    const int axis = static_cast<int>(entry);
    const auto continues = [&](const Dims* tensor) {
      return (*tensor)[static_cast<int>(innermost.back())] == (*tensor)[axis] * dims[axis];
    };
    if (!merged.empty() && std::ranges::all_of(strides, continues)) {
      merged.back() *= dims[axis];
      innermost.back() = axis;
    } else {
      merged.push_back(dims[axis]);
      innermost.push_back(axis);
    }
  }

  for (Dims* tensor : strides) {
    Dims kept;
    for (const int64_t axis : innermost) kept.push_back((*tensor)[static_cast<int>(axis)]);
    *tensor = kept.empty() ? Dims{0} : kept;
  }
  dims = merged.empty() ? Dims{1} : merged;
}

void collapse_outer(Dims& dims, std::span<Dims* const> strides) {
  std::vector<Dims*> lists(strides.begin(), strides.end());
  lists.push_back(&dims);
  std::vector<int64_t> inner;
  for (Dims* list : lists) {
    inner.push_back(list->back());
    list->erase(list->size() - 1);
  }
  collapse(dims, strides);
  for (size_t index = 0; index < lists.size(); ++index) lists[index]->push_back(inner[index]);
}

int64_t uses_of_each(const Dims& dims, const Dims& strides) {
  int64_t uses = 1;
  for (int axis = 0; axis < dims.size(); ++axis) uses *= strides[axis] == 0 ? dims[axis] : 1;
  return uses;
}

int64_t reach_of(const Dims& dims, const Dims& strides) {
  int64_t reach = 0;
  for (int axis = 0; axis < dims.size(); ++axis) reach += std::abs(strides[axis]) * (dims[axis] - 1);
  return reach;
}

}  // namespace fuseprim::impl
