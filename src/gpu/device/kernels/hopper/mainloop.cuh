// The consumers' main loop of a Hopper tile, wherever its stages come from and its accumulators go.
#pragma once

#include "mma/warpgroup.cuh"
#include "pipeline/mbarrier_ring.cuh"

using Result = TypeOf<kConfig.accumulator>;
constexpr int kStages = kConfig.stages;
constexpr int kClusterSize = kConfig.cluster_size;
constexpr int kTileRows = kConfig.rows();
constexpr int kFactors = kConfig.factors;
constexpr int kTileColumns = kConfig.columns / kFactors;  // of results
constexpr int kStageDepth = kStageDepthBytes / sizeof(TypeOf<kConfig.a.type>);

template <TmaOperand kOf, int kLines>
using OperandTile =
    SwizzledTile<TypeOf<kOf.type>, kOf.along_k ? kLines : kStageDepth, kOf.along_k ? kStageDepth : kLines>;
using TileOfA = OperandTile<kConfig.a, kTileRows>;
using TileOfB = OperandTile<kConfig.b, kConfig.columns>;
using TileOfFactor = OperandTile<kConfig.b, kTileColumns>;

struct Stage {
  TileOfA a;
  TileOfB b;
};

using Ring = MbarrierRing<kStages, kClusterSize>;
using Accumulator = AccumulatorTile<Result, kConfig.slabs, kConfig.columns>;

template <int kSteps = kStageSteps>
void multiply_stage(auto& into, const Stage& stage, int slab, bool accumulates) {
  warpgroup_multiply<kSteps>(into, stage.a.operand<!kConfig.a.along_k>(slab),
                             stage.b.operand<!kConfig.b.along_k>(), accumulates);
}

// Multiplies a tile's stages. `after_issuing(number)` runs while that stage's products are in flight.
template <class AfterIssuing>
void multiply_tile(Accumulator& accumulator, const Stage (&stages)[kStages], const Ring& ring,
                   RingPosition<kStages>& at, int first_slab, const TileCounts& counts,
                   const AfterIssuing& after_issuing) {
  const int count = counts.stages;
  if constexpr (kConfig.promotes) {
    AccumulatorTile<Result, 1, kConfig.columns> part;
    accumulator = {};
#pragma unroll 1
    for (int number = 0; number < count; ++number, at.advance()) {
      ring.wait(at);
#pragma unroll
      for (int slab = 0; slab < kConfig.slabs; ++slab) {
        pin(part);
        multiply_stage(part, stages[at.index], first_slab + slab, false);
        wgmma_wait<0>();
        pin(part);
        if (slab == kConfig.slabs - 1) ring.release(at);
#pragma unroll
        for (int index = 0; index < kConfig.columns / 2; ++index)
          accumulator.fragments[slab][index / 4][index % 4] += part.fragments[0][index / 4][index % 4];
      }
      after_issuing(number);
    }
  } else {
    Mbarrier previous{};
    int in_tap = 0;
    pin(accumulator);
#pragma unroll 1
    for (int number = 0; number < count; ++number, at.advance()) {
      ring.wait(at);
      if (kConfig.last_steps < kStageSteps && ++in_tap == static_cast<int>(counts.stages_per_tap)) {
        in_tap = 0;
        multiply_stage<kConfig.last_steps>(accumulator, stages[at.index], first_slab, number > 0);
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
