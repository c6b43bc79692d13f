#include <algorithm>
#include <cstdlib>

#include "array.hpp"

namespace fuseprim::python {
namespace {

struct ByteRange {
  intptr_t begin;
  intptr_t end;
};

// The addresses that an array covers, leaving out the axes that move by multiples of a nonzero `period`.
ByteRange range_of(const Array& array, dim period) {
  const auto first = reinterpret_cast<intptr_t>(array.address);
  ByteRange range{first, first + array.item_size};
  for (int axis = 0; axis < array.rank; ++axis) {
    const dim step = array.strides[axis] * array.item_size;
    if (period == 0 || step % period != 0)
      (step < 0 ? range.begin : range.end) += step * (array.shape[axis] - 1);
  }
  return range;
}

// Column blocks of one matrix interleave, but keep to their own part of each row.
bool are_apart_modulo(const Array& left, const Array& right, dim period) {
  const ByteRange one = range_of(left, period);
  const ByteRange other = range_of(right, period);
  const dim distance = ((other.begin - one.begin) % period + period) % period;
  return distance >= one.end - one.begin && distance + (other.end - other.begin) <= period;
}

bool is_same_view(const Array& left, const Array& right) {
  if (left.address != right.address || left.item_size != right.item_size || left.rank != right.rank)
    return false;
  if (left.nibbles.is_valid() != right.nibbles.is_valid() || left.nibble_axis != right.nibble_axis ||
      left.spare_nibbles != right.spare_nibbles) {
    return false;
  }
  for (int axis = 0; axis < left.rank; ++axis) {
    if (left.shape[axis] != right.shape[axis]) return false;
    if (left.shape[axis] != 1 && left.strides[axis] != right.strides[axis]) return false;
  }
  return true;
}

}  // namespace

Overlap overlap_of(const Array& one, const Array& other) {
  if (one.device != other.device || one.elements() == 0 || other.elements() == 0) return Overlap::none;
  const ByteRange first = range_of(one, 0);
  const ByteRange second = range_of(other, 0);
  if (first.end <= second.begin || second.end <= first.begin) return Overlap::none;
  if (is_same_view(one, other)) return Overlap::same_view;
  for (const Array* array : {&one, &other}) {
    for (int axis = 0; axis < array->rank; ++axis) {
      const dim period = std::abs(array->strides[axis]) * array->item_size;
      if (period != 0 && are_apart_modulo(one, other, period)) return Overlap::none;
    }
  }
  return Overlap::other;
}

bool has_overlap(const std::vector<const Array*>& arrays, const std::vector<size_t>& written) {
  std::vector<ByteRange> ranges(arrays.size());
  std::ranges::transform(arrays, ranges.begin(), [](const Array* array) { return range_of(*array, 0); });
  for (const size_t one : written) {
    for (size_t other = 0; other < arrays.size(); ++other) {
      const bool are_near = ranges.at(one).begin < ranges[other].end && ranges[other].begin < ranges[one].end;
      if (are_near && other != one && overlap_of(*arrays[one], *arrays[other]) != Overlap::none) return true;
    }
  }
  return false;
}

}  // namespace fuseprim::python
