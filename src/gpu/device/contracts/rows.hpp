#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::rows {

inline constexpr int kLargestCluster = 8;
inline constexpr int kStateValues = 4;

enum class Operation : int {
  softmax,
  log_softmax,
  normalization,
  identity,
  softmax_backward,
  log_softmax_backward,
  normalization_backward
};

struct Operands {
  Tensor src, diff_dst, weights, mean, variance, states, diff_bias, diff_weights;
  Operation operation;
  Flag is_centered;
  Flag has_given_statistics;
  Flag reads_statistics;
  Flag weights_vary;  // within a row, like the next
  Flag statistics_vary;
};

// How the loop is walked, and how threads share it. kernels/rows/threads.cuh explains the terms.
struct Walk {
  int kept_rank = 0;
  Flag along_rows = true;
  Flag is_ragged = false;
  int margin = 0;
  Flag wraps = false;
  Flag is_staged = false;  // a block's lines of src, diff_dst and dst pass through shared memory
};
struct Sharing {
  int slots;
  int inner_lanes;
  int runs;       // that a thread holds at a time
  int sure_runs;  // of those, which every lane has
  int batch;      // runs whose epilogue inputs are loaded ahead
  Flag keeps_column;
  Flag unpacks_again;
  Flag is_clustered;
  Flag sums_over_rows;
};
// Without scales there is no quantizer. common/problems/quantizer.hpp has the terms.
struct QuantizerConfig {
  Tensor target, scales, zero_points;
  int group_runs;  // 0 if a block is a whole row
};
using Config = Joined<Operands, Walk, Sharing, QuantizerConfig>;

struct ScaleRule {
  Real reach, lowest, highest, least_scale, least_normal_scale, largest_scale;
  Count spare_bits;
};

struct Arguments {
  Count row_runs, value_runs;
  Divisor row_blocks, parts;
  Count blocks;
  Count chunks;       // of each part
  Count part_stride;  // between partial results
  Real share;         // 1 over the number of values in a row
  Real epsilon;
  Count zero = 0;        // which the compiler cannot see through
  Count lines_per_step;  // with keeps_column
  ScaleRule rule;
};
FP_CONTRACT(rows, rows_resident, Config, Arguments);
FP_CONTRACT(rows, rows_gather, Config, Arguments);
FP_CONTRACT(rows, rows_merge, Config, Arguments);
FP_CONTRACT(rows, rows_apply, Config, Arguments);

}  // namespace fuseprim::impl::gpu::rows
