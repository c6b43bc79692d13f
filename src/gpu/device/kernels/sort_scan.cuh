// A block replaces one digit's counts with their running sum, for groups of many tiles.
#include "kernels/indexed/sort_tile.cuh"

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Index tiles = parameters.tiles;
  Word* counts = parameters.loop.address<kConfig.counts, Word>() + s64{blockIdx.x} * (tiles + 1);
  const Index share = (tiles + kThreads - 1) / kThreads;
  const Index begin = static_cast<Index>(threadIdx.x) * share;
  const Index end = smaller(begin + share, tiles);
  Index sum = 0;
#pragma unroll 8
  for (Index tile = begin; tile < end; ++tile) sum += counts[tile];
  sum = sum_of_earlier_threads(sum);
#pragma unroll 8
  for (Index tile = begin; tile < end; ++tile) {
    const Index count = counts[tile];
    counts[tile] = sum;
    sum += count;
  }
  if (threadIdx.x == kThreads - 1) counts[tiles] = sum;
}
