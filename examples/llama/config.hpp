// What Hugging Face's config.json says of a Llama, a Mistral or a Qwen2.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace llama {

struct Config {
  int64_t vocabulary;
  int64_t layers;
  int64_t width;
  int64_t inner_width;
  int64_t heads;
  int64_t kv_heads;
  int64_t depth;  // of a head
  int64_t longest_context;
  int64_t window;  // of the keys that a query sees; 0 for all
  double epsilon;
  bool has_tied_head;
  bool has_qkv_bias;
  bool has_output_bias;
  bool has_mlp_bias;
  std::vector<float> frequencies;  // of the rotary embedding
};

Config read_config(const std::filesystem::path& path);

}  // namespace llama
