#pragma once

#include "common/problems/scan.hpp"

namespace fuseprim::impl::cpu {

// A matrix of the domain's type with dense rows, whose lines go on from their carries.
struct ScanBlock {
  const void* values;
  const void* factors;  // of a recurrence, like the next
  const void* weights;
  void* results;        // may be the values or the factors
  void* carries;        // one for each line, in whole vectors; they end up as the totals
  int64_t value_pitch;  // in elements
  int64_t factor_pitch;
  int64_t weight_pitch;
  int64_t result_pitch;
  int64_t rows;
  int64_t columns;
  bool exclusive;
  bool reverse;
  bool weighs_own_value;
};

using ScanKernel = void (*)(const ScanBlock& block);

// The lines are the block's rows, or its columns.
ScanKernel scan_kernel(const ScanProblem& problem, bool along_rows);
// For a problem with scaled totals. Its carries are Scaled.
ScanKernel scaled_scan_kernel(const ScanProblem& problem, bool along_rows);

}  // namespace fuseprim::impl::cpu
