// Runs the model over sequences that share a paged cache.
#pragma once

#include <functional>
#include <map>

#include "model.hpp"

namespace llama {

using Tokens = std::vector<int64_t>;

struct Sequence {
  Tokens tokens;
  int64_t cached = 0;  // of those
  std::vector<int64_t> pages;
};

inline fp::dim pages_for(int64_t tokens) { return (tokens + kPageSize - 1) / kPageSize; }

class Generator {
 public:
  Generator(const Device& device, const Config& config, const Weights& weights, const ModelOptions& options,
            size_t most_sequences, bool replays);

  // Both add one token to each sequence.
  void read_prompt(Sequence& sequence);
  void decode(const std::vector<Sequence*>& batch);
  // Takes back its pages.
  void release(Sequence& sequence);

  std::string decode_plan(int64_t sequences) const { return model_.plan({sequences, 1}).text(); }

 private:
  // Longer prompts go in pieces, which bounds the scratchpad.
  static constexpr int64_t kLongestStep = 512;

  // Puts `length` more tokens of each sequence into the cache, and gives those that the model would add.
  Tokens step(const std::vector<Sequence*>& batch, int64_t length);
  void append_row(Sequence& sequence, int64_t length, std::vector<int64_t>& rows);

  const Device& device_;
  ModelOptions options_;
  bool replays_;
  fp::graph model_;
  std::vector<fp::memory> arguments_;
  std::vector<int64_t> free_pages_;
  std::map<int64_t, std::function<void()>> decode_steps_;  // by the number of sequences
  int64_t steps_ = 0;
};

}  // namespace llama
