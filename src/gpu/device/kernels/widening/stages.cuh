// What the widening kernel keeps in shared memory.
#pragma once

#include "kernels/quantized/tiles.cuh"
#include "mma/swizzled_tile.cuh"
#include "pipeline/mbarrier_ring.cuh"
#include "ptx/warp.cuh"

using Src = TypeOf<kConfig.src.elements.type>;
using Weight = TypeOf<kConfig.weights.elements.type>;

constexpr int kDepth = kConfig.depth;
constexpr int kStages = kConfig.stages;
constexpr int kStep = 32 / sizeof(Src);  // the depth of one instruction
constexpr bool kPromotes = kConfig.span != 0;
constexpr int kSpan = kPromotes ? kConfig.span : kDepth / kConfig.slices;
constexpr int kSpans = kDepth / kSpan;
constexpr int kFactors = kConfig.up.elements ? 2 : 1;
constexpr bool kAddsUpParts = kConfig.parts == Parts::cluster;
constexpr bool kSubtracts = kConfig.weights.zero_points && !kConfig.sums;

// A warp has 32 columns, and a thread 4 neighbours among them.
constexpr int kSlices = kConfig.slices;
constexpr int kConsumerThreads = kSlices * kTileColumns;
inline u32 thread_in_slice() { return kSlices == 1 ? threadIdx.x : threadIdx.x % kTileColumns; }
inline u32 own_slice() { return kSlices == 1 ? 0 : from_first_lane(threadIdx.x / kTileColumns); }

// From the producers to the consumers.
constexpr bool kMovesRegisters =
    kConfig.uses_wgmma && kTileRows >= 64 && kThreads * kLoop.resident_blocks > 256;

// The weights as they lie in memory, in lines along K or along the columns. Those are cut into slabs, whose
// chunks of 16 bytes are swizzled as TMA does it: those of 8 neighbouring lines are in different banks.
struct alignas(1024) WeightsTile {
  static constexpr int kLines = kConfig.is_along_k ? kTileColumns : kDepth;
  static constexpr int kLineBytes = (kConfig.is_along_k ? kDepth : kTileColumns) * kBitsOf<Weight> / 8;
  static constexpr int kPitch = smaller(kLineBytes, kSwizzleBytes);
  static_assert(kLineBytes >= 64 && (kLineBytes == kPitch || !kConfig.is_along_k));

  char bytes[kLines * kLineBytes];

  static u32 offset(u32 line, u32 byte) {
    return (byte / kPitch * kLines + line) * kPitch +
           (byte % kPitch ^ (kPitch == 64 ? line / 2 % 4 : line % 8) * 16);
  }
  // The 8 columns that a warp reads at once become neighbours.
  static u32 line_of_column(u32 column) { return column / 32 * 32 + column % 4 * 8 + column % 32 / 4; }
};

// A sum does not care which step along K sits where. So with mma.sync, a lane can take a whole word of 4-bit
// weights in the order that is cheapest to widen, and src's 8 values in that order too.
constexpr bool kPermutes = !kConfig.uses_wgmma && kConfig.is_along_k && kBitsOf<Weight> == 4 && kSpan >= 32;

using SrcTile = SwizzledTile<Src, kTileRows, kDepth>;
// Where a row has a chunk. If it permutes, a quarter of a warp reads half a line of each of two rows.
inline u32 swizzled_chunk(u32 chunk, u32 row) { return chunk ^ (kPermutes ? row % 2 * 4 : row % 8); }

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

// A tile's first row, as TMA counts it.
struct SrcCorner {
  Index matrix;  // its offset
  s32 row;

  static SrcCorner of(const Tile& tile, const Parameters& parameters) {
    Index matrix = tile.first_row;
    const auto row = static_cast<s32>(take_remainder(matrix, parameters.maps.rows));
    const Loop& loop = parameters.loop;
    return {tile.place(-row, 0, loop).offset(loop.strides[kConfig.src.elements.number]), row};
  }
};

// What a producer knows of its tile. It has too few registers for that.
struct Sources {
  Tile tile;
  Line<kConfig.weights> matrix;
  SrcCorner src;
  RowStart rows[kTileRows];

  int valid_columns(const Loop& loop) const {
    return valid_in_run(loop.row_length - tile.first_column, kTileColumns);
  }
};

struct Shared {
  SrcTile src[kStages][kConfig.terms];
  WeightsTile weights[kStages];
  StageFactors factors[kStages];
  Announcement announcements[kStages];
  MbarrierRing<kStages> ring;
  Sources sources[kMostProducers];
};
static_assert(sizeof(Shared::src) + sizeof(Shared::weights) + sizeof(Shared::factors) +
                  sizeof(Shared::announcements) + sizeof(Shared::ring) + sizeof(Shared::sources) <=
              kSharedBytes);

inline bool is_in_cluster(const Parameters& parameters) { return kAddsUpParts && parameters.parts > 1; }
// Otherwise a block has one tile, and its stages then hold partial sums.
inline bool is_persistent(const Parameters& parameters) { return kSlices == 1 && !is_in_cluster(parameters); }
// Of this block, in its tile.
inline int part_of(const Parameters& parameters) {
  int number = blockIdx.x;
  return take_remainder(number, parameters.parts);
}

// A gate's two factors alternate among the blocks.
inline bool has_second_factor() { return kFactors == 2 && blockIdx.x % 2 == 1; }
template <Tensor kFirst, Tensor kSecond>
const auto* of_factor(const Loop& loop) {
  return has_second_factor() ? loop.address<(kFactors == 2 ? kSecond : kFirst)>() : loop.address<kFirst>();
}
