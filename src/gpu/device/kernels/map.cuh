// Streams tensors whose inner strides agree. Each thread loads several runs before it computes any.
#include "expression/epilogue.cuh"

inline Run run_at(Index number, const Parameters& parameters) {
  if constexpr (kTensorAt[0].access == Access::flat) {
    Run run{};
    run.flat = number * kWidth;
    run.valid = valid_in_run(parameters.elements - run.flat);
    return run;
  } else {
    return run_in_row(number, parameters.loop);
  }
}

// Maps with one expression, such as those of a concat. Those that are not needed start past the last block.
struct Pieces {
  Parameters at[kLoop.pieces];
};

FP_KERNEL_TAKING(Pieces, pieces) {
  int piece = 0;
#pragma unroll
  for (int step = kLoop.pieces / 2; step > 0; step /= 2)
    piece += blockIdx.x >= pieces.at[piece + step].first_block.value ? step : 0;
  const Parameters& parameters = pieces.at[piece];
  const Index block = static_cast<Index>(blockIdx.x) - (kLoop.pieces > 1 ? Index{parameters.first_block} : 0);
  follow_previous_kernel(pieces.at[0].loop);
  const Index first = block * (kThreads * kConfig.unroll) + static_cast<Index>(threadIdx.x);
  const Index count = parameters.runs;
  Run runs[kConfig.unroll];
  Inputs inputs[kConfig.unroll];
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    if (first + step * kThreads >= count) break;
    runs[step] = run_at(first + step * kThreads, parameters);
    inputs[step].load(parameters.loop, runs[step]);
  }
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    if (first + step * kThreads >= count) break;
    finish_run(parameters.loop, runs[step], inputs[step], NoResult{});
  }
}
