#pragma once

#include "common/candidate.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/matmul/matmul.hpp"

namespace fuseprim::impl::cpu {

// Batches of small matrices, many at a time.
std::optional<Declined> add_small(Plan& plan, const Matmul& matmul, const Modes& modes);
// One call of oneDNN, with the epilogue as its post-ops.
std::optional<Declined> add_onednn_fused(Plan& plan, const Matmul& matmul, const Modes& modes);
// oneDNN's bare product and our epilogue, block by block.
std::optional<Declined> add_onednn_blocks(Plan& plan, const Matmul& matmul, const Modes& modes);
// Operands that are widened as they are read, whatever their types and groups. It takes a gate too.
void add_widening(Plan& plan, const MatmulProblem& problem, bool is_quantized);
// The same for a product that is not quantized, where that is the fastest.
std::optional<Declined> add_widening_if_faster(Plan& plan, const MatmulProblem& problem, const Modes& modes);
// Our own kernels, which take anything.
void add_general(Plan& plan, Matmul matmul);

}  // namespace fuseprim::impl::cpu
