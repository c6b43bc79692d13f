#pragma once

#include <span>
#include <vector>

#include "common/view.hpp"

namespace fuseprim::impl {

// An iteration space, and the tensors that are read and written at each of its indices.
struct Loop {
  Dims dims;
  std::vector<View> inputs;
  std::vector<View> outputs{1};  // the first is dst

  View& dst() { return outputs.front(); }
  const View& dst() const { return outputs.front(); }

  // The strides of dst, then those of all other tensors.
  std::vector<Dims*> all_strides();
  // Axis i becomes what axis order[i] was. Axes that are left out stay at index 0.
  void permute(const Dims& order);
  // Gives it at least this rank.
  void add_leading_axes(int rank);
  void swap_axes(int first, int second);
  // Swaps the two inner axes.
  void transpose() { swap_axes(dims.size() - 2, dims.size() - 1); }
};

// Rewrites a loop with as few dimensions as possible, but at least one: drops sizes of 1, orders the rest by
// the falling magnitude of the first tensor's strides, and merges neighbours that every tensor steps through
// evenly.
void collapse(Dims& dims, std::span<Dims* const> strides);

// The same for all but the last axis.
void collapse_outer(Dims& dims, std::span<Dims* const> strides);

// How many of a loop's indices reach each element of a view.
int64_t uses_of_each(const Dims& dims, const Dims& strides);

// The farthest offset, in elements, that a loop reaches in either direction.
int64_t reach_of(const Dims& dims, const Dims& strides);

}  // namespace fuseprim::impl
