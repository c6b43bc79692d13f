// One step of a radix sort, from the lowest digit up. A first launch counts each tile's digits. Once those
// are scanned, a second orders the tile by digit in shared memory, and scatters it.
#include "kernels/top_k/entries.cuh"
#include "ptx/redux.cuh"
#include "ptx/warp.cuh"

constexpr int kItems = kConfig.items;
constexpr int kTile = kThreads * kItems;
constexpr int kWarps = kThreads / kWarp;
static_assert(kThreads == kDigits, "a thread looks after one digit");

inline u32 lanes_with_same(u32 digit) {
  u32 lanes = ~0U;
#pragma unroll
  for (u32 bit = 1; bit < kDigits; bit *= 2) {
    const u32 having = warp_ballot((digit & bit) != 0);
    lanes &= (digit & bit) != 0 ? having : ~having;
  }
  return lanes;
}

inline int sum_of_earlier_threads(int own) {
  int before = 0;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int other = shuffle_across(own, distance);
    before += (threadIdx.x & distance) != 0 ? other : 0;
    own += other;
  }
  __shared__ int of_warps[kWarps];
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  const u32 lane = threadIdx.x % kWarp;
  return before + static_cast<int>(warp_sum(lane < threadIdx.x / kWarp ? of_warps[lane] : 0));
}

// A warp has a stretch of the tile, in which a thread's items are 32 apart.
struct Tile {
  int size;
  u32 shift;
  Entry entries[kItems];

  static int place_of(int item) {
    return static_cast<int>((threadIdx.x / kWarp * kItems + item) * kWarp + threadIdx.x % kWarp);
  }
  u32 digit_of(const Entry& entry) const { return static_cast<u32>(~entry.key >> shift) % kDigits; }

  // Empty entries fill it up. They have the last digit, and so stay at the end.
  void load(const Line& line, Index first) {
    if (size == kTile) {
#pragma unroll
      for (int item = 0; item < kItems; ++item) entries[item] = line.entry(first + place_of(0), item * kWarp);
      return;
    }
#pragma unroll
    for (int item = 0; item < kItems; ++item)
      entries[item] = place_of(item) < size ? line.entry(first + place_of(item)) : Entry{};
  }

  // Of this thread's digit.
  int count() const {
    __shared__ int counts[kDigits];
    counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (const Entry& entry : entries) atomicAdd(&counts[digit_of(entry)], 1);
    __syncthreads();
    return counts[threadIdx.x];
  }

  // `rank` is that of the tile's first entry with this thread's digit, in the line.
  void scatter(const Line& line, Index rank) const {
    __shared__ int starts[kWarps][kDigits];
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) starts[warp][threadIdx.x] = 0;
    __syncthreads();
    int* const of_warp = starts[threadIdx.x / kWarp];
    int earlier[kItems];  // entries of the warp with the same digit
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const u32 digit = digit_of(entries[item]);
      const u32 peers = lanes_with_same(digit);
      earlier[item] = of_warp[digit] + __popc(peers & ((1U << threadIdx.x % kWarp) - 1));
      __syncwarp();
      if (peers >> threadIdx.x % kWarp == 1) of_warp[digit] = earlier[item] + 1;
      __syncwarp();
    }
    __syncthreads();

    int total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) total += starts[warp][threadIdx.x];
    int start = sum_of_earlier_threads(total);
    __shared__ Index distances[kDigits];  // from a place in the ordered tile to its rank
    distances[threadIdx.x] = rank - start;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const int count = starts[warp][threadIdx.x];
      starts[warp][threadIdx.x] = start;
      start += count;
    }
    __syncthreads();

    __shared__ Entry ordered[kTile];
#pragma unroll
    for (int item = 0; item < kItems; ++item)
      ordered[of_warp[digit_of(entries[item])] + earlier[item]] = entries[item];
    __syncthreads();
#pragma unroll 4
    for (int at = static_cast<int>(threadIdx.x); at < size; at += kThreads) {
      const Entry entry = ordered[at];
      const Index own_rank = distances[digit_of(entry)] + at;
      if (own_rank < line.parameters.kept_length) line.keep(own_rank, entry);
    }
  }
};

FP_KERNEL(parameters) {
  auto number = static_cast<Index>(blockIdx.x);
  const Index in_line = take_remainder(number, parameters.tiles);
  const Line line{parameters, number};
  auto* const count = parameters.loop.address<kConfig.counts>() +
                      (s64{number} * kDigits + threadIdx.x) * parameters.tiles.value + in_line;
  Tile tile;
  tile.size = valid_in_run(parameters.given_length - in_line * kTile, kTile);
  tile.shift = static_cast<u32>(parameters.shift);
  follow_previous_kernel(parameters.loop);
  tile.load(line, in_line * kTile);
  if constexpr (kConfig.scatters) {
    tile.scatter(line, static_cast<Index>(*count));
  } else {
    *count = tile.count();
  }
}
