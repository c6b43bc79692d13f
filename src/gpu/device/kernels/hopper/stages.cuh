// What the ring of a Hopper tile holds, and the consumers' accumulators.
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
