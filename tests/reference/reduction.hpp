#pragma once

#include "reference/problem.hpp"

namespace fuseprim::test {

inline bool is_arg(reduction_alg alg) { return alg == reduction_alg::argmin || alg == reduction_alg::argmax; }
// It has no result for no values.
inline bool picks(reduction_alg alg) {
  return is_arg(alg) || alg == reduction_alg::min || alg == reduction_alg::max;
}

// Reduces `values`, over `sizes`, along the axes in the mask. Its index has 0 for those.
Reference reduced(const Arithmetic& arithmetic, nan_mode nan, reduction_alg alg, Reference values,
                  const dims& sizes, int axis_mask);

}  // namespace fuseprim::test
