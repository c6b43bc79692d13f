// Runs the epilogue on a warpgroup's accumulator. The loop over bands is not unrolled, and so holds few
// copies of it.
#pragma once

#include "kernels/hopper/folds.cuh"

struct BandInputs {
  Inputs of[kRunsAtOnce];

  // Runs past the edge read the last ones inside it, so that loads need no branches and equal ones merge.
  void load(const WarpTile& tile, int first_band, const Loop& loop) {
#pragma unroll
    for (int number = 0; number < kRunsAtOnce; ++number) {
      Run run = tile.run(first_band, number);
      run.place.at[kRank - 2] = min(run.place.at[kRank - 2], tile.rows - 1);
      run.place.inner() = min(run.place.inner(), loop.row_length - kWidth);
      of[number].load<Which::repeating>(loop, run);
      of[number].load<Which::changing>(loop, located(run, loop));
    }
  }
};

// Starts full-sized inputs on their way from memory, so that they are in L2 when the products are done.
inline void prefetch_inputs(const WarpTile& tile, const Loop& loop) {
  [[maybe_unused]] const auto prefetch_tensor = [&](int number, int element_bytes) {
    const int columns_per_line = kCacheLineBytes / element_bytes;
    const int lines_per_row = (kTileColumns + columns_per_line - 1) / columns_per_line;
#pragma unroll 1
    for (int first = 0; first < kConfig.slabs * 16 * lines_per_row; first += 32) {
      const int line = first + static_cast<int>(threadIdx.x % 32);
      const int row = line / lines_per_row;
      Place place = tile.corner;
      place.at[kRank - 2] += row / 16 * kSlabRows + row % 16;
      place.inner() += line % lines_per_row * columns_per_line;
      if (row >= kConfig.slabs * 16 || place.at[kRank - 2] >= tile.rows ||
          place.inner() >= loop.row_length.value)
        continue;
      prefetch_to_l2(static_cast<const char*>(loop.pointers[number]) +
                     s64{located({place}, loop).place.offset(loop.strides[number])} * element_bytes);
    }
  };
#define FP_PREFETCH(number)                                                                    \
  if constexpr (kTensorAt[number].access == Access::contiguous && !kTensorAt[number].is_index) \
    prefetch_tensor(number, sizeof(TypeOf<kTensorAt[number].type>));
  FP_INPUTS(FP_PREFETCH)
}

// Registers cannot be indexed at run time, so each band has its own few instructions behind a branch. If
// the compiler could merge the branches, it would make them indexed reads of local memory.
template <int kFirst, int kCount, class Take>
void take_band(const Accumulator& accumulator, int group, int within, int factor, const Take& take) {
  if constexpr (kCount > 1) {
    if (group < kFirst + kCount / 2) {
      take_band<kFirst, kCount / 2>(accumulator, group, within, factor, take);
    } else {
      take_band<kFirst + kCount / 2, kCount - kCount / 2>(accumulator, group, within, factor, take);
    }
  } else {
    const int band = kFirst * kBandsAtOnce + within;
    const int row = band / 2 / kBandsAcross * 2 + band % 2;
    const int left = (factor * kBandsAcross + band / 2 % kBandsAcross) * kBandColumns / 4;
#pragma unroll
    for (int pair = 0; pair < kBandColumns / 8; ++pair)
      take(pair, bits_as<u32>(accumulator(row, left + 2 * pair)),
           bits_as<u32>(accumulator(row, left + 2 * pair + 1)));
  }
}

inline void read_band(Packed<Result, kWidth>* runs, const Accumulator& accumulator, Band& band, int group,
                      int within, int factor) {
  if constexpr (kConfig.permutes) {
    take_band<0, kBands / kBandsAtOnce>(
        accumulator, group, within, factor, [&](int pair, u32 left, u32 right) {
          move_pair(runs[2 * pair / kWidth].words + 2 * pair % kWidth, left, right);
        });
  } else {
    const int lane = static_cast<int>(threadIdx.x % 32);
    const u32 first = shared_address(band.at(lane / 4, lane % 4 * 2));
    take_band<0, kBands / kBandsAtOnce>(accumulator, group, within, factor,
                                        [&](int pair, u32 left, u32 right) {
                                          store_shared_pair(first + 32 * pair + pair / 4 * 16, left, right);
                                        });
    __syncwarp();
#pragma unroll
    for (int number = 0; number < kRunsPerBand; ++number) {
      const Cell cell = cell_of(number);
      runs[number] = Packed<Result, kWidth>::load_whole(band.at(cell.row, cell.column));
    }
    __syncwarp();
  }
}

// One result, from its own group's data alone. A kernel that repairs defines it.
Result recompute(const Place& place, const Parameters& parameters);

// Where a weight of zero meets another group's infinity or NaN, it gives a NaN that may not belong there.
inline void repair(Packed<Result, kWidth> (&results)[kRunsAtOnce], const WarpTile& tile, int first_band,
                   const Parameters& parameters) {
  Result total = 0;
#pragma unroll
  for (int index = 0; index < kRunsAtOnce * kWidth; ++index) total += results[index / kWidth][index % kWidth];
  if (total == total) return;
  u32 suspects = 0;
#pragma unroll
  for (int index = 0; index < kRunsAtOnce * kWidth; ++index) {
    const Result result = results[index / kWidth][index % kWidth];
    if (result != result && tile.holds(tile.run(first_band, index / kWidth), parameters.loop))
      suspects |= 1U << index;
  }
#pragma unroll 1
  for (int suspect = 0; suspects != 0; ++suspect, suspects /= 2) {
    if (suspects % 2 == 0) continue;
    Place place = tile.run(first_band, suspect / kWidth).place;
    place.inner() += suspect % kWidth;
    const u32 bits = bits_as<u32>(recompute(place, parameters));
#pragma unroll
    for (int index = 0; index < kRunsAtOnce * kWidth; ++index) {
      u32& word = results[index / kWidth].words[index % kWidth];
      word = index == suspect ? bits : word;
    }
  }
}

// With loads_ahead, `inputs` arrives loaded for the first bands.
inline void finish_tile(const Accumulator& accumulator, Band& band, const WarpTile& tile, BandInputs& inputs,
                        Folds& folds, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
#pragma unroll 1
  for (int first = 0; first < kBands; first += kBandsAtOnce) {
    BandInputs next;
    // Left undefined, it would hold its registers throughout the main loop, where src or scales need them.
    if constexpr (kIsInRegisters || kConfig.has_scales) next = {};
    if (!kConfig.loads_ahead) inputs.load(tile, first, loop);
    if (kConfig.loads_ahead && first + kBandsAtOnce < kBands) next.load(tile, first + kBandsAtOnce, loop);

    Packed<Result, kWidth> results[kFactors][kRunsAtOnce];
#pragma unroll
    for (int index = 0; index < kFactors * kBandsAtOnce; ++index) {
      const int within = index / kFactors;
      read_band(results[index % kFactors] + within * kRunsPerBand, accumulator, band, first / kBandsAtOnce,
                within, index % kFactors);
    }

    if constexpr (kConfig.repairs) repair(results[0], tile, first, parameters);

    Outputs finished[kRunsAtOnce];
#pragma unroll
    for (int number = 0; number < kRunsAtOnce; ++number) {
      finished[number] = compute_run(loop, inputs.of[number], [&](int element) {
        return TwoResults<Result>{results[0][number][element], results[kFactors - 1][number][element]};
      });
    }
#pragma unroll
    for (int number = 0; number < kRunsAtOnce; ++number) {
      const Run run = tile.run(first, number);
      if (tile.holds(run, loop)) finished[number].store(loop, located(run, loop));
    }
    folds.add(finished, tile, first, loop);
    if (kConfig.loads_ahead) inputs = next;
  }
  if (parameters.tiles_across_if_kept.value == 0) folds.store_of_tile(tile, loop);
}
