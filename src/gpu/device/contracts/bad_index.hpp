#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu {

// One of a kernel's Arguments: the values that an index may have. `origin` tells the host whose they are, and
// is never 0.
struct IndexLimits {
  Count lowest, highest, origin;
};

// Kernels write it into the host's memory, and only if an index is out of range.
struct BadIndexRecord {
  long long index, lowest, highest, origin;
};

}  // namespace fuseprim::impl::gpu
