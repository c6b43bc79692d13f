#pragma once

#include "reference/types.hpp"

namespace fuseprim::test {

// The position among row-major scales, for an index that `sizes` broadcasts to.
inline dim scale_position(const dims& sizes, int mask, const dims& index) {
  const size_t extra = index.size() - sizes.size();
  dim position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if ((mask >> axis & 1) != 0 && sizes[axis] != 1) position = position * sizes[axis] + index[extra + axis];
  }
  return position;
}

}  // namespace fuseprim::test
