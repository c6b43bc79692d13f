#include "config.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "json.hpp"

namespace llama {
namespace {

void require(bool holds, const std::string& complaint) {
  if (!holds) throw std::runtime_error(complaint);
}

bool has(const Json& json, const std::string& key) { return json.contains(key) && !json[key].is_null(); }

// Without a fallback, the key must be there.
template <class T>
T get(const Json& json, const std::string& key, const std::optional<T>& fallback = {}) {
  if (!has(json, key)) {
    if (!fallback) throw std::runtime_error(key + " is missing");
    return *fallback;
  }
  const Json& value = json[key];
  const std::string found = key + " is " + value.dump();
  if constexpr (std::is_same_v<T, int64_t>) {
    require(value.is_number_integer() && value > 0 && value <= 1 << 24,
            found + ", not a size from 1 to 2^24");
  } else if constexpr (std::is_same_v<T, double>) {
    require(value.is_number() && value > 0, found + ", not a positive number");
  } else {
    const Json wanted = T();
    require(value.type() == wanted.type(), found + ", not a " + wanted.type_name());
  }
  return value.get<T>();
}

std::vector<float> frequencies_of(const Json& json, int64_t depth) {
  // Transformers 5 renamed the group, and moved the base into it.
  const Json rope = has(json, "rope_scaling") ? json["rope_scaling"] : json.value("rope_parameters", Json());
  const auto number = [&](const char* key, std::optional<double> fallback = {}) {
    return get<double>(has(rope, key) ? rope : json, key, fallback);
  };
  const auto type = get<std::string>(rope, "rope_type", get<std::string>(rope, "type", "default"));
  require(type == "default" || type == "linear" || type == "llama3",
          "rope_type is " + type + "; only default, linear and llama3 are supported");
  require(number("partial_rotary_factor", 1) == 1, "a partial_rotary_factor is not supported");
  require(depth > 0 && depth % 2 == 0, "head_dim is " + std::to_string(depth) + ", which makes no pairs");

  std::vector<float> frequencies;
  for (int64_t pair = 0; pair < depth / 2; ++pair) {
    const double frequency = std::pow(number("rope_theta", 10000), -2.0 * pair / depth);
    double kept = type == "default" ? 1 : 0;  // the rest is slowed by the factor
    if (type == "llama3") {
      const double turns = number("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
      const double low = number("low_freq_factor");
      kept = turns <= low ? 0 : std::min((turns - low) / (number("high_freq_factor") - low), 1.0);
    }
    frequencies.push_back(frequency * (kept == 1 ? 1 : kept + (1 - kept) / number("factor")));
  }
  return frequencies;
}

Config config_of(const Json& json) {
  const auto type = get<std::string>(json, "model_type");
  require(type == "llama" || type == "mistral" || type == "qwen2",
          "model_type is " + type + "; only llama, mistral and qwen2 are supported");
  const auto activation = get<std::string>(json, "hidden_act", "silu");
  require(activation == "silu", "hidden_act is " + activation + "; only silu is supported");
  require(!has(json, "quantization_config"), "the checkpoint is quantized; take one in f32, bf16 or f16");
  require(!get<bool>(json, "use_sliding_window", false), "use_sliding_window is not supported");

  Config config{};
  config.vocabulary = get<int64_t>(json, "vocab_size");
  config.layers = get<int64_t>(json, "num_hidden_layers");
  config.width = get<int64_t>(json, "hidden_size");
  config.inner_width = get<int64_t>(json, "intermediate_size");
  config.heads = get<int64_t>(json, "num_attention_heads");
  config.kv_heads = get<int64_t>(json, "num_key_value_heads", config.heads);
  require(config.heads % config.kv_heads == 0, "num_key_value_heads does not divide num_attention_heads");
  config.depth = get<int64_t>(json, "head_dim", config.width / config.heads);
  config.longest_context = get<int64_t>(json, "max_position_embeddings");
  if (type == "mistral")
    config.window = get<int64_t>(json, "sliding_window", json.contains("sliding_window") ? 0 : 4096);
  config.epsilon = get<double>(json, "rms_norm_eps", 1e-6);
  config.has_tied_head = get<bool>(json, "tie_word_embeddings", false);
  config.has_output_bias = type == "llama" && get<bool>(json, "attention_bias", false);
  config.has_qkv_bias = config.has_output_bias || type == "qwen2";
  config.has_mlp_bias = type == "llama" && get<bool>(json, "mlp_bias", false);
  config.frequencies = frequencies_of(json, config.depth);
  return config;
}

}  // namespace

Config read_config(const std::filesystem::path& path) {
  return with_file(path, [](std::istream& file) { return config_of(Json::parse(file)); });
}

}  // namespace llama
