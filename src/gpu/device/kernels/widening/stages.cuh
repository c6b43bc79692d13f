// What the widening kernel keeps in shared memory.
#pragma once

#include "kernels/quantized/tiles.cuh"
#include "mma/swizzled_tile.cuh"
#include "pipeline/mbarrier_ring.cuh"

using Src = TypeOf<kConfig.src.elements.type>;
using Weight = TypeOf<kConfig.weights.elements.type>;
using ZeroPoint = TypeOf<kConfig.weights.zero_points.type>;

constexpr int kDepth = kConfig.depth;
constexpr int kStages = kConfig.stages;
constexpr int kStep = 32 / sizeof(Src);  // the depth of one instruction
constexpr bool kPromotes = kConfig.span != 0;
constexpr int kSpan = kPromotes ? kConfig.span : kDepth;
constexpr int kSpans = kDepth / kSpan;
constexpr int kFactors = kConfig.up.elements ? 2 : 1;
constexpr bool kAddsUpParts = kConfig.parts == Parts::cluster;
constexpr bool kSubtracts = kConfig.weights.zero_points && !kConfig.sums;

// A warp has 32 columns, and a thread 4 neighbours among them.
constexpr int kConsumerThreads = kTileColumns;

// The weights as they lie in memory, in lines along K or along the columns. Chunks of 16 bytes are swizzled,
// so that those of 8 neighbouring lines are in different banks.
struct alignas(128) WeightsTile {
  static constexpr int kLines = kConfig.is_along_k ? kTileColumns : kDepth;
  static constexpr int kLineBytes = (kConfig.is_along_k ? kDepth : kTileColumns) * kBitsOf<Weight> / 8;
  static_assert(kLineBytes >= 64);

  char bytes[kLines * kLineBytes];

  static u32 offset(u32 line, u32 byte) {
    return line * kLineBytes + (byte ^ (kLineBytes == 64 ? line / 2 % 4 : line % 8) * 16);
  }
  // The 8 columns that a warp reads at once become neighbours.
  static u32 line_of_column(u32 column) { return column / 32 * 32 + column % 4 * 8 + column % 32 / 4; }
};

using SrcTile = SwizzledTile<Src, kTileRows, kDepth>;

// One for each span of each line.
template <bool kExists, int kLines>
struct alignas(16) Factors {
  f32 at[kExists ? kSpans : 1][kExists ? kLines : 4];
};

struct StageFactors {
  Factors<static_cast<bool>(kConfig.weights.scales), kTileColumns> scales;
  // If they are subtracted in registers, these are the bits of what is added to a pair of weights.
  Factors<static_cast<bool>(kConfig.weights.zero_points), kTileColumns> zero_points;
  Factors<static_cast<bool>(kConfig.src.scales), kTileRows> src_scales;
  Factors<static_cast<bool>(kConfig.sums), kTileRows> sums;
};

// Every stage tells its tile, so that consumers need no registers to follow the tiles.
struct Announcement {
  Tile tile;
  int stages;  // that this block has of it; 0 after the last tile
};

struct RowStart {
  Index elements, scales, sums;
};

struct Shared {
  SrcTile src[kStages][kConfig.terms];
  WeightsTile weights[kStages];
  StageFactors factors[kStages];
  Announcement announcements[kStages];
  MbarrierRing<kStages> ring;
  RowStart rows[kMostProducers][kTileRows];
};
static_assert(__builtin_offsetof(Shared, rows) + sizeof(Shared::rows) <= kSharedBytes);

// Of this block, in its tile.
inline int part_of(const Parameters& parameters) {
  int number = blockIdx.x;
  return take_remainder(number, parameters.parts);
}
