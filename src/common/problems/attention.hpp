#pragma once

#include "common/index_range.hpp"
#include "common/problems/mask_summary.hpp"

namespace fuseprim::impl {

// Key j of batch entry b is line j % size of the page table[b, j / size].
struct Pages {
  View table;  // over [batch, keys / size]; s32 or s64, and not checked yet
  int64_t size;
  int64_t count;
};

// Weight j of a row is kept if its number of 24 bits is at least the threshold. The number's bits, from the
// highest, are bit j % 32 of the generator's words from (row * ceil(keys / 32) + j / 32) * 32 on. So a few
// words settle 32 weights.
struct Dropout {
  static constexpr int kBits = 24;

  int64_t threshold;  // from 1 to 2^24 - 1
  double scale;       // of the weights that are kept; 0 if none is
  Seeding seeding;
  std::optional<View> seed, offset;  // added at run time
  Dims row_strides;                  // number the rows, over [batch, heads, queries]
};

// What attention and its gradient share. One of the two depths may be 0; the other sizes are not.
//
// A packed tensor is like one batch entry, in which each sequence has some of the lines; `queries` or `keys`
// then counts those of all sequences. A mask has the lines of the tensors. All else counts from a sequence's
// start. Lines past the last end belong to no sequence: they see no key, and have no part in any gradient.
struct Attention {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  double scale;
  fuseprim_causal_t causal;
  View query;     // over query_rows(depth)
  Operand key;    // over key_rows(depth). Its scales do not vary along the depth, and it has no zero point.
  Operand value;  // the same, over key_rows(value_depth)
  std::optional<View> mask;                 // over query_rows(keys)
  std::optional<MaskSummary> mask_summary;  // see `with_mask_summary`
  std::optional<View> key_lengths;          // over [batch]; not clamped yet
  std::optional<View> query_ends;           // over [batch]; not checked yet
  std::optional<View> key_ends;
  std::optional<Pages> pages;
  // How far a query sees to either side of its position; less than the greater of `queries` and `keys`.
  std::optional<int64_t> left;
  std::optional<int64_t> right;  // 0 if it is causal
  double softcap = 0;
  std::optional<View> slopes;  // over query_rows(1), the same for all of a head's queries
  std::optional<View> sinks;   // the same
  std::optional<Dropout> dropout;

  // The query heads that share one key head. They are neighbours.
  int64_t group() const { return heads / key_heads; }
  Dims query_rows(int64_t columns) const { return {query_ends ? 1 : batch, heads, queries, columns}; }
  Dims key_rows(int64_t columns) const {
    if (pages) return {pages->count, key_heads, pages->size, columns};
    return {key_ends ? 1 : batch, key_heads, keys, columns};
  }
  bool is_packed() const { return query_ends || key_ends; }
  // Query i has the position i, or else i + its sequence's keys - its sequence's queries.
  bool counts_from_top_left() const { return causal == fuseprim_causal_top_left; }
  bool adds_mask() const { return mask && mask->type != fuseprim_bool; }
  // Whether faint values of the mask may be passed over.
  bool hides_only_by_mask() const { return !left && !right && !key_lengths && !is_packed(); }
  int64_t mean_queries() const { return query_ends ? ceil_div(queries, batch) : queries; }
  int64_t mean_keys() const { return key_ends ? ceil_div(keys, batch) : keys; }
  // About how many scores are not hidden by the causal rule or the window.
  double scores() const;
};

struct AttentionProblem : Attention {
  static constexpr std::array kKinds{fuseprim_attention};

  std::optional<View> log_sum_exp;  // over query_rows(1)
  Map epilogue;                     // over query_rows(value_depth)
};

struct AttentionBackwardProblem : Attention {
  static constexpr std::array kKinds{fuseprim_attention_backward};
  // Beside a mask that adds, a log-sum-exp of a greater magnitude may have lost the sum to rounding, and its
  // row's weights are normalized again. Any other is taken as it is, and so may also cover keys that are not
  // given.
  static constexpr int kMostTrusted = 1024;

  View dst;
  View log_sum_exp;  // over query_rows(1)
  View diff_dst;
  View diff_key;
  View diff_value;
  // These are sums along the axes where they have the stride 0.
  std::optional<View> diff_mask;    // over query_rows(keys)
  std::optional<View> diff_slopes;  // over query_rows(1)
  std::optional<View> diff_sinks;   // the same
  Map epilogue;                     // diff_query's
};

Summary summarize(const AttentionProblem& problem);
Summary summarize(const AttentionBackwardProblem& problem);

// Only the pages of keys that some query sees, the mask aside, have to exist.
IndexRange page_range(const Attention& problem);
// An end's own lowest is the end before it.
IndexRange end_range(fuseprim_primitive_kind_t kind, const Attention& problem, bool of_keys);

// If there is a mask whose summary the caller did not give, gives that a place in the scratchpad. The result
// must then run first.
std::optional<MaskSummaryProblem> with_mask_summary(Attention& problem, ScratchpadLayout& scratchpad);

// Turns a depth of 0 into a depth of 1 over zeros, whose results go to the scratchpad, so that no kernel
// needs that case. Gives the map that must first write the zero, if there was such a depth.
std::optional<Map> fill_empty_depth(AttentionProblem& problem, ScratchpadLayout& scratchpad);
std::optional<Map> fill_empty_depth(AttentionBackwardProblem& problem, ScratchpadLayout& scratchpad);

}  // namespace fuseprim::impl
