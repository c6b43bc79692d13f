// A warp replaces one digit's counts with their running sum, for groups of many tiles.
#include "kernels/indexed/sort_tile.cuh"

FP_KERNEL(parameters) {
  constexpr int kUnroll = 8;
  follow_previous_kernel();
  const Index tiles = parameters.tiles;
  const s64 line = s64{blockIdx.x} * (kThreads / kWarp) + warp();
  Word* counts = parameters.loop.address<kConfig.counts, Word>() + line * (tiles + 1);
  Word total = 0;
  for (Index first = lane(); first - lane() < tiles; first += kUnroll * kWarp) {
    Word loaded[kUnroll];
#pragma unroll
    for (int step = 0; step < kUnroll; ++step)
      loaded[step] = first + step * kWarp < tiles ? counts[first + step * kWarp] : 0;
#pragma unroll
    for (int step = 0; step < kUnroll; ++step) {
      const Word sum = sum_up_to_lane(loaded[step]);
      if (first + step * kWarp < tiles) counts[first + step * kWarp] = total + sum - loaded[step];
      total += sum_across<kWarp>(loaded[step]);
    }
  }
  if (lane() == 0) counts[tiles] = total;
}
