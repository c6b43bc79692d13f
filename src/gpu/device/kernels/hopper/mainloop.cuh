// The consumers' main loop of a Hopper tile, wherever its stages come from and its accumulators go.
#pragma once

#include "kernels/hopper/scales.cuh"
#include "mma/warpgroup.cuh"
#include "pipeline/mbarrier_ring.cuh"
#include "ptx/tma.cuh"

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

constexpr int kPieceColumns = kConfig.piece_columns();
constexpr int kPiecesAcross = kConfig.columns / kPieceColumns;
constexpr int kPiecesAhead = kConfig.promotion == Promotion::overlapped ? 1 : 0;
using Piece = AccumulatorTile<Result, 1, kPieceColumns>;

inline void add_piece(Accumulator& accumulator, const Piece& piece, int number, const StageScales& scales) {
  const int slab = number / kPiecesAcross;
#pragma unroll
  for (int index = 0; index < kPieceColumns / 2; ++index) {
    const int fragment = number % kPiecesAcross * kPieceColumns / 8 + index / 4;
    Result& sum = accumulator.fragments[slab][fragment][index % 4];
    const Result term = piece.fragments[0][index / 4][index % 4];
    if constexpr (kConfig.has_scales) {
      sum = fma(term, scales.of_rows[2 * slab + index % 4 / 2] * scales.of_columns[fragment / 8], sum);
    } else {
      sum += term;
    }
  }
}

// Adds a stage's products up outside the tensor cores. `release()` runs as soon as they have read it.
template <class Release>
void promote_stage(Accumulator& accumulator, Piece (&pieces)[kPiecesAhead + 1], const Stage& stage, int first_slab,
                   Scales& reader, const Release& release) {
  constexpr int kPieces = kConfig.slabs * kPiecesAcross;
  constexpr bool kIsInRegisters = kConfig.promotion != Promotion::plain;
  static_assert(!kIsInRegisters || kConfig.slabs == 1);
  [[maybe_unused]] RegisterOperand<TileOfA::Element, kStageDepth> a;
  if constexpr (kIsInRegisters) {
    a.load(stage.a, first_slab * kSlabRows + threadIdx.x % kWarpgroup / kWarp * 16);
    pin(a);
  }
  const auto start = [&](int number) {
    Piece& piece = pieces[number % (kPiecesAhead + 1)];
    const auto b = stage.b.operand<!kConfig.b.along_k>(number % kPiecesAcross * kPieceColumns / 64);
    pin(piece);
    if constexpr (kIsInRegisters) {
      warpgroup_multiply(piece, a, b);
    } else {
      warpgroup_multiply(piece, stage.a.operand<!kConfig.a.along_k>(first_slab + number / kPiecesAcross), b);
    }
  };
  if constexpr (kPiecesAhead > 0) start(0);
  StageScales scales;
#pragma unroll
  for (int number = 0; number < kPieces; ++number) {
    const bool starts = number + kPiecesAhead < kPieces;
    if (starts) start(number + kPiecesAhead);
    if (number == 0) scales = reader.next();
    starts ? wgmma_wait<kPiecesAhead>() : wgmma_wait<0>();
    Piece& piece = pieces[number % (kPiecesAhead + 1)];
    pin(piece);
    if (number == kPieces - 1) {
      if constexpr (kIsInRegisters) pin(a);
      release();
    }
    add_piece(accumulator, piece, number, scales);
  }
}

// Multiplies a tile's stages. `after_issuing(number)` runs while that stage's products are in flight.
template <class AfterIssuing>
void multiply_tile(Accumulator& accumulator, const Stage (&stages)[kStages], const Ring& ring,
                   RingPosition<kStages>& at, Scales& scales, int first_slab, TileDepth depth,
                   const TileCounts& counts, const AfterIssuing& after_issuing) {
  if constexpr (kConfig.promotes) {
    Piece pieces[kPiecesAhead + 1];
    accumulator = {};
#pragma unroll 1
    for (int number = 0; number < depth.stages; ++number, at.advance()) {
      ring.wait(at);
      promote_stage(accumulator, pieces, stages[at.index], first_slab, scales, [&] { ring.release(at); });
      after_issuing(number);
    }
    scales.end_tile();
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
