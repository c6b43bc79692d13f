// A pass of a stable radix sort. A block sorts its tile by one digit in shared memory, and then writes each
// digit's entries after those of the earlier tiles. A group of one tile takes all its passes here.
#include "kernels/indexed/sort_tile.cuh"

struct Shared {
  Wrapping<Word> keys[kSortTile];
  Word positions[kSortTile];
  u16 slots[kWarps][kDigits];  // first a count, and then the first slot of the warp's entries with the digit
  Index shifts[kDigits];       // from a slot to an entry of the group
};

// Leaves the tile in shared memory, and gives the first slot of this thread's digit.
inline int sort_by_digit(const SortTile& tile, int bit, Shared& shared) {
  u16(&slots)[kDigits] = shared.slots[warp()];
  for (int digit = lane(); digit < kDigits; digit += kWarp) slots[digit] = 0;
  int ranks[kSortedByThread];
#pragma unroll
  for (int item = 0; item < kSortedByThread; ++item) {
    const int digit = tile.digit(item, bit);
    const u32 peers = lanes_with<kDigitBits>(digit);
    __syncwarp();
    ranks[item] = slots[digit] + __popc(earlier_of(peers));
    __syncwarp();
    if (peers >> lane() == 1) slots[digit] = static_cast<u16>(ranks[item] + 1);
  }
  __syncthreads();

  int counts[kWarps];
  int total = 0;
#pragma unroll
  for (int each = 0; each < kWarps; ++each) total += counts[each] = shared.slots[each][threadIdx.x];
  const int first = static_cast<int>(sum_of_earlier_threads(total));
#pragma unroll
  for (int each = 0, slot = first; each < kWarps; slot += counts[each++])
    shared.slots[each][threadIdx.x] = static_cast<u16>(slot);
  __syncthreads();

#pragma unroll
  for (int item = 0; item < kSortedByThread; ++item) {
    const int slot = slots[tile.digit(item, bit)] + ranks[item];
    shared.keys[slot] = tile.keys[item];
    shared.positions[slot] = tile.positions[item];
  }
  __syncthreads();
  return first;
}

// Where in the group this tile's entries with this thread's digit begin.
inline Index start_of_digit(const SortTile& tile, const Parameters& parameters) {
  const Word* counts = tile.counts_of_digit(parameters);
  Index earlier = 0;
  Index total = 0;
  if (parameters.has_scanned_counts != 0) {
    earlier = counts[tile.number];
    total = counts[parameters.tiles.value];
  } else {
#pragma unroll 8
    for (int other = 0; other < parameters.tiles; ++other) {
      total += counts[other];
      earlier += other < tile.number ? counts[other] : 0;
    }
  }
  return sum_of_earlier_threads(total) + earlier;
}

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  Shared& shared = in_shared_memory<Shared>();
  SortTile tile(parameters);
  Index start = 0;
  if constexpr (kConfig.counts) start = start_of_digit(tile, parameters);
  int bit = parameters.first_bit;
  for (;; bit += kDigitBits) {
    const int first_slot = sort_by_digit(tile, bit, shared);
    shared.shifts[threadIdx.x] = kConfig.counts ? start - first_slot : 0;
#pragma unroll
    for (int item = 0; item < kSortedByThread; ++item) {
      tile.keys[item] = shared.keys[SortTile::slot_of(item)];
      tile.positions[item] = shared.positions[SortTile::slot_of(item)];
    }
    if (kConfig.counts || bit + kDigitBits >= parameters.end_bit) break;
  }
  __syncthreads();

  const Index group_first = tile.first - tile.number * kSortTile;
#pragma unroll
  for (int item = 0; item < kSortedByThread; ++item) {
    if (SortTile::slot_of(item) >= tile.count) continue;
    const Index entry = group_first + shared.shifts[tile.digit(item, bit)] + SortTile::slot_of(item);
    parameters.loop.address<kTensorAt[0]>()[entry] = static_cast<Word>(tile.keys[item] + tile.first_key);
    parameters.loop.address<kConfig.sorted_positions>()[entry] = tile.positions[item];
  }
}
