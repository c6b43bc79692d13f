#pragma once

#include "gpu/matmul/hopper_kernel.hpp"

namespace fuseprim::impl::gpu {

// The host's side of device/kernels/hopper/folds.cuh.
struct HopperFolds {
  // Points the epilogue's reductions at partial results, or stages those that go along neither side of a
  // tile.
  HopperFolds(Plan& plan, Map& epilogue, const HopperTile& tile, const HopperWalk& walk, int width,
              int64_t tiles_across);

  void set_access(KernelBuilder& kernel) const;

  std::vector<Problem> totals;
  std::vector<Access> access;  // of each output that is folded
  // Not 0 if with so many clusters each block stays in its columns, and stores its totals only once.
  int64_t keeping_clusters = 0;
};

}  // namespace fuseprim::impl::gpu
