// How the scales of each stage reach the consumers: as f32, through a ring of their own.
#pragma once

#include "pipeline/mbarrier_ring.cuh"
#include "values/runs.cuh"

struct ScaleRing : MbarrierRing<kChunks> {
  alignas(16) f32 cells[kChunks][kChunkStages][kConfig.rows() + kMostColumnScales];
};
static_assert(sizeof(ScaleRing) == kConfig.scale_ring_bytes());

// Those that one thread needs.
struct StageScales {
  f32 of_rows[2 * kConfig.slabs];
  Packed<f32, kMostColumnScales> of_columns;
};

// Each tile starts a new chunk.
class ScaleReader {
 public:
  ScaleReader(const ScaleRing& ring, int first_row) : ring_(ring), first_row_(first_row) {}

  StageScales next() {
    if (stages_ % kChunkStages == 0) ring_.wait(at());
    const f32* const cells = ring_.cells[at().index][stages_ % kChunkStages];
    StageScales scales{.of_columns = Packed<f32, kMostColumnScales>::load_whole(cells + kConfig.rows())};
#pragma unroll
    for (int row = 0; row < 2 * kConfig.slabs; ++row)
      scales.of_rows[row] = cells[first_row_ + row / 2 * kSlabRows + row % 2 * 8];
    if (stages_ % kChunkStages == kChunkStages - 1) release();
    ++stages_;
    return scales;
  }

  void end_tile() {
    if (stages_ % kChunkStages != 0) release();
    skip(0);
  }
  void skip(int stages) { stages_ = (stages_ + stages + kChunkStages - 1) / kChunkStages * kChunkStages; }

 private:
  RingPosition<kChunks> at() const { return RingPosition<kChunks>::after(stages_ / kChunkStages); }
  void release() const {
    __syncwarp();
    ring_.release(at());
  }

  const ScaleRing& ring_;
  int first_row_;
  u32 stages_ = 0;
};

// For a product without them.
struct NoScales {
  NoScales() = default;
  NoScales(const NoScales& /*ring*/, int /*first_row*/) {}

  void initialize(int /*producer_arrivals*/, int /*consumer_warps*/) const {}
  StageScales next() { return {}; }
  void end_tile() {}
  void skip(int /*stages*/) {}
};
using SharedScales = Either<kConfig.has_scales != 0, ScaleRing, NoScales>;
using Scales = Either<kConfig.has_scales != 0, ScaleReader, NoScales>;
