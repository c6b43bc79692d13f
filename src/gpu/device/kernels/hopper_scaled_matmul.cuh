// Hopper's f8 matmul with scales in blocks. Neighbouring helpers take the stages of a chunk, so that they
// share sectors whether the scales are dense along K or across it.
#include "kernels/hopper_matmul.cuh"
#include "values/narrow.cuh"

// One operand's at one stage of a tile. Absent ones are 1.
template <Tensor kTensor>
struct ScalesOfLines {
  const Loop& loop;
  const ScaleBlock& block;
  const TypeOf<kTensor.type>* first;

  ScalesOfLines(const Loop& loop, const ScaleBlock& block, Place corner, int stage)
      : loop(loop), block(block) {
    corner.at[kRank - 2] = 0;
    corner.inner() = divide(stage, block.stages);
    first = loop.address<kTensor>(corner);
  }

  f32 at(int line) const {
    return kTensor
               ? element_at<f32>(first, divide(line, block.lines) * loop.strides[kTensor.number][kRank - 2])
               : 1;
  }
};

inline f32 scale_of_band(int band, const Place& corner, int stage, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  const int column = smaller<int>(corner.inner() + band % kBandsAcross * kBandColumns, loop.row_length - 1);
  if (kFactors == 2 && band >= kBandsAcross)
    return ScalesOfLines<kConfig.up_scales>(loop, parameters.up_block, corner, stage).at(column);
  return ScalesOfLines<kConfig.b_scales>(loop, parameters.b_block, corner, stage).at(column);
}

// Lines and stages past the end repeat the last.
void help(Shared& shared, int helper, const Parameters& parameters) {
  constexpr int kSpacing = kHelpers / kChunkStages;
  constexpr int kAtOnce = 6;
  const int own = helper / kChunkStages;
  const int stages = parameters.stages;
  RingPosition<kChunks> at;
  for (Index tile = Scheduler::first(); tile < parameters.tiles; tile += Scheduler::step()) {
#pragma unroll 1
    for (int first = 0; first < stages; first += kChunkStages, at.advance()) {
      const Place corner = corner_of(tile, parameters);
      const int stage = smaller(first + helper % kChunkStages, stages - 1);
      const f32 of_band = own < kFactors * kBandsAcross ? scale_of_band(own, corner, stage, parameters) : 0;
      const ScalesOfLines<kConfig.a_scales> of_rows(parameters.loop, parameters.a_block, corner, stage);
      const Mbarrier full = shared.scales.acquire(at);
      f32* const cells = shared.scales.cells[at.index][helper % kChunkStages];
#pragma unroll 1
      for (int top = own; top < kTileRows; top += kAtOnce * kSpacing) {
        f32 values[kAtOnce];
#pragma unroll
        for (int index = 0; index < kAtOnce; ++index)
          values[index] =
              of_rows.at(smaller<int>(corner.at[kRank - 2] + top + index * kSpacing, parameters.rows - 1));
        pin(values);
#pragma unroll
        for (int index = 0; index < kAtOnce; ++index) {
          if (top + index * kSpacing < kTileRows) cells[top + index * kSpacing] = values[index];
        }
      }
      if (own < kMostColumnScales) cells[kTileRows + own] = of_band;
      full.arrive();
    }
  }
}
