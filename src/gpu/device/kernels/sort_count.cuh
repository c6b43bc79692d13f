// Counts each digit in a tile.
#include "kernels/indexed/sort_tile.cuh"

FP_KERNEL(parameters) {
  auto& counts = in_shared_memory<int[kDigits]>();
  counts[threadIdx.x] = 0;
  __syncthreads();
  follow_previous_kernel(parameters.loop);
  const SortTile tile(parameters);
#pragma unroll
  for (int item = 0; item < kSortedByThread; ++item) {
    if (SortTile::slot_of(item) < tile.count) atomicAdd(&counts[tile.digit(item, parameters.first_bit)], 1);
  }
  __syncthreads();
  tile.counts_of_digit(parameters)[tile.number] = counts[threadIdx.x];
}
