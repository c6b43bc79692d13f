#include "commands.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <sstream>

namespace llama {
namespace {

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<Sequence> read_prompts(const Config& config) {
  std::vector<Sequence> sequences;
  for (std::string line; std::getline(std::cin, line);) {
    const std::string where = "prompt " + std::to_string(sequences.size() + 1);
    Tokens& tokens = sequences.emplace_back().tokens;
    std::istringstream words(line);
    for (int64_t token = 0; !(words >> std::ws).eof(); tokens.push_back(token)) {
      if (!(words >> token) || token < 0 || token >= config.vocabulary)
        throw std::runtime_error(where + ": expected token ids below " + std::to_string(config.vocabulary));
    }
    if (tokens.empty()) throw std::runtime_error(where + " has no tokens");
  }
  if (sequences.empty()) throw std::runtime_error("there is no prompt on stdin");
  return sequences;
}

// With a cache that just holds these sequences, once they have their new tokens.
ModelOptions fitted_to(const std::vector<Sequence>& sequences, const Config& config, const Options& options) {
  const bool is_wide = options.precision == Precision::f32;
  ModelOptions fitted{.activations = is_wide ? fp::data_type::f32 : fp::data_type::bf16,
                      .sampling = options.sampling};
  for (const Sequence& sequence : sequences) {
    const int64_t length = std::ssize(sequence.tokens);
    if (options.new_tokens > config.longest_context - length) {
      throw std::runtime_error("a prompt of " + std::to_string(length) + " tokens and " +
                               std::to_string(options.new_tokens) + " new ones pass the model's context of " +
                               std::to_string(config.longest_context));
    }
    fitted.pages += pages_for(length + options.new_tokens);
    fitted.pages_per_sequence = std::max(fitted.pages_per_sequence, pages_for(length + options.new_tokens));
  }
  return fitted;
}

std::vector<Sequence*> batch_of(std::vector<Sequence>& sequences) {
  std::vector<Sequence*> batch(sequences.size());
  std::ranges::transform(sequences, batch.begin(), [](Sequence& each) { return &each; });
  return batch;
}

// Of a copy whose reads and writes add up to so many bytes.
double floor_seconds(const Device& device, size_t bytes) {
  const fp::memory_desc half({static_cast<fp::dim>(bytes / 8)}, fp::data_type::f32);
  const fp::memory from(device.engine, half);
  const fp::memory to(device.engine, half);
  device.run(fp::primitive_desc::fill(device.engine, 1, half, at_one_size()), {{fp::arg::dst, from}});
  const fp::primitive copy(fp::primitive_desc::reorder(device.engine, half, half, at_one_size()));
  double least = INFINITY;
  for (int round = 0; round < 10; ++round) {
    least = std::min(least, seconds_of([&] {
                       copy.execute(device.stream, {{fp::arg::src, from}, {fp::arg::dst, to}});
                       device.stream.wait();
                     }));
  }
  return least;
}

}  // namespace

void generate(const Device& device, const Options& options) {
  const Config config = read_config(options.model / "config.json");
  Safetensors checkpoint(options.model);
  std::vector<Sequence> sequences = read_prompts(config);
  const ModelOptions fitted = fitted_to(sequences, config, options);
  Generator generator(device, config, load_weights(device, config, checkpoint, options.precision), fitted,
                      sequences.size(), options.replays);
  if (options.prints_plan) std::cerr << generator.decode_plan(std::ssize(sequences));

  std::vector<Sequence*> batch = batch_of(sequences);
  int64_t read = 0;
  int64_t decoded = 0;
  double decoding = 0;
  const double reading = seconds_of([&] {
    for (Sequence& sequence : sequences) {
      read += std::ssize(sequence.tokens);
      generator.read_prompt(sequence);
    }
  });
  for (int64_t made = 1;; ++made) {
    std::erase_if(batch, [&](Sequence* sequence) {
      std::cout << sequence - sequences.data() << ' ' << sequence->tokens.back() << '\n';
      const bool ends =
          made == options.new_tokens || std::ranges::count(options.stop_tokens, sequence->tokens.back()) != 0;
      if (ends) generator.release(*sequence);
      return ends;
    });
    std::cout.flush();
    if (batch.empty()) break;
    decoding += seconds_of([&] { generator.decode(batch); });
    decoded += std::ssize(batch);
  }
  std::fprintf(stderr, "%s: read %ld tokens at %.0f a second, and decoded %ld at %.1f a second\n",
               device.engine.description().c_str(), read, read / reading, decoded,
               decoded == 0 ? 0 : decoded / decoding);
}

void benchmark(const Device& device, const Options& options) {
  const bool has_weights = is_directory(options.model);
  const Config config = read_config(has_weights ? options.model / "config.json" : options.model);
  std::unique_ptr<Checkpoint> checkpoint = std::make_unique<RandomTensors>();
  if (has_weights) checkpoint = std::make_unique<Safetensors>(options.model);
  Sequence prompt;
  for (int64_t index = 0; index < std::min(options.prompt_length, config.longest_context); ++index)
    prompt.tokens.push_back(index % config.vocabulary);
  std::vector<Sequence> sequences(options.sequences, prompt);
  const ModelOptions fitted = fitted_to(sequences, config, options);
  Weights weights = load_weights(device, config, *checkpoint, options.precision);
  const size_t bytes = weights.bytes_read_per_step();
  Generator generator(device, config, std::exchange(weights, {}), fitted, sequences.size(), options.replays);
  if (options.prints_plan) std::cerr << generator.decode_plan(options.sequences);

  const std::vector<Sequence*> batch = batch_of(sequences);
  double reading = INFINITY;
  double step = INFINITY;
  for (int round = 0; round < options.rounds; ++round) {
    for (Sequence& sequence : sequences)
      reading = std::min(reading, seconds_of([&] { generator.read_prompt(sequence); }));
    const double decoding = seconds_of([&] {
      for (int64_t made = 0; made < options.new_tokens; ++made) generator.decode(batch);
    });
    step = std::min(step, decoding / options.new_tokens);
    for (Sequence& sequence : sequences) {
      generator.release(sequence);
      sequence = prompt;
    }
  }
  const double floor = floor_seconds(device, bytes);
  std::printf("engine: %s\n", device.engine.description().c_str());
  std::printf("prompt: %.1f tokens a second\n", options.prompt_length / reading);
  std::printf("decode: %.1f tokens a second, %.0f us a step\n", options.sequences / step, 1e6 * step);
  std::printf("floor:  %.0f us to move the %.0f MB of weights, which is %.0f%% of a step\n", 1e6 * floor,
              bytes / 1e6, 100 * floor / step);
}

}  // namespace llama
