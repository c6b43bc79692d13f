#pragma once

#include "gpu/attention/launch.hpp"

// The launches that make up attention and its gradient, whichever kernel takes the products.
namespace fuseprim::impl::gpu::attention {

bool joins_key_and_value(Plan& plan, const AttentionBackwardProblem& problem);

using AddJob = std::function<void(const Job&)>;

// With more than one split, the job leaves partial sums, which a second launch merges.
void add_forward(Plan& plan, const AttentionProblem& problem, int64_t splits, const AddJob& add);
// The rows' statistics, then one job for diff_query, in splits likewise, one for any diff_mask, and one or
// two for diff_key and diff_value. With `keeps_bits`, the first may leave dropout's bits to the last.
void add_backward(Plan& plan, const AttentionBackwardProblem& problem, int64_t splits,
                  bool joins_key_and_value, bool keeps_bits, const AddJob& add);

// Runs a job for diff_mask with a kernel whose blocks take one tile of rows and keys each.
void add_mask_sums(
    Plan& plan, Job job, int rows, int keys,
    const std::function<void(const Job&, const Joined<Arguments, MaskGradientArguments>&)>& launch);

// Into how many parts to cut the keys, so that there are about `wanted_blocks`.
int64_t splits_for(const Attention& problem, int64_t blocks_per_pair, int64_t wanted_blocks,
                   bool has_tensor_cores = true);

}  // namespace fuseprim::impl::gpu::attention
