#pragma once

#include "gpu/attention/passes.hpp"

// All but `add_hopper` take any alignment, and `add_tiled` never declines. No depth is 0 here.
namespace fuseprim::impl::gpu::attention {

std::optional<Declined> add_tiled(Plan& plan, const AttentionProblem& problem, int variant);
std::optional<Declined> add_tiled(Plan& plan, const AttentionBackwardProblem& problem, int variant);

void add_mask_summary(Plan& plan, const MaskSummaryProblem& problem);

constexpr int kTiledVariants = 2;
constexpr int kFlashVariants = 4;
constexpr int kHopperVariants = 3;
constexpr int kDecodeVariants = 5;
// The most query rows for each key head that `add_decode` takes.
constexpr int64_t kMostDecodeRows = 64;

std::optional<Declined> add_flash(Plan& plan, const AttentionProblem& problem, int variant);
std::optional<Declined> add_flash(Plan& plan, const AttentionBackwardProblem& problem, int variant);
void add_flash_diff_mask(Plan& plan, const Job& job);
// For sm_90 alone.
std::optional<Declined> add_hopper(Plan& plan, const AttentionProblem& problem, int variant);
std::optional<Declined> add_hopper(Plan& plan, const AttentionBackwardProblem& problem, int variant);
std::optional<Declined> add_decode(Plan& plan, const AttentionProblem& problem, int variant);

// It takes only problems in which every row sees every key, and that need no epilogue.
std::optional<Declined> add_cudnn(Plan& plan, const AttentionProblem& problem, int variant);

}  // namespace fuseprim::impl::gpu::attention
