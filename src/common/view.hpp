#pragma once

#include <optional>

#include "common/data_type.hpp"
#include "common/dims.hpp"

namespace fuseprim::impl {

// An execution is an array of addresses, indexed by slot. Arguments follow these six.
constexpr int kScratchpadSlot = 0;  // aligned to kScratchpadAlignment
constexpr int kConstantsSlot = 1;   // output scales given at creation
constexpr int kStreamSlot = 2;      // the native stream
constexpr int kIndexSlot = 3;       // null
constexpr int kBadIndexSlot = 4;    // where CUDA kernels report an index out of range
constexpr int kSuccessorSlot = 5;   // not null if a further step of the same graph follows
constexpr int kFirstArgumentSlot = 6;
constexpr int64_t kScratchpadAlignment = 256;
using Slots = void* const*;

// A tensor as some loop sees it: one stride per loop dimension, 0 where it is broadcast or the size is 1.
struct View {
  int slot = 0;
  int64_t offset = 0;  // bytes from the slot's address to element (0, ..., 0)
  DataType type = fuseprim_f32;
  Dims strides;
  bool is_parameter = false;  // scales or a zero point, which no promise of alignment covers
  bool is_odd = false;        // a 4-bit element (0, ..., 0) is the high half of its byte; only maps take that

  char* address(Slots slots) const { return static_cast<char*>(slots[slot]) + offset; }
  // It has no memory. Its elements are bytes, and their addresses are the numbers that it stands for, so that
  // coordinates follow all that is done to a loop.
  bool is_index() const { return slot == kIndexSlot; }
  bool is_scalar() const {
    return std::ranges::all_of(strides, [](int64_t stride) { return stride == 0; });
  }
  // Keeps the indices [begin, begin + size) of one axis.
  void slice(int axis, int64_t begin, int64_t size) {
    const int64_t elements = begin * strides[axis] + (is_odd ? 1 : 0);
    is_odd = bits_of(type) == 4 && elements % 2 != 0;
    offset += bits_of(type) == 4 ? elements >> 1 : elements * size_of(type);
    if (size == 1) strides[axis] = 0;
  }
  bool operator==(const View&) const = default;
};

inline View index_view(const Dims& strides, int64_t first = 0) {
  return {.slot = kIndexSlot, .offset = first, .type = fuseprim_u8, .strides = strides};
}

// The same view in a loop with more leading dimensions.
inline View broadcast_to_rank(View view, int rank) {
  while (view.strides.size() < rank) view.strides.insert(0, 0);
  return view;
}

// Swaps the two inner dimensions.
inline View transposed(View view) {
  std::swap(view.strides.from_end(0), view.strides.from_end(1));
  return view;
}

// A tensor whose values are (element - zero_point) * scales. Those two broadcast to it.
struct Operand : View {
  std::optional<View> zero_point;
  std::optional<View> scales;
  // Unless it is empty, those two take one step for so many indices along each axis. It is 1 where neither
  // moves.
  Dims groups;

  int64_t group(int axis) const { return groups.empty() ? 1 : groups[axis]; }
  // Any epilogue can read it.
  bool is_plain() const {
    const auto is_narrow_view = [](const std::optional<View>& view) { return view && is_narrow(view->type); };
    return groups.empty() && !is_narrow(type) && !is_narrow_view(zero_point) && !is_narrow_view(scales);
  }
  // Calls change(values, filler) for its strides and for all else that has an entry for each axis.
  template <class Change>
  void change_axes(const Change& change) {
    change(strides, 0);
    if (zero_point) change(zero_point->strides, 0);
    if (scales) change(scales->strides, 0);
    if (!groups.empty()) change(groups, 1);
  }
  // Restores what is said of `groups` above.
  void settle_groups() {
    const auto moves = [](const std::optional<View>& view, int axis) {
      return view && view->strides[axis] != 0;
    };
    for (int axis = 0; axis < groups.size(); ++axis) {
      if (!moves(zero_point, axis) && !moves(scales, axis)) groups[axis] = 1;
    }
    if (std::ranges::count(groups, 1) == groups.size()) groups = {};
  }

  // Reads the elements from elsewhere, such as a copy in another layout.
  void move_to(const View& elements) { static_cast<View&>(*this) = elements; }
};

}  // namespace fuseprim::impl
