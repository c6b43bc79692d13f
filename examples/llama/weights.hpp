// A model's tensors on a device, converted or quantized.
#pragma once

#include "checkpoint.hpp"
#include "config.hpp"

namespace llama {

enum class Precision { f32, bf16, q8, q4 };

// Neighbours along a row that share a scale.
constexpr fp::dim kGroup = 32;

struct Linear {
  fp::memory matrix;  // [outputs, inputs]
  // These may be empty.
  fp::memory scales;
  fp::memory bias;
};

struct Layer {
  fp::memory attention_norm;
  Linear qkv;
  Linear output;
  fp::memory mlp_norm;
  Linear gate;
  Linear up;
  Linear down;
};

struct Weights {
  Linear embedding;
  std::vector<Layer> layers;
  fp::memory final_norm;
  Linear head;

  // All but the embedding, of which a token needs one row.
  size_t bytes_read_per_step() const;
};

Weights load_weights(const Device& device, const Config& config, Checkpoint& checkpoint, Precision precision);

}  // namespace llama
