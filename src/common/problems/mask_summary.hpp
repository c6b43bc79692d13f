#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

namespace fuseprim::impl {

// What a mask of attention does to each cell of 32 queries by 32 keys. Each strip of 32 queries has a record
// of s32 words:
//   2                   how many cells at its start, and at its end, hide all their keys
//   cells               the cells' flags
//   queries x cells     for each query, a word for each cell, whose bit j is set unless key j is hidden
// The last are unspecified in a cell that adds. Keys past the last count for nothing, and if the mask has one
// column, that stands for all 32.
struct MaskSummary {
  static constexpr int kCell = 32;
  static constexpr int kHeader = 2;
  // A cell may have more flags than it needs, at a cost in time.
  static constexpr int kShows = 1;
  static constexpr int kHides = 2;  // with false or -inf
  static constexpr int kAdds = 4;   // a value that is neither 0 nor -inf
  // It has its type's lowest value, which beside a row's ordinary values gives a weight of 0. That counts as
  // showing only if a row of the strip has no ordinary value, or something but the mask may hide those.
  static constexpr int kIsFaint = 8;

  Dims dims;   // [batch, heads, queries, keys], with 1 wherever the mask repeats itself
  View words;  // dense

  static Dims dims_of(const MemoryDesc& mask);
  int64_t cells() const { return ceil_div(dims[3], kCell); }
  int64_t strips() const { return ceil_div(dims[2], kCell); }
  int64_t record_words() const { return kHeader + cells() * (1 + std::min<int64_t>(dims[2], kCell)); }
  int64_t size() const { return dims[0] * dims[1] * strips() * record_words(); }
  // The words over [batch, heads, strips, cells], with the stride 0 where the mask repeats itself.
  View records() const;
};

// Values down to this are ordinary. The gap to the type's lowest is wider than any between sensible scores.
double lowest_ordinary(DataType mask);
// The type's lowest, or -inf for a type too narrow to have faint values.
double faint_value(DataType mask);

struct MaskSummaryProblem {
  static constexpr std::array kKinds{fuseprim_mask_summary};

  View mask;  // over summary.dims
  MaskSummary summary;
};

inline bool has_reductions(const MaskSummaryProblem& /*problem*/) { return false; }
inline std::vector<Problem> stage_reductions(MaskSummaryProblem& /*problem*/,
                                             ScratchpadLayout& /*scratchpad*/) {
  return {};
}

void require_mask_type(DataType type);

Summary summarize(const MaskSummaryProblem& problem);

}  // namespace fuseprim::impl
