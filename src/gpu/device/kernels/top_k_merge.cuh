// Merges a line's sorted lists in pairs, as far as the first k. A block makes one tile of a merger.
#include "kernels/top_k/merging.cuh"
#include "ptx/redux.cuh"

constexpr int kTile = kThreads * kConfig.items;

struct Pair {
  const Entry* left;  // and the right list after it
  Index left_length;
  Index right_length;

  // How many of the merger's first `count` come from the left list. The warp probes 32 places at a time.
  Index from_left(Index count) const {
    const Entry* right = left + left_length;
    Index low = larger<Index>(count - right_length, 0);
    for (Index high = smaller(count, left_length); low < high;) {
      const Index step = (high - low + kWarp - 1) / kWarp;
      const Index probe = low + step * static_cast<Index>(threadIdx.x % kWarp + 1) - 1;
      const bool is_taken = probe < high && left[probe].precedes(right[count - 1 - probe]);
      low += step * static_cast<Index>(warp_sum(is_taken ? 1 : 0));
      high = smaller(high, low + step - 1);
    }
    return low;
  }
};

FP_KERNEL(parameters) {
  const int thread = static_cast<int>(threadIdx.x);
  auto merger = static_cast<Index>(blockIdx.x);
  const Index begin = take_remainder(merger, parameters.tiles) * kTile;
  const Line line{parameters, take_remainder(merger, parameters.lines)};
  const Index longest = parameters.given_list_length;
  const Index rest = parameters.given_length - merger * longest * 2;
  const Index left_length = smaller(rest, longest);
  const Pair pair{line.given() + merger * longest * 2, left_length, smaller(rest - left_length, longest)};
  const int count =
      valid_in_run(smaller<Index>(left_length + pair.right_length, parameters.list_length) - begin, kTile);
  if (count <= 0) return;

  follow_previous_kernel(parameters.loop);
  __shared__ Index bounds[2];
  if (const int warp = thread / kWarp; warp < 2) {
    const Index bound = pair.from_left(begin + warp * count);
    if (thread % kWarp == 0) bounds[warp] = bound;
  }
  __syncthreads();
  __shared__ Entry room[2][SharedEntries::room_for(kTile)];
  const SharedEntries given{room[0]};
  const SharedEntries merged{room[1]};
  const int middle = static_cast<int>(bounds[1] - bounds[0]);
  const Entry* left = pair.left + bounds[0];
  const Entry* right = pair.left + left_length + (begin - bounds[0]);
#pragma unroll
  for (int item = 0; item < kConfig.items; ++item) {
    const int at = item * kThreads + thread;
    if (at < count) given[at] = at < middle ? left[at] : right[at - middle];
  }
  __syncthreads();
  if (const int at = thread * kConfig.items; at < count)
    merge_stretch(given, merged, 0, middle, count, at, kConfig.items);
  __syncthreads();
#pragma unroll 4
  for (int at = thread; at < count; at += kThreads)
    line.keep(merger * parameters.list_length + begin + at, merged[at]);
}
