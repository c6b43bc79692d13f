// One block's entries in a pass of the radix sort. Each warp has neighbours, which its lanes take in turn.
#pragma once

#include "kernels/indexed/entries.cuh"
#include "kernels/indexed/peers.cuh"

using Word = TypeOf<kTensorAt[0].type>;

inline constexpr int kWarps = kThreads / kWarp;

inline Index sum_of_earlier_threads(Index value) {
  struct Totals {
    Index of_warp[kWarps];
  };
  Totals& totals = in_shared_memory<Totals>();
  Index sum = value;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const Index earlier = __shfl_up_sync(~0U, sum, distance);
    if (lane() >= distance) sum += earlier;
  }
  __syncthreads();
  if (lane() == kWarp - 1) totals.of_warp[warp()] = sum;
  __syncthreads();
  for (int earlier = 0; earlier < warp(); ++earlier) sum += totals.of_warp[earlier];
  return sum - value;
}

struct SortTile {
  Index group;
  Index number;  // in the group
  Index first_key;
  Index first;  // entry
  int count;
  // Keys count from the group's first. Those past the tile's end are all ones, and so stay last.
  Wrapping<Word> keys[kSortedByThread];
  Word positions[kSortedByThread];

  static int slot_of(int item) { return (warp() * kSortedByThread + item) * kWarp + lane(); }
  int digit(int item, int bit) const { return static_cast<int>(keys[item] >> bit) & (kDigits - 1); }

  explicit SortTile(const Parameters& parameters) : group(blockIdx.x) {
    number = take_remainder(group, parameters.tiles);
    first_key = group * parameters.group_keys;
    const Index group_first = group * parameters.group_entries;
    first = group_first + number * kSortTile;
    const Index in_group = smaller<Index>(parameters.group_entries, parameters.entries - group_first);
    count = valid_in_run(in_group - number * kSortTile, kSortTile);
    if (parameters.first_bit == 0) {
      make_keys(parameters);
    } else {
      load_keys(parameters.loop);
    }
  }

  Word* counts_of_digit(const Parameters& parameters) const {
    return parameters.loop.address<kConfig.counts, Word>() +
           (s64{group} * kDigits + threadIdx.x) * (parameters.tiles.value + 1);
  }

 private:
  void make_keys(const Parameters& parameters) {
    GivenIndex indices[kSortedByThread];
#pragma unroll
    for (int item = 0; item < kSortedByThread; ++item) {
      const Index entry = first + smaller(slot_of(item), count - 1);
      indices[item] = *index_at(Place::of(entry, parameters.loop.dims), parameters.loop);
    }
#pragma unroll
    for (int item = 0; item < kSortedByThread; ++item) {
      Index batch = first + smaller(slot_of(item), count - 1);
      positions[item] = take_remainder(batch, parameters.length);
      Index index = checked(indices[item], parameters);
      if (index < 0 || index == parameters.padding) index = parameters.span - 1;
      keys[item] = slot_of(item) < count ? batch * parameters.span + index - first_key : -1;
    }
  }

  void load_keys(const Loop& loop) {
#pragma unroll
    for (int item = 0; item < kSortedByThread; ++item) {
      const Index entry = first + smaller(slot_of(item), count - 1);
      const Word key = loop.address<kConfig.keys, Word>()[entry];
      keys[item] = slot_of(item) < count ? key - first_key : -1;
      positions[item] = loop.address<kConfig.positions, Word>()[entry];
    }
  }
};
