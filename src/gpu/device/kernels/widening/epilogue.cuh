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
using PartialSums = Sums[Accumulator::kColumnsEach][kTileColumns];

inline void publish_parts() {
  if constexpr (kAddsUpParts) publish_in_cluster();
}
// The other blocks may still be reading this one's sums.
inline void outlast_readers() {
  if constexpr (kAddsUpParts) {
    arrive_in_cluster();
    wait_in_cluster();
  }
}
// For warps that finish nothing. All of a cluster's blocks have a tile, or none has.
inline void pass_cluster_barriers(const Parameters& parameters) {
  if (!is_in_cluster(parameters)) return;
  publish_parts();
  outlast_readers();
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
  const auto run_of = [&](int row, bool is_whole = false) {
    Run run{tile.place(is_whole ? row : smaller(row, tile.rows - 1), column, loop), 0,
            is_whole ? kWidth : valid_in_run(loop.row_length - column)};
    if constexpr (kConfig.parts == Parts::stored) run.place.at[0] = part_of(parameters);
    return run;
  };
  Inputs repeating;
  repeating.load<Which::repeating>(loop, run_of(0));
  f32 bias[kWidth];
#pragma unroll
  for (int element = 0; element < kWidth; ++element)
    bias[element] = tile.with_bias(0, smaller<Index>(column + element, loop.row_length - 1), loop);
  const auto finish_round = [&]<bool kIsWhole>(int round) {
    const auto row_of = [&](int number) { return round * kRowsAtOnce * 4 + accumulator_column(number); };
    Inputs inputs[kRowsAtOnce];
#pragma unroll
    for (int number = 0; number < kRowsAtOnce; ++number) {
      inputs[number] = repeating;
      inputs[number].load<Which::changing>(loop, run_of(row_of(number), kIsWhole));
    }
    Sums sums[kFactors][kRowsAtOnce] = {};
    take(sums, round);
#pragma unroll
    for (int number = 0; number < kRowsAtOnce; ++number) {
      if (!kIsWhole && row_of(number) >= tile.rows) continue;
      finish_run(loop, run_of(row_of(number), kIsWhole), inputs[number], [&](int element) {
        const auto result = [&](int factor) { return sums[factor][number][element] / Widener::kUnit; };
        return TwoResults<f32>{kConfig.bias ? result(0) + bias[element] : result(0), result(kFactors - 1)};
      });
    }
  };
  int round = first;
  // Without branches, the rows' instructions overlap.
  if constexpr (kTileRows > 64) {
    const int rows = tile.first_column + kTileColumns <= loop.row_length ? tile.rows : 0;
#pragma unroll 1
    for (; (round + 1) * kRowsAtOnce * 4 <= rows; round += step)
      finish_round.template operator()<true>(round);
  }
#pragma unroll 1
  for (; round * kRowsAtOnce * 4 < tile.rows; round += step) finish_round.template operator()<false>(round);
}

inline void store_sums(PartialSums& partial, const Accumulator& accumulator) {
#pragma unroll
  for (int row = 0; row < Accumulator::kColumnsEach; ++row) {
    const f32 values[] = {accumulator(0, row), accumulator(1, row), accumulator(2, row), accumulator(3, row)};
    Sums::rounded(values).store(reinterpret_cast<f32*>(&partial[row][thread_in_slice()]), kWidth);
  }
}

inline void finish_tile(Accumulator& accumulator, const Tile& tile, Shared& shared,
                        const Parameters& parameters) {
  constexpr int kOfConsumers = 1;  // a named barrier
  const int parts = kAddsUpParts ? static_cast<int>(parameters.parts) : 1;
  auto& partial = reinterpret_cast<PartialSums&>(shared);
  if (!is_persistent(parameters)) wait_at_named_barrier<kConsumerThreads>(kOfConsumers);
  if constexpr (kSlices > 1) {
    if (own_slice() == 1) store_sums(partial, accumulator);
    wait_at_named_barrier<kConsumerThreads>(kOfConsumers);
    if (own_slice() == 1) return pass_cluster_barriers(parameters);
    accumulator.for_each([&](f32& sum, int column, int row) { sum += partial[row][threadIdx.x][column]; });
  }
  if (is_in_cluster(parameters)) {
    store_sums(partial, accumulator);
    publish_parts();
  }
  finish_rounds(tile, kAddsUpParts ? part_of(parameters) : 0, parts, parameters, [&](auto& sums, int round) {
    if constexpr (kAddsUpParts) {
      if (kFactors == 2 || parts > 1) return add_up_parts(sums, partial, round, parts);
    }
    take_round<0, kRounds>(sums[0], accumulator, round);
  });
  if (is_in_cluster(parameters)) outlast_readers();
}
