#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::reduction {

enum class Alg : int {
  sum,
  sum_of_magnitudes,
  sum_of_squares,
  product,
  min,
  max,
  argmin,
  argmax,
  max_magnitude
};

struct Config {
  Tensor source;
  Alg alg;
  TypeId accumulator;
  Flag wide_positions;  // both launches must agree on the type of a state's index or exponent
  Flag reads_states, writes_states;
  Flag along_rows;
  int read_width;
  int unroll;  // the loads that a thread has in flight
  int reduced_rank;
};
struct Arguments {
  Count output_runs;
  Count reduced_row_length;
  Count reduced_runs;
  Count fast_threads_shift;  // log2 of how many neighbouring threads are lanes, or outputs
  Divisor output_blocks;
  Count splits;
  Count split_stride;  // between the states of two splits
  Count bypasses_cache;
  List<Divisor, 16> reduced_dims;  // the innermost is counted in runs
  List<Count, 16> reduced_strides;
};
FP_CONTRACT(reduction, reduce, Config, Arguments);

}  // namespace fuseprim::impl::gpu::reduction
