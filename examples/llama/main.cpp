// Generates tokens from a Llama-family checkpoint. chat.py turns text into tokens, and back.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "commands.hpp"

namespace llama {
namespace {

int run(int argc, char** argv) {
  const std::map<std::string, Precision> precisions{
      {"f32", Precision::f32}, {"bf16", Precision::bf16}, {"q8", Precision::q8}, {"q4", Precision::q4}};
  const CLI::Range counts(1, 1 << 24);
  Options options;
  std::string precision = "bf16";
  std::string engine;
  int threads = 0;

  CLI::App app("Runs a Llama, a Mistral or a Qwen2 on fuseprim.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  CLI::App* const generating = app.add_subcommand(
      "generate", "Continue each line of token ids on stdin. Prints `LINE TOKEN` for each.");
  generating->add_option("model", options.model, "A folder with config.json and safetensors")->required();
  generating->add_option("--stop", options.stop_tokens, "A token id that ends a sequence")
      ->allow_extra_args(false);
  CLI::App* const timing = app.add_subcommand("benchmark", "Time prompts and decode steps.");
  timing->add_option("model", options.model, "A folder, or a config.json alone for random weights")
      ->required();
  timing->add_option("--prompt-length", options.prompt_length, "In tokens")->check(counts);
  timing->add_option("--sequences", options.sequences, "That are decoded at once")
      ->check(CLI::Range(1, 4096));
  timing->add_option("--rounds", options.rounds, "The fastest counts")->check(counts);
  for (CLI::App* const command : {generating, timing}) {
    command->add_option("--engine", engine, "By default the GPU, if there is one")
        ->check(CLI::IsMember({"cpu", "cuda"}));
    command->add_option("--threads", threads, "Of the CPU; 0 follows OpenMP")->check(CLI::Range(0, 4096));
    command->add_option("--weights", precision, "What to convert them to")->check(CLI::IsMember(precisions));
    command->add_option("--new-tokens", options.new_tokens, "At most, for each prompt")->check(counts);
    command->add_option("--temperature", options.sampling.temperature, "0 takes the likeliest token")
        ->check(CLI::Range(0.0, 0.0) | CLI::Range(1e-6, 1e6));
    command->add_option("--top-k", options.sampling.top_k, "Sample from the so many likeliest")
        ->check(counts);
    command->add_option("--top-p", options.sampling.top_p, "and from the fewest of those with this chance")
        ->check(CLI::Range(1e-6, 1.0));
    command->add_option("--seed", options.sampling.seed, "Of the sampling");
    command->add_flag("!--no-replay", options.replays, "Launch each kernel, in place of one CUDA graph");
    command->add_flag("--plan", options.prints_plan, "Print the plan of a decode step");
  }
  CLI11_PARSE(app, argc, argv);

  options.precision = precisions.at(precision);
  const bool on_gpu = engine.empty() ? fp::engine::count(fp::engine_kind::cuda) > 0 : engine == "cuda";
  const Device device{on_gpu ? fp::engine(fp::engine_kind::cuda) : fp::engine::cpu(threads)};
  (generating->parsed() ? generate : benchmark)(device, options);
  return 0;
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) {
  try {
    return llama::run(argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "llama: %s\n", failure.what());
    return 1;
  }
}
