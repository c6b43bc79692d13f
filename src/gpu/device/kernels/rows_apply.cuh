// Computes results from settled States, or from given statistics. It goes backwards, and so starts with what
// the kernel that gathered those has left in L2.
#include "kernels/rows/results.cuh"

FP_KERNEL(parameters) {
  Index part = parameters.blocks - 1 - static_cast<Index>(blockIdx.x);
  const Rows rows(parameters, take_remainder(part, parameters.row_blocks));
  if (!Totals::kExist && !rows.start.exists) return;
  follow_previous_kernel(parameters.loop);
  const KnownRows known(rows);
  State states[kOwnRows] = {};
#pragma unroll
  for (int row = 0; States::kExists && row < kOwnRows; ++row)
    states[row] = *reinterpret_cast<const State*>(States::address(rows, rows.start, row));

  Totals totals;
  const Index chunks = parameters.chunks;
  for (Index index = chunks - 1; index >= 0; --index) {
    Chunk chunk(rows, part * chunks + index);
    Results results(chunk);
    chunk.complete();
    results.store(states, known, totals);
  }
  totals.store(rows, part);
}
