#include "gpu/attention/routes.hpp"
#include "gpu/families.hpp"
#include "gpu/map.hpp"
#include "gpu/matmul/cost.hpp"

#ifdef FUSEPRIM_CUDNN
#include "gpu/cudnn/attention.hpp"
#include "gpu/cudnn/plan.hpp"
#endif

namespace fuseprim::impl::gpu {
namespace {

template <class Family>
using AddAttention = std::optional<Declined> (*)(Route&, Gpu&, const Family&, int variant);

// A rough model: the share of the device's product rate and of its memory rate that a candidate reaches.
struct Pace {
  bool has_tensor_cores;
  double of_products;
  double of_memory;
  double start_us = kLaunchTime;
};

template <class Family>
double estimate(const DeviceFacts& device, const Family& problem, const Pace& pace) {
  const double bytes = static_cast<double>(problem.key_rows(1).product() + problem.query_rows(1).product()) *
                       static_cast<double>(problem.depth + problem.value_depth) * size_of(problem.key.type);
  const DataType type = pace.has_tensor_cores ? fuseprim_bf16 : fuseprim_f32;
  return pace.start_us +
         std::max(multiply_time(device, type, false, summarize(problem).multiply_adds) / pace.of_products,
                  memory_time(device, bytes) / pace.of_memory);
}

// `fallback` plans for unaligned pointers, if `add` cannot.
template <class Family>
Candidate<Family> candidate(Gpu& gpu, const char* name, int variants, Pace pace, AddAttention<Family> add,
                            AddAttention<Family> fallback = nullptr) {
  const auto plan = [=, &gpu](const Family& given, const Modes& modes) {
    const auto planner = [&](AddAttention<Family> chosen, int variant) {
      return [&, chosen, variant](Route& route) {
        Family problem = given;
        if (const auto zero = fill_empty_depth(problem, route.scratchpad())) add_map(route, *zero);
        return chosen(route, gpu, problem, variant);
      };
    };
    return plan_routes(gpu, modes, planner(add, modes.variant),
                       planner(fallback == nullptr ? add : fallback, 0));
  };
  return {name, plan,
          [&gpu, pace](const Family& problem, const Modes& /*modes*/) {
            return estimate(gpu.facts(), problem, pace);
          },
          variants};
}

template <class Family>
void add_general_candidates(Candidates& candidates, Gpu& gpu) {
  // Hopper and its successors reach their full rate only with instructions of their own.
  const Pace flash{true, gpu.facts().architecture >= 90 ? 0.5 : 0.75, 0.7};
  candidates.add(candidate<Family>(gpu, "flash", attention::kFlashVariants, flash, attention::add_flash));
  if (gpu.facts().architecture == 90)
    candidates.add(candidate<Family>(gpu, "hopper", attention::kHopperVariants, {true, 0.85, 1.05},
                                     attention::add_hopper, attention::add_flash));
  candidates.add(
      candidate<Family>(gpu, "tiled", attention::kTiledVariants, {false, 0.4, 0.4}, attention::add_tiled));
}

}  // namespace

void add_attention_candidates(Candidates& candidates, Gpu& gpu) {
  candidates.add(candidate<AttentionProblem>(gpu, "decode", attention::kDecodeVariants, {true, 0.75, 1},
                                             attention::add_decode));
#ifdef FUSEPRIM_CUDNN
  // A smaller saving is not worth loading cuDNN and compiling for a second.
  constexpr double kLeastSaving = 15;
  Candidate<AttentionProblem> fused =
      candidate<AttentionProblem>(gpu, "cudnn", cudnn::kPlansToMeasure, {true, 0.75, 0.7, kLeastSaving},
                                  cudnn::add_attention, attention::add_flash);
  fused.dependency = cudnn::version;
  candidates.add(fused);
#endif
  add_general_candidates<AttentionProblem>(candidates, gpu);
  add_general_candidates<AttentionBackwardProblem>(candidates, gpu);
}

}  // namespace fuseprim::impl::gpu
