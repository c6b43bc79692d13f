#include "gpu/quantized/dequantized.hpp"

#include "common/problems/quantization.hpp"
#include "gpu/quantized/product.hpp"
#include "gpu/quantized/terms.hpp"

namespace fuseprim::impl::gpu {
namespace {

bool fits_in_bf16(const Operand& operand) { return count_terms(operand) == 1; }

// Calls copy(dims, operand, dense) for each operand that needs it.
Problem as_dense(const QuantizedMatmulProblem& quantized, ScratchpadLayout& scratchpad, const auto& copy) {
  MatmulProblem problem = quantized;
  const bool is_bf16 = problem.epilogue.domain == Domain::f32 && fits_in_bf16(problem.src) &&
                       fits_in_bf16(problem.weights) && (!problem.up || fits_in_bf16(*problem.up));
  const DataType type = is_bf16 ? fuseprim_bf16 : type_of(problem.epilogue.domain);
  const auto make_dense = [&](Operand& operand, int k_from_end) {
    Dims dims = problem.epilogue.dims;
    dims.from_end(k_from_end) = problem.k;
    dims = own_dims(operand, dims);
    const View dense = reserve_like(scratchpad, dims, type, operand);
    copy(dims, operand, dense);
    operand = {dense};
  };
  if (!is_bare(problem.src)) make_dense(problem.src, 0);
  if (problem.up || !is_bare(problem.weights)) make_dense(problem.weights, 1);
  if (!problem.up) return problem;
  make_dense(*problem.up, 1);
  return GatedMatmulProblem{std::move(problem)};
}

}  // namespace

Candidate<QuantizedMatmulProblem> dequantized_candidate() {
  const auto add = [](Plan& plan, const QuantizedMatmulProblem& problem, const Modes& modes) {
    add_best(plan,
             as_dense(problem, plan.scratchpad(), [&](const auto&... given) { add_reorder(plan, given...); }),
             modes);
    return std::optional<Declined>();
  };
  const auto estimate = [](const Plan& plan, const QuantizedMatmulProblem& problem, const Modes& modes) {
    if (QuantizedProduct(problem).has_few_rows()) return kNeverFastest;
    ScratchpadLayout unused;
    double copying = 0;
    const Problem dense =
        as_dense(problem, unused, [&](const Dims& dims, const Operand& operand, const View& copy) {
          copying += reorder_time(facts_of(plan), operand, dims, copy.type);
        });
    return copying + rank(plan.device(), dense, modes).front().estimate;
  };
  return {.name = "dequantized",
          .add = add,
          .estimate = estimate,
          .is_for_aligned_pointers = true,
          .reduces = true};
}

}  // namespace fuseprim::impl::gpu
