#pragma once

#include "common/candidate.hpp"

namespace fuseprim::impl {

// A running total along the epilogue's last axis, in its domain. Its other axes are collapsed.
struct ScanProblem {
  static constexpr std::array kKinds{fuseprim_scan};

  fuseprim_reduction_alg_t alg;  // sum, product, min or max
  bool exclusive;
  bool reverse;
  View src;
  // They turn a sum into a linear recurrence, in a floating-point domain: each step makes the total
  // x + factor total, or with `weighs_own_value` factor (x + total). A factor of 0 forgets even a NaN.
  std::optional<View> factors;
  bool weighs_own_value = false;
  // For an exclusive recurrence. Each result is multiplied by one, with `weighs_own_value` after x is added.
  std::optional<View> weights;
  Map epilogue;

  int64_t length() const { return epilogue.dims.back(); }
  // The strides of src, factors and weights.
  std::vector<Dims*> source_strides();
  // Whether totals keep their exponents apart. A part of a product may be out of range where no result is.
  bool has_scaled_totals() const {
    return weights || (alg == fuseprim_reduction_product && epilogue.domain != Domain::s64);
  }
  // The bits of the total of no values, in the domain. For min and max it is the far end of src's type.
  int64_t start_bits() const;
  // Whether neighbours along the axis lie closer in dst than neighbouring lines do.
  bool is_along_rows() const;
};

// The gradient of `forward`, whose epilogue is this one's. For a sum its src is diff_dst.
struct ScanGradientProblem {
  static constexpr std::array kKinds{fuseprim_scan_backward};

  ScanProblem forward;
  View diff_dst;
};

inline bool has_reductions(const ScanGradientProblem& problem) { return has_reductions(problem.forward); }
inline std::vector<Problem> stage_reductions(ScanGradientProblem& problem, ScratchpadLayout& scratchpad) {
  return stage_reductions(problem.forward, scratchpad);
}

Summary summarize(const ScanProblem& problem);
Summary summarize(const ScanGradientProblem& problem);

// The gradient as one or two scans, for either engine.
Candidate<ScanGradientProblem> gradient_by_scans();

}  // namespace fuseprim::impl
