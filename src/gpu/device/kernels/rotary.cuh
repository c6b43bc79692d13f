// A thread rotates kWidth pairs, which make two runs. The loop counts pairs, in runs.
#include "expression/epilogue.cuh"

constexpr bool kIsInterleaved = kConfig.is_interleaved;

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  if (thread_number() >= parameters.threads) return;
  const Loop& loop = parameters.loop;
  Run pairs = run_in_row(thread_number(), loop);
  pairs.valid = kWidth;
  const auto cosines = load_run<kConfig.cos>(loop, pairs);
  const auto sines = load_run<kConfig.sin>(loop, pairs);
  Run runs[2] = {pairs, pairs};
  RunOf<kConfig.src> values[2];
  Inputs inputs[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    runs[side].place.inner() +=
        kIsInterleaved ? pairs.place.inner() + side * kWidth : side * parameters.pairs;
    values[side] = load_run<kConfig.src>(loop, runs[side]);
    inputs[side].load(loop, runs[side]);
  }
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    finish_run(loop, runs[side], inputs[side], [&](int element) {
      // Both count through the two runs.
      const int own = side * kWidth + element;
      const int other = own ^ (kIsInterleaved ? 1 : kWidth);
      const int pair = kIsInterleaved ? own / 2 : element;
      const T along = binary_mul(to<T>(values[side][element]), to<T>(cosines[pair]));
      const T across = binary_mul(to<T>(values[other / kWidth][other % kWidth]), to<T>(sines[pair]));
      return (own < other) != (kConfig.is_backward != 0) ? binary_sub(along, across)
                                                         : binary_add(along, across);
    });
  }
}
