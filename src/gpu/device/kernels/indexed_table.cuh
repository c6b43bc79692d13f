// Sums of single elements along a short axis, with no sort. A warp goes through one list in order, and adds
// into a table of its own in shared memory.
#include "kernels/indexed/peers.cuh"
#include "kernels/indexed/terms.cuh"

struct Table {
  Term sums[1 << kConfig.index_bits];
  bool is_named[kConfig.fills ? 1 : 1 << kConfig.index_bits];
};

// Lanes with the same index add up their terms as a tree, by jumping from peer to peer.
inline void add_to_table(Table& table, int index, Term term) {
  // An index of -1, which is dropped, differs from all others in the top bit.
  const u32 peers = lanes_with<kConfig.index_bits + 1>(index);
  const u32 later = peers & (~1U << lane());
  int next = later == 0 ? lane() : lowest_bit(later);
  while (in_any_lane(next != lane())) {
    const Term more = __shfl_sync(~0U, term, next);
    const int after = __shfl_sync(~0U, next, next);
    if (next != lane()) term = binary_add(term, more);
    next = after == next ? lane() : after;
  }
  if (index >= 0 && earlier_of(peers) == 0) {
    table.sums[index] = binary_add(table.sums[index], term);
    if constexpr (!kConfig.fills) table.is_named[index] = true;
  }
  __syncwarp();
}

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  Table& table = reinterpret_cast<Table*>(dynamic_shared_memory<kSharedBytes>())[warp()];
  Index line = static_cast<Index>(blockIdx.x) * (kThreads / kWarp) + warp();
  if (line >= parameters.runs) return;
  const Index batch = take_remainder(line, parameters.units);
  Run run = run_among_axes<kConfig.slice_axis>(line, loop);
  set_axes<1, kConfig.list_axis>(run.place, batch, loop);
  const int size = static_cast<int>(parameters.size);
  for (int index = lane(); index < size; index += kWarp) {
    table.sums[index] = 0;
    if constexpr (!kConfig.fills) table.is_named[index] = false;
  }
  __syncwarp();
  follow_previous_kernel(parameters.loop);

  for (Index first = lane(); first - lane() < parameters.length; first += kConfig.unroll * kWarp) {
    GivenIndex indices[kConfig.unroll];
    Update updates[kConfig.unroll];
#pragma unroll
    for (int step = 0; step < kConfig.unroll; ++step) {
      const Index position = smaller<Index>(first + step * kWarp, parameters.length - 1);
      indices[step] = index_in_list(run.place, position, loop);
      updates[step] = Update::at(run, position, loop);
    }
#pragma unroll
    for (int step = 0; step < kConfig.unroll; ++step) {
      const int index = static_cast<int>(checked(indices[step], parameters));
      const bool is_kept = first + step * kWarp < parameters.length && index != parameters.padding;
      add_to_table(table, is_kept ? index : -1, updates[step][0]);
    }
  }

  // The inputs of several targets are on their way at once.
  for (int first = lane(); first < size; first += kConfig.finished * kWarp) {
    Inputs inputs[kConfig.finished];
    const auto is_written = [&](int step) {
      const int index = run.place.at[0] = first + step * kWarp;
      return index < size && (kConfig.fills || table.is_named[index]);
    };
#pragma unroll
    for (int step = 0; step < kConfig.finished; ++step) {
      if (is_written(step)) inputs[step].load(loop, run);
    }
#pragma unroll
    for (int step = 0; step < kConfig.finished; ++step) {
      if (is_written(step))
        finish_run(loop, run, inputs[step], [&](int) { return table.sums[run.place.at[0]]; });
    }
  }
}
