// The program's two jobs.
#pragma once

#include "generator.hpp"

namespace llama {

struct Options {
  std::filesystem::path model;
  Precision precision = Precision::bf16;
  Sampling sampling;
  int64_t new_tokens = 128;
  Tokens stop_tokens;
  bool replays = true;
  bool prints_plan = false;
  // Of the benchmark.
  int64_t prompt_length = 128;
  int64_t sequences = 1;
  int rounds = 5;
};

// Reads a prompt from each line of stdin, as token ids. Writes a line to stdout for each new token: the
// number of its prompt, and its id.
void generate(const Device& device, const Options& options);

// Times prompts and decode steps. If the model is a config.json alone, the weights are random.
void benchmark(const Device& device, const Options& options);

}  // namespace llama
