#pragma once

#include "common/dispatch/description.hpp"
#include "common/problems/attention.hpp"

// The checks and declarations that attention and its gradient share.
namespace fuseprim::impl::attention {

struct Given {
  double scale;
  const fuseprim_attention_params_t& params;
  const MemoryDesc& query;
  const MemoryDesc& key;
  const MemoryDesc& value;
  const MemoryDesc* mask;
  const MemoryDesc* key_lengths;
};

Attention declare_inputs(Describer& describer, const Given& given);

void require_float(int id, const MemoryDesc& desc);

// Makes a view over a packed tensor's [tokens, heads, depth] one over [1, heads, tokens, depth].
View as_lines(View view);
// Makes a tensor that broadcasts to [batch, heads] one over query_rows(1).
View for_each_head(View view, int id, const MemoryDesc& desc, const Attention& problem);

}  // namespace fuseprim::impl::attention
