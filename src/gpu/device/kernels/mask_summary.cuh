// Sums up a mask of attention, as common/problems/mask_summary.hpp lays out. A block takes a strip, and a few
// lanes of a warp share each of its cells.
#include "expression/loop.cuh"
#include "ptx/redux.cuh"
#include "ptx/warp.cuh"
#include "values/words.cuh"

using Mask = TypeOf<kConfig.mask.type>;
constexpr bool kIsBool = kSame<Mask, boolean>;
constexpr int kIsOrdinary = 16;

// One query's part of a cell.
struct Word {
  u32 shown = 0;
  int flags = 0;

  void take(const Parameters& parameters, int key, Mask mask) {
    const T value = to<T>(mask);
    const bool is_shown = kIsBool ? value != 0 : value != -bits_as<f32>(0x7f800000);
    shown |= u32{is_shown} << key;
    if (kIsBool || !is_shown) return;
    flags |= (value == constant<T>(parameters.faint) ? kIsFaint : kShows) | (value != 0 ? kAdds : 0) |
             (value >= constant<T>(parameters.lowest_ordinary) ? kIsOrdinary : 0);
  }

  static Word read(const Parameters& parameters, const Mask* start, int keys) {
    Word word;
    if (kConfig.has_vectors && keys == kCell) {
      const auto run = Packed<Mask, kCell>::load_whole(start);
      if constexpr (!kIsBool && kSame<T, f32>) {
        // Most runs of most masks need no look at each value.
        T lowest = to<T>(run[0]);
        T highest = lowest;
#pragma unroll
        for (int key = 1; key < kCell; ++key) {
          lowest = min_or_nan(lowest, to<T>(run[key]));
          highest = fmax(highest, to<T>(run[key]));
        }
        if (lowest >= constant<T>(parameters.lowest_ordinary))
          return {~0U, kShows | kIsOrdinary | (lowest != 0 || highest != 0 ? kAdds : 0)};
      }
#pragma unroll
      for (int key = 0; key < kCell; key += kIsBool ? 4 : 1) {
        if constexpr (kIsBool) {
          // The product gathers the four sign bits at the top.
          const u32 bytes = run.words[key / 4];
          word.shown |= (flag_from<u8>(bytes, 1) | bytes & kSignBits<u8>)*0x00204081 >> 28 << key;
        } else {
          word.take(parameters, key, run[key]);
        }
      }
    } else {
#pragma unroll 8
      for (int key = 0; key < keys; ++key)
        word.take(parameters, key, start[key * Index{parameters.loop.strides[kConfig.mask.number][3]}]);
    }
    if (kIsBool && word.shown != 0) word.flags = kShows;
    if (__popc(word.shown) < keys) word.flags |= kHides;
    return word;
  }
};

// Of the whole strip. The first two have a bit for each query.
enum Total { kFaintRows, kOrdinaryRows, kFromFirstCell, kToLastCell, kTotals };

FP_KERNEL(parameters) {
  __shared__ u32 totals[kTotals];
  if (threadIdx.x < kTotals) totals[threadIdx.x] = 0;
  __syncthreads();
  follow_previous_kernel(parameters.loop);
  const Loop& loop = parameters.loop;
  const auto [at] = Coordinates<3>::of(blockIdx.x, parameters.grid);
  const Mask* const strip = loop.address<kConfig.mask>({{at[0], at[1], at[2] * kCell, 0}});
  s32* const record = loop.address<kTensorAt[0]>({{at[0], at[1], at[2], 0}});
  const Strides& strides = loop.strides[kConfig.mask.number];
  const int rows = static_cast<int>(smaller<Index>(parameters.queries - at[2] * kCell, kCell));
  const int cells = parameters.cells;
  const int row_bits = parameters.row_bits;
  const int warp_cells = kWarp >> row_bits;
  const int first_row = threadIdx.x % kWarp >> (5 - row_bits);
  const int first_cell = threadIdx.x / kWarp * warp_cells;

  u32 own[kTotals] = {};
  for (int first = first_cell; first < cells; first += kThreads >> row_bits) {
    const int cell = first + (threadIdx.x & (warp_cells - 1));
    int flags = 0;
    if (cell < cells) {
      const Mask* const corner = strip + cell * Index{kCell} * strides[3];
      if (!kIsBool && parameters.guesses != 0) {
        const T value = to<T>(*corner);
        if (value != 0 && value >= constant<T>(parameters.lowest_ordinary)) flags = kShows | kHides | kAdds;
      }
      const int keys = static_cast<int>(smaller<Index>(parameters.keys - cell * Index{kCell}, kCell));
      const int end = flags == 0 ? rows : 0;
      // Loads do not pass stores, so those of several rows go first.
      constexpr int kAtOnce = sizeof(Mask) > 2 ? 1 : 4 / sizeof(Mask);
#pragma unroll 1
      for (int row = first_row; row < end; row += kAtOnce << row_bits) {
        Word words[kAtOnce];
#pragma unroll
        for (int index = 0; index < kAtOnce; ++index)
          words[index] =
              Word::read(parameters, corner + smaller(row + (index << row_bits), end - 1) * strides[2], keys);
#pragma unroll
        for (int index = 0; index < kAtOnce; ++index) {
          const int number = row + (index << row_bits);
          if (number >= end) continue;
          record[kHeader + (1 + number) * Index{cells} + cell] = static_cast<s32>(words[index].shown);
          flags |= words[index].flags;
          own[kFaintRows] |= u32{(words[index].flags & kIsFaint) != 0} << number;
          own[kOrdinaryRows] |= u32{(words[index].flags & kIsOrdinary) != 0} << number;
        }
      }
    }
    for (int distance = warp_cells; distance < kWarp; distance *= 2) flags |= shuffle_across(flags, distance);
    if (cell < cells && first_row == 0) record[kHeader + cell] = flags & ~kIsOrdinary;
    if ((flags & (kShows | kIsFaint)) == 0) continue;
    own[kFromFirstCell] = larger<u32>(own[kFromFirstCell], cells - cell);
    own[kToLastCell] = cell + 1;
  }
#pragma unroll
  for (int total = kIsBool ? kFromFirstCell : 0; total < kTotals; ++total) {
    const u32 of_warp = total < kFromFirstCell ? warp_or(own[total]) : warp_max(own[total]);
    if (threadIdx.x % kWarp == 0)
      total < kFromFirstCell ? atomicOr(&totals[total], of_warp) : atomicMax(&totals[total], of_warp);
  }
  __syncthreads();
  if (threadIdx.x < kHeader)
    record[threadIdx.x] = cells - static_cast<int>(totals[kFromFirstCell + threadIdx.x]);
  const bool needs_faint_cells = !kIsBool && (totals[kFaintRows] & ~totals[kOrdinaryRows]) != 0;
  for (int cell = threadIdx.x; needs_faint_cells && cell < cells; cell += kThreads) {
    if ((record[kHeader + cell] & kIsFaint) != 0) record[kHeader + cell] |= kShows;
  }
}
