#pragma once

#include <cstdlib>
#include <utility>

#include "common/map.hpp"

namespace fuseprim::impl::cpu {

// To that of the `position`th element of `dims`, in row-major order.
inline void set_index(Dims& index, int64_t position, const Dims& dims) {
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    const bool wraps = position >= dims[axis];
    index[axis] = wraps ? position % dims[axis] : position;
    position = wraps ? position / dims[axis] : 0;
  }
}

inline Dims index_at(int64_t position, const Dims& dims) {
  Dims index = dims;
  set_index(index, position, dims);
  return index;
}

// Steps to the next index in row-major order.
inline void advance(Dims& index, const Dims& dims) {
  for (int axis = dims.size() - 1; axis >= 0 && ++index[axis] == dims[axis]; --axis) index[axis] = 0;
}

// In elements. `index` may leave out trailing axes.
inline int64_t offset_at(const Dims& index, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

inline char* address_at(const View& view, Slots slots, const Dims& index) {
  return view.address(slots) + offset_at(index, view.strides) * size_of(view.type);
}

inline const Dims kOrigin;

// Tiles reach a 4-bit tensor as if its elements were bytes, at twice its address.
inline char* tile_address(const View& view, const void* base, const Dims& index = kOrigin) {
  const auto first = reinterpret_cast<intptr_t>(base) + view.offset;
  const intptr_t origin = is_nibble(view.type) ? 2 * first + (view.is_odd ? 1 : 0) : first;
  return reinterpret_cast<char*>(origin +
                                 offset_at(index, view.strides) *
                                     unpacked_size_of(view.type));  // NOLINT(performance-no-int-to-ptr)
}

// Of the matrix in a view's last two axes.
inline bool has_dense_columns(const View& view) {
  return view.strides.from_end(1) == 1 && std::abs(view.strides.back()) > 1;
}

// The size, a multiple of `unit`, that cuts `total` into as few even pieces as keep it near `limit`.
inline int64_t even_piece(int64_t total, int64_t limit, int64_t unit = 1) {
  return round_up(ceil_div(total, ceil_div(total, std::max(limit, unit))), unit);
}

// A complex tensor's real parts, or its imaginary ones.
inline View part_of(View view, bool imaginary) {
  view.type = view.type == fuseprim_c64 ? fuseprim_f32 : fuseprim_f64;
  if (imaginary) view.offset += size_of(view.type);
  for (int64_t& stride : view.strides) stride *= 2;
  return view;
}

}  // namespace fuseprim::impl::cpu
