#include "gpu/attention/candidates.hpp"
#include "gpu/map/map.hpp"
#include "gpu/matmul/cost.hpp"

#ifdef FUSEPRIM_CUDNN
#include "gpu/cudnn/plan.hpp"
#endif

namespace fuseprim::impl::gpu {
namespace {

template <class Family>
using AddAttention = std::optional<Declined> (*)(Plan&, const Family&, int variant);

// A rough model: the share of the device's product rate and of its memory rate that a candidate reaches.
struct Pace {
  bool has_tensor_cores;
  double of_products;
  double of_memory;
  double start_us = kLaunchTime;
  double of_products_from_hopper = of_products;
};

template <class Family>
double estimate(const DeviceFacts& device, const Family& problem, const Pace& pace) {
  const auto pairs = static_cast<double>(attention::pairs_of(problem));
  const auto line_bytes = static_cast<double>(attention::keys_in_sight(problem) * size_of(problem.key.type) +
                                              attention::rows_of(problem) * size_of(problem.query.type));
  const double bytes = pairs * line_bytes * static_cast<double>(problem.depth + problem.value_depth);
  const DataType type = pace.has_tensor_cores ? fuseprim_bf16 : fuseprim_f32;
  return pace.start_us +
         std::max(multiply_time(device, type, false, summarize(problem).multiply_adds) /
                      (device.architecture >= 90 ? pace.of_products_from_hopper : pace.of_products),
                  memory_time(device, bytes) / pace.of_memory);
}

template <class Family>
Candidate<Family> candidate(const char* name, int variants, Pace pace, AddAttention<Family> add) {
  const auto add_prepared = [add](Plan& plan, Family problem, const Modes& modes) {
    if (const auto zero = fill_empty_depth(problem, plan.scratchpad())) add_map(plan, *zero);
    if (const auto summary = with_mask_summary(problem, plan.scratchpad()))
      attention::add_mask_summary(plan, *summary);
    return add(plan, problem, modes.variant);
  };
  const auto time = [pace](const Plan& plan, const Family& problem, const Modes& /*modes*/) {
    return estimate(facts_of(plan), problem, pace);
  };
  return {name, add_prepared, time, variants};
}

template <class Family>
void add_general_candidates(Candidates& candidates) {
  using namespace attention;
  Candidate hopper = candidate<Family>("hopper", kHopperVariants, {true, 0.85, 1.05}, add_hopper);
  hopper.is_for_aligned_pointers = true;
  hopper.estimate = [time = hopper.estimate](const Plan& plan, const Family& problem, const Modes& modes) {
    return facts_of(plan).architecture == 90 ? time(plan, problem, modes) : kNeverFastest;
  };
  // Hopper and its successors reach their full rate only with instructions of their own.
  candidates.add<Family>(
      {candidate<Family>("flash", kFlashVariants, {true, 0.75, 0.7, kLaunchTime, 0.5}, add_flash), hopper,
       candidate<Family>("tiled", kTiledVariants, {false, 0.4, 0.4}, add_tiled)});
}

}  // namespace

void add_attention_candidates(Candidates& candidates) {
  using namespace attention;
  candidates.add<AttentionProblem>(
      {candidate<AttentionProblem>("decode", kDecodeVariants, {true, 0.75, 1}, add_decode)});
#ifdef FUSEPRIM_CUDNN
  // A smaller saving is not worth loading cuDNN and compiling for a second.
  constexpr double kLeastSaving = 15;
  Candidate fused = candidate<AttentionProblem>("cudnn", cudnn::kPlansToMeasure,
                                                {true, 0.75, 0.7, kLeastSaving}, add_cudnn);
  fused.estimate = [time = fused.estimate](const Plan& plan, const AttentionProblem& problem,
                                           const Modes& modes) {
    return cudnn::may_compile(modes) ? time(plan, problem, modes) : kNeverFastest;
  };
  fused.is_for_aligned_pointers = true;
  fused.dependency = cudnn::version;
  candidates.add<AttentionProblem>({fused});
#endif
  add_general_candidates<AttentionProblem>(candidates);
  add_general_candidates<AttentionBackwardProblem>(candidates);
  candidates.add<MaskSummaryProblem>({{"strips", always(add_mask_summary)}});
}

}  // namespace fuseprim::impl::gpu
