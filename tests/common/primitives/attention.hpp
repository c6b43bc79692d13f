#pragma once

#include <optional>

#include "harness/generator.hpp"

namespace fuseprim::test {

// What attention and its gradient share. An 8-bit cache has its scales under key's and value's `scales_mask`.
struct Attention {
  Tensor query;
  Tensor key;
  Tensor value;
  double scale = 0.25;
  fuseprim::causal causal = fuseprim::causal::none;
  std::optional<Tensor> mask;
  std::optional<Tensor> key_lengths;
  std::optional<dim> left;  // the window
  std::optional<dim> right;
  double softcap = 0;
  std::optional<Tensor> slopes;
  std::optional<Tensor> sinks;
  double dropout = 0;
  Seeding seeding;
  at_runtime seeding_at_runtime = at_runtime::none;
  std::optional<Tensor> query_ends;
  std::optional<Tensor> key_ends;
  std::optional<Tensor> page_table;  // entries that no query needs get junk
  std::vector<int> gradients;        // of arg::diff_mask, arg::diff_slopes and arg::diff_sinks
  bool poisons_hidden_lines = true;  // with NaN and infinities

  dims row_sizes() const { return {query.sizes.begin(), query.sizes.end() - 1}; }
  dims dst_sizes() const;
  // What the mask broadcasts to. Slopes and sinks broadcast to its first two.
  dims score_sizes() const;

  // These take dense tensors of 4 dims to another form, which is dense again.
  Attention& pack_queries(dim tokens, std::vector<Real> ends);
  Attention& pack_keys(dim tokens, std::vector<Real> ends);
  // The pages are out of order, and one is spare. Adds key lengths if the last is not full.
  Attention& page_keys(dim page_size);
};

struct AttentionSizes {
  dim batch;
  dim heads;
  dim key_heads;
  dim queries;
  dim keys;
  dim depth;
  dim value_depth = depth;
};

Attention dense_attention(const AttentionSizes& sizes, data_type type = f32, causal corner = causal::none);

// Both also pass on a tensor that is later put under arg::mask_summary.
Problem attention_problem(const Attention& attention, const Tensor& dst,
                          const std::optional<Tensor>& log_sum_exp);
// With a dense dst of the query's type, and the log-sum-exp.
Problem attention_problem(const Attention& attention);
// All tensors are dense, and dst and the log-sum-exp hold what the forward pass gives.
Problem attention_backward_problem(const Attention& attention);

// A mask that broadcasts to the scores, mostly with a pattern such as models have. `type` is the query's.
Tensor random_mask(Generator& draw, const dims& score_sizes, data_type type);
// Adds some of all that Attention has after the causal rule, to dense tensors of 4 dims. They stay dense.
Attention with_random_options(Generator& draw, Attention attention, bool has_gradient);

Problem random_attention(Generator& draw);
Problem random_attention_backward(Generator& draw);

}  // namespace fuseprim::test
