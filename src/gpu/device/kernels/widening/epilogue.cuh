// Finishes a tile from the consumers' accumulators, a few of a thread's rows at a time. The loop over those
// is not unrolled, and so holds few copies of the epilogue.
#pragma once

#include "expression/epilogue.cuh"
#include "kernels/widening/mainloop.cuh"
#include "ptx/cluster.cuh"

constexpr int kRowsAtOnce = kTileRows > 16 && kTileRows <= 128 && sizeof(Inputs) <= 40 ? 4 : 2;
constexpr int kRounds = Accumulator::kColumnsEach / kRowsAtOnce;

using Sums = Packed<f32, kWidth>;
// In place of the stages, once those are done with.
using PartialSums = Sums[Accumulator::kColumnsEach][kConsumerThreads];

inline void synchronize_parts() {
  if constexpr (kAddsUpParts) publish_in_cluster();
}
// For warps that finish nothing. All of a cluster's blocks have a tile, or none has.
inline void pass_cluster_barriers(const Parameters& parameters) {
  if (!is_in_cluster(parameters)) return;
  synchronize_parts();
  synchronize_parts();
}

// As in kernels/hopper/epilogue.cuh, each round has its own few instructions behind a branch.
template <int kFirst, int kCount>
void take_round(Sums (&sums)[kRowsAtOnce], const Accumulator& accumulator, int round) {
  if constexpr (kCount > 1) {
    if (round < kFirst + kCount / 2) return take_round<kFirst, kCount / 2>(sums, accumulator, round);
    take_round<kFirst + kCount / 2, kCount - kCount / 2>(sums, accumulator, round);
  } else {
#pragma unroll
    for (int index = 0; index < 2 * kRowsAtOnce; ++index) {
      const int row = kFirst * kRowsAtOnce + index / 2;
      move_pair(sums[index / 2].words + index % 2 * 2, bits_as<u32>(accumulator(index % 2 * 2, row)),
                bits_as<u32>(accumulator(index % 2 * 2 + 1, row)));
    }
  }
}

// In the order of the parts, whichever block does it.
inline void add_up_parts(Sums (&sums)[kFactors][kRowsAtOnce], const PartialSums& partial, int round,
                         int parts) {
#pragma unroll
  for (int row = 0; row < kRowsAtOnce; ++row) {
    f32 totals[kFactors][kWidth] = {};
#pragma unroll
    for (int part = 0; part < kMostParts; ++part) {
      Sums loaded{};
      if (part < parts) load_from_block(loaded.words, &partial[round * kRowsAtOnce + row][threadIdx.x], part);
#pragma unroll
      for (int element = 0; element < kWidth; ++element) totals[part % kFactors][element] += loaded[element];
    }
#pragma unroll
    for (int factor = 0; factor < kFactors; ++factor) sums[factor][row] = Sums::rounded(totals[factor]);
  }
}

// This thread's rounds go from `first` in steps of `step`. take(sums, round) gives their results.
void finish_rounds(const Tile& tile, int first, int step, const Parameters& parameters, const auto& take) {
  const Loop& loop = parameters.loop;
  const Index column = tile.first_column + static_cast<int>(threadIdx.x / 4 * kWidth);
  if (column >= loop.row_length) return;
  // Rows past the edge read the last, so that loads need no branches.
  const auto run_of = [&](int row) {
    Run run{tile.place(smaller(row, tile.rows - 1), column, loop), 0, valid_in_run(loop.row_length - column)};
    if constexpr (kConfig.parts == Parts::stored) run.place.at[0] = part_of(parameters);
    return run;
  };
  Inputs repeating;
  repeating.load<Which::repeating>(loop, run_of(0));
  f32 bias[kWidth];
#pragma unroll
  for (int element = 0; element < kWidth; ++element)
    bias[element] = tile.with_bias(0, smaller<Index>(column + element, loop.row_length - 1), loop);
#pragma unroll 1
  for (int round = first; round * kRowsAtOnce * 4 < tile.rows; round += step) {
    const auto row_of = [&](int number) { return round * kRowsAtOnce * 4 + accumulator_column(number); };
    Inputs inputs[kRowsAtOnce];
#pragma unroll
    for (int number = 0; number < kRowsAtOnce; ++number) {
      inputs[number] = repeating;
      inputs[number].load<Which::changing>(loop, run_of(row_of(number)));
    }
    Sums sums[kFactors][kRowsAtOnce] = {};
    take(sums, round);
#pragma unroll
    for (int number = 0; number < kRowsAtOnce; ++number) {
      if (row_of(number) >= tile.rows) continue;
      finish_run(loop, run_of(row_of(number)), inputs[number], [&](int element) {
        const auto result = [&](int factor) { return sums[factor][number][element] / Widener::kUnit; };
        return TwoResults<f32>{kConfig.bias ? result(0) + bias[element] : result(0), result(kFactors - 1)};
      });
    }
  }
}

inline void finish_tile(const Accumulator& accumulator, const Tile& tile, Shared& shared,
                        const Parameters& parameters) {
  const int parts = kAddsUpParts ? static_cast<int>(parameters.parts) : 1;
  auto& partial = reinterpret_cast<PartialSums&>(shared);
  if (is_in_cluster(parameters)) {
    wait_at_named_barrier<kConsumerThreads>(1);
#pragma unroll
    for (int row = 0; row < Accumulator::kColumnsEach; ++row) {
      const f32 values[] = {accumulator(0, row), accumulator(1, row), accumulator(2, row),
                            accumulator(3, row)};
      Sums::rounded(values).store(reinterpret_cast<f32*>(&partial[row][threadIdx.x]), kWidth);
    }
    synchronize_parts();
  }
  finish_rounds(tile, kAddsUpParts ? part_of(parameters) : 0, parts, parameters, [&](auto& sums, int round) {
    if constexpr (kAddsUpParts) {
      if (kFactors == 2 || parts > 1) return add_up_parts(sums, partial, round, parts);
    }
    take_round<0, kRounds>(sums[0], accumulator, round);
  });
  // The other blocks may still be reading this one's sums.
  if (is_in_cluster(parameters)) synchronize_parts();
}
