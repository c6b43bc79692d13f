// The main loop for f8, whose products leave the tensor cores after each stage, and are added up in f32.
// While one consumer adds a piece, the tensor cores have the other's.
#pragma once

#include "kernels/hopper/scales.cuh"
#include "kernels/hopper/stages.cuh"

constexpr int kPieceColumns = kConfig.piece_columns();
constexpr int kPiecesAcross = kConfig.columns / kPieceColumns;
constexpr int kPiecesAhead = kConfig.promotion == Promotion::overlapped ? 1 : 0;
constexpr int kPieces = kConfig.slabs * kPiecesAcross;
constexpr bool kIsInRegisters = kConfig.promotion != Promotion::plain;
// Narrow pieces leave little time between them, so the wait for a stage goes under the piece before it.
constexpr bool kWaitsAhead = kPiecesAcross > 1 || kIsInRegisters;
static_assert(kConfig.slabs == 1 || !kWaitsAhead);
using Piece = AccumulatorTile<Result, 1, kPieceColumns>;

void add_piece(auto& accumulator, const Piece& piece, int number, const StageScales& scales) {
  const int slab = number / kPiecesAcross;
#pragma unroll
  for (int index = 0; index < kPieceColumns / 2; ++index) {
    const int fragment = number % kPiecesAcross * kPieceColumns / 8 + index / 4;
    auto& sum = accumulator.fragments[slab][fragment][index % 4];
    const Result term = piece.fragments[0][index / 4][index % 4];
    if constexpr (kConfig.has_scales) {
      sum = fma(term, scales.of_rows[2 * slab + index % 4 / 2] * scales.of_columns[fragment / 8], sum);
    } else {
      sum += term;
    }
  }
}

template <class AfterStage>
void promote_tile(Accumulator& accumulator, const Stage (&stages)[kStages], const Ring& ring,
                  RingPosition<kStages>& at, Scales& reader, int first_slab, int count,
                  const AfterStage& after_stage) {
  Piece pieces[kPiecesAhead + 1];
  [[maybe_unused]] RegisterOperand<TileOfA::Element, kStageDepth> a;
  const auto load_a = [&](const auto& stage) {
    if constexpr (kIsInRegisters)
      a.load(stage.a, first_slab * kSlabRows + threadIdx.x % kWarpgroup / kWarp * 16);
  };
  // These step along with the ring then, as the compiler would find shared memory's address anew for each
  // stage.
  auto shared_a = stages[at.index].a.operand<false>(first_slab);
  auto shared_b = stages[at.index].b.operand<false>();
  const auto start = [&](int number) {
    Piece& piece = pieces[number % (kPiecesAhead + 1)];
    pin(piece);
    if constexpr (!kWaitsAhead) {
      shared_a = stages[at.index].a.operand<false>(first_slab + number);
      shared_b = stages[at.index].b.operand<false>();
    }
    const auto b = shared_b.moved(number % kPiecesAcross * kPieceColumns * kSwizzleBytes);
    if constexpr (kIsInRegisters) {
      warpgroup_multiply(piece, a, b);
    } else {
      warpgroup_multiply(piece, shared_a, b);
    }
  };

  accumulator = {};
  if constexpr (kWaitsAhead) ring.wait(at);
  load_a(stages[at.index]);
#pragma unroll 1
  for (int stage = 0; stage < count; ++stage, at.advance()) {
    if constexpr (!kWaitsAhead) ring.wait(at);
    if constexpr (kIsInRegisters) pin(a);
    if constexpr (kPiecesAhead > 0) start(0);
    StageScales scales;
#pragma unroll
    for (int number = 0; number < kPieces; ++number) {
      const bool starts = number + kPiecesAhead < kPieces;
      const bool is_last = number == kPieces - 1;
      if (starts) start(number + kPiecesAhead);
      if (number == 0) scales = reader.next();
      RingPosition<kStages> next = at;
      next.advance();
      const bool prepares = kWaitsAhead && is_last && stage + 1 < count;
      if (kWaitsAhead && is_last) {
        const int bytes = (next.index == 0 ? 1 - kStages : 1) * int{sizeof(Stage)};
        shared_a = shared_a.moved(bytes);
        shared_b = shared_b.moved(bytes);
      }
      if (prepares) ring.wait(next);
      starts ? wgmma_wait<kPiecesAhead>() : wgmma_wait<0>();
      Piece& piece = pieces[number % (kPiecesAhead + 1)];
      pin(piece);
      if (kIsInRegisters && is_last) pin(a);
      if (is_last) ring.release(at);
      if (prepares) load_a(stages[next.index]);
      add_piece(accumulator, piece, number, scales);
    }
    after_stage(stage);
  }
  reader.end_tile();
}
