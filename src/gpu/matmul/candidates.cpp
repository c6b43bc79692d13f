#include "gpu/matmul/candidates.hpp"

#include "common/two_steps.hpp"
#include "gpu/matmul/cost.hpp"
#include "gpu/matmul/cublaslt.hpp"
#include "gpu/matmul/hopper.hpp"

namespace fuseprim::impl::gpu {

namespace {

void add_gated_candidates(Candidates& candidates) {
  std::vector<Candidate<MatmulProblem>> fused = hopper_candidates(/*factors=*/2);
  fused.insert(fused.end(), {skinny_candidate(), skinny_mma_candidate()});
  for (const Candidate<MatmulProblem>& each : fused) {
    candidates.add<GatedMatmulProblem>({{.name = each.name,
                                         .add = each.add,
                                         .estimate = each.estimate,
                                         .is_for_aligned_pointers = true,
                                         .reduces = each.reduces}});
  }
  candidates.add<GatedMatmulProblem>({two_products_candidate()});
}

}  // namespace

void add_matmul_candidates(Candidates& candidates) {
  add_gated_candidates(candidates);
  candidates.add(hopper_scaled_candidates());
  std::vector<Candidate<MatmulProblem>> special = hopper_candidates(/*factors=*/1);
  special.insert(special.end(), {small_candidate(),
                                 tiny_candidate(),
                                 skinny_candidate(),
                                 skinny_mma_candidate(),
                                 tall_candidate(),
                                 {"cublaslt", add_direct_cublaslt, estimate_cublaslt, kCublasSuggestions}});
#ifdef FUSEPRIM_CUDNN
  special.push_back(cudnn_matmul_candidate());
#endif
  for (Candidate<MatmulProblem>& candidate : special)
    candidate.is_for_aligned_pointers = std::string_view(candidate.name) != "tiny";
  candidates.add(special);
  const auto general = [](Plan& plan, const MatmulProblem& problem, const Modes& modes) {
    add_general_matmul(plan, problem, modes);
    return std::nullopt;
  };
  candidates.add<MatmulProblem>({{"general", general, estimate_general}});
}

bool is_tf32_overridden() {
  static const bool overridden = [] {
    const char* value = std::getenv("NVIDIA_TF32_OVERRIDE");
    return value != nullptr && std::string_view(value) == "0";
  }();
  return overridden;
}

bool allows_tf32(const MatmulProblem& problem, const Modes& modes) {
  return modes.math == fuseprim_math_mode_tf32 && problem.src.type == fuseprim_f32 &&
         problem.weights.type == fuseprim_f32 && problem.accumulator() == fuseprim_f32 &&
         !is_tf32_overridden();
}

}  // namespace fuseprim::impl::gpu
