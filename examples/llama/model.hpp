// One graph that takes prompts and single tokens alike, and samples what follows them.
#pragma once

#include <fuseprim/graph.hpp>

#include "weights.hpp"

namespace llama {

constexpr fp::dim kPageSize = 16;

struct Sampling {
  double temperature = 0;  // 0 takes the likeliest token
  int64_t top_k = 40;
  double top_p = 1;
  int64_t seed = 0;
};

struct ModelOptions {
  fp::data_type activations;
  fp::dim pages;  // of the cache
  fp::dim pages_per_sequence;
  Sampling sampling;
};

// The graph's sizes are the number of sequences, and of the new tokens of each. Its arguments are
//
//   - a row of s64 for each sequence, so that one copy brings a step to the device: the step's number, the
//     sequence's new length, its page table, and then each new token with its position and its cache line
//   - each layer's cache, of [pages * kPageSize, 2 * kv_heads, depth], with a line's keys before its values
//   - the next token of each sequence, which is the output
fp::graph build_model(const Device& device, const Config& config, const Weights& weights,
                      const ModelOptions& options);

}  // namespace llama
