#include "cpu/matmul/candidates.hpp"

#include "common/two_steps.hpp"
#include "cpu/expression/folds.hpp"
#include "cpu/onednn/onednn.hpp"

namespace fuseprim::impl::cpu {
namespace {

// This engine has no estimates, so the least above 0 only changes the order, and keeps a candidate in a
// measurement.
constexpr double kLast = std::numeric_limits<double>::denorm_min();

// Without AMX our kernels are about level with oneDNN's, which take a millisecond to create and hold most of
// a megabyte for each size.
double blocks_order(const Plan& /*plan*/, const MatmulProblem& problem, const Modes& /*modes*/) {
  return onednn::has_amx() && problem.src.type != fuseprim_f32 ? 0 : kLast;
}

// Blocks of packed weights share their kernels among all row counts.
double fused_order(const Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  return problem.packed_weights ? kLast : blocks_order(plan, problem, modes);
}

template <auto kAdd>
std::optional<Declined> add_merged(Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  return kAdd(plan, Matmul(problem), modes);
}

void add_own(Plan& plan, const MatmulProblem& problem) { add_general(plan, Matmul(problem)); }

void add_quantized(Plan& plan, const QuantizedMatmulProblem& problem) {
  add_widening(plan, problem, /*is_quantized=*/true);
}

}  // namespace

void add_matmul_candidates(Candidates& candidates) {
  candidates.add<MatmulProblem>(
      {{"small", add_merged<add_small>},
       {"widening", add_widening_if_faster},
       {"onednn", add_merged<add_onednn_fused>, fused_order},
       folding<MatmulProblem>({"onednn_blocks", add_merged<add_onednn_blocks>, blocks_order}),
       folding<MatmulProblem>({"general", always(add_own)})});
  candidates.add<GatedMatmulProblem>({{"widening", add_widening_if_faster}, two_products_candidate()});
  candidates.add<QuantizedMatmulProblem>({{"widening", always(add_quantized)}});
}

}  // namespace fuseprim::impl::cpu
