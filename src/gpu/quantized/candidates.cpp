#include "gpu/quantized/candidates.hpp"

#include "gpu/quantized/dequantized.hpp"

namespace fuseprim::impl::gpu {
namespace {

template <class Family>
bool has_narrower_weights(const Family& problem) {
  return size_of(problem.weights.type) == 1 && size_of(problem.src.type) > 1 && !problem.has_zero_points();
}

}  // namespace

// These go before matmul's own, whose last never declines.
void add_widening_candidates(Candidates& candidates) {
  candidates.add<MatmulProblem>({widening_candidate(has_narrower_weights<MatmulProblem>)});
  candidates.add<GatedMatmulProblem>({widening_candidate(has_narrower_weights<GatedMatmulProblem>)});
  candidates.add<QuantizedMatmulProblem>({widening_candidate<QuantizedMatmulProblem>()});
}

void add_quantized_candidates(Candidates& candidates) {
  candidates.add<QuantizedMatmulProblem>(
      {dequantized_candidate(), scalar_candidate<QuantizedMatmulProblem>()});
}

}  // namespace fuseprim::impl::gpu
