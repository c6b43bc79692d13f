#include "common/candidate.hpp"
#include "cpu/grouped_matmul/passes.hpp"

namespace fuseprim::impl::cpu {

void add_grouped_matmul_candidates(Candidates& candidates) {
  candidates.add<GroupedMatmulProblem>({{"widening", always(add_grouped_product)}});
  candidates.add<GroupedGradientProblem>({{"general", always(add_grouped_gradient)}});
}

}  // namespace fuseprim::impl::cpu
