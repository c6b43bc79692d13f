#include "gpu/quantized/candidates.hpp"
#include "gpu/grouped/gradient.hpp"

namespace fuseprim::impl::gpu {

void add_grouped_candidates(Candidates& candidates) {
  candidates.add<GroupedMatmulProblem>(
      {widening_candidate<GroupedMatmulProblem>(), scalar_candidate<GroupedMatmulProblem>()});
  const auto estimate = [](const Plan& plan, const GroupedGradientProblem& problem, const Modes& /*modes*/) {
    return scalar_gradient_time(facts_of(plan), problem);
  };
  candidates.add(gradient_candidates());
  candidates.add<GroupedGradientProblem>({{"scalar", always(add_scalar_gradient), estimate}});
}

}  // namespace fuseprim::impl::gpu
