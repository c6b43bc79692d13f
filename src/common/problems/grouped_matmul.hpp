#pragma once

#include "common/index_range.hpp"
#include "common/problem.hpp"

namespace fuseprim::impl {

// Group e has the rows from ends[e - 1] to before ends[e]. An end that is below the one before it, or past
// `rows`, is out of range.
struct RowGroups {
  fuseprim_primitive_kind_t primitive;
  int64_t count;
  int64_t rows;
  View ends;  // over [count]
  // Over [rows]: src's row for each, from the end if it is negative. Those past the last end are not read.
  std::optional<View> indices;
  int64_t src_rows;

  IndexRange range_of_ends(int64_t previous = 0) const {
    return {primitive, FUSEPRIM_ARG_ENDS, previous, rows};
  }
  IndexRange range_of_indices() const { return {primitive, FUSEPRIM_ARG_INDICES, -src_rows, src_rows - 1}; }
};

// Sums are of the epilogue's domain, which is a floating-point one. Scales and the bias are not in the
// epilogue, since they go by group.
struct GroupedMatmulProblem {
  static constexpr std::array kKinds{fuseprim_grouped_matmul};

  RowGroups groups;
  int64_t k;                 // may be 0
  Operand src;               // over [src_rows, k]
  Operand weights;           // over [count, k, n]
  std::optional<View> bias;  // over [count, n]; of a real type that is not narrow
  Map epilogue;              // over [rows, n]

  int64_t n() const { return epilogue.dims.back(); }
};

// Both tensors are of floating-point types that are not narrow.
struct GroupedGradientProblem {
  static constexpr std::array kKinds{fuseprim_grouped_matmul_backward_weights};

  RowGroups groups;  // whose rows may be 0
  std::optional<View>
      src;        // over [src_rows, k]. For the bias's gradient it is absent, and one column of ones.
  View diff_dst;  // over [rows, n]
  Map epilogue;   // over [count, k, n]

  int64_t k() const { return epilogue.dims[1]; }
  int64_t n() const { return epilogue.dims[2]; }
};

Summary summarize(const GroupedMatmulProblem& problem);
Summary summarize(const GroupedGradientProblem& problem);

}  // namespace fuseprim::impl
