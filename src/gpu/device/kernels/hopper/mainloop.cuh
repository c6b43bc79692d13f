// The consumers' main loop of a Hopper tile, wherever its stages come from and its accumulators go.
#pragma once

#include "kernels/hopper/promotion.cuh"
#include "ptx/tma.cuh"

template <int kSteps = kStageSteps>
void multiply_stage(auto& into, const Stage& stage, int slab, bool accumulates) {
  warpgroup_multiply<kSteps>(into, stage.a.operand<!kConfig.a.along_k>(slab),
                             stage.b.operand<!kConfig.b.along_k>(), accumulates);
}

// Only a ragged kernel's first stage may have fewer steps.
struct TileDepth {
  int stages;
  int first_steps = kStageSteps;
};

template <int kMostSteps = kStageSteps>
void multiply_first_stage(Accumulator& into, const Stage& stage, int slab, int steps) {
  if constexpr (kMostSteps > 1) {
    if (steps < kMostSteps) return multiply_first_stage<kMostSteps - 1>(into, stage, slab, steps);
  }
  multiply_stage<kMostSteps>(into, stage, slab, false);
}

// Multiplies a tile's stages. `after_issuing(number)` runs while that stage's products are in flight.
template <class AfterIssuing>
void multiply_tile(Accumulator& accumulator, const Stage (&stages)[kStages], const Ring& ring,
                   RingPosition<kStages>& at, Scales& scales, int first_slab, TileDepth depth,
                   const TileCounts& counts, const AfterIssuing& after_issuing) {
  if constexpr (kConfig.promotes) {
    promote_tile(accumulator, stages, ring, at, scales, first_slab, depth.stages, after_issuing);
  } else {
    Mbarrier previous{};
    int in_tap = 0;
    pin(accumulator);
#pragma unroll 1
    for (int number = 0; number < depth.stages; ++number, at.advance()) {
      ring.wait(at);
      if constexpr (kConfig.gathered != Gathered::none) fence_async_proxy();
      if (kConfig.last_steps < kStageSteps && ++in_tap == static_cast<int>(counts.stages_per_tap)) {
        in_tap = 0;
        multiply_stage<kConfig.last_steps>(accumulator, stages[at.index], first_slab, number > 0);
      } else if (kConfig.is_ragged && number == 0) {
        multiply_first_stage(accumulator, stages[at.index], first_slab, depth.first_steps);
      } else {
        multiply_stage(accumulator, stages[at.index], first_slab, number > 0);
      }
      after_issuing(number);
      wgmma_wait<1>();
      if (number > 0) ring.release(previous);
      previous = ring.empty(at);
    }
    wgmma_wait<0>();
    pin(accumulator);
    ring.release(previous);
  }
}
