#pragma once

#include "common/problems/attention.hpp"
#include "gpu/device/contracts/attention.hpp"
#include "gpu/kernel/builder.hpp"

// The host's side of device/kernels/attention/task.cuh.
namespace fuseprim::impl::gpu::attention {

// One launch: what it computes, and the tensors that it has besides those of every attention.
struct Job {
  const Attention& problem;
  Pass pass;
  Map epilogue;
  std::optional<View> log_sum_exp;
  std::optional<View> saved_dst;
  std::optional<View> diff_dst;
  std::optional<View> diff_value;
  std::optional<View> statistics;
  std::optional<View> partials;
  std::optional<View> task_counter;
  std::optional<View> slope_terms;
  std::optional<View> sink_terms;
  std::optional<View> kept_bits;  // dropout's, from the queries' pass to the keys'
  int64_t partial_count = 1;      // for each row

  bool owns_keys() const { return attention::owns_keys(pass); }
  bool needs_diff_scores() const { return attention::needs_diff_scores(pass); }
  // For one pair; of packed sequences, the mean.
  int64_t own_lines() const;
  int64_t walked_lines() const;
};

inline int64_t pairs_of(const Attention& problem) { return problem.batch * problem.key_heads; }
inline int64_t rows_of(const Attention& problem) { return problem.group() * problem.mean_queries(); }
// The most keys that a pair's rows can see.
int64_t keys_in_sight(const Attention& problem);

// How the blocks divide one pair's work.
struct Division {
  int64_t own_lines;  // for each block
  int64_t splits = 1;
  int64_t chunks = 1;
  // The pairs whose tasks run side by side. Their keys and values should stay in L2.
  int64_t most_section_pairs = 8;
  // If set, only so many of the batch entries and of the key heads have tasks, which also do the others'
  // work.
  int64_t batch = 0;
  int64_t key_heads = 0;
};

// Also sets the loop, for an epilogue that takes runs of `width`.
TaskConfig add_tensors(KernelBuilder& kernel, const Job& job, int width);
Arguments arguments_of(const Job& job, const Division& division);
// For the plan's text.
std::string splits_of(const Job& job);

// Whether the lines of a tensor are whole aligned runs of 16 bytes.
bool has_whole_vectors(const Plan& plan, const View& view, int64_t depth);
// The same for all that a job multiplies. If so, the plan relies on it.
bool use_whole_vectors(Plan& plan, const Job& job);

// For the kernels that use tensor cores.
std::optional<Declined> check_half_precision(const AttentionProblem& problem);
std::optional<Declined> check_half_precision(const AttentionBackwardProblem& problem);

inline int padded(int64_t depth) { return static_cast<int>(round_up(depth, 16)); }
inline Depths depths_of(const Attention& problem) {
  const auto in_steps = [](int64_t depth, DataType type) {
    return static_cast<int>(round_up(depth, 32 / size_of(type)));
  };
  return {in_steps(problem.depth, problem.key.type), in_steps(problem.value_depth, problem.value.type)};
}
// Whether scores need no more registers than their accumulators, and a few for bits.
inline bool has_light_scores(const Attention& problem) {
  return !problem.adds_mask() && problem.softcap == 0 && !problem.slopes && !problem.dropout;
}
inline int statistics_bytes(const Attention& problem) { return 4 * statistics_length(problem.adds_mask()); }

// Up to this depth, both diff_key and diff_value fit in a thread's registers.
inline bool is_shallow(const Attention& problem) {
  return std::max(problem.depth, problem.value_depth) <= 128;
}

}  // namespace fuseprim::impl::gpu::attention
