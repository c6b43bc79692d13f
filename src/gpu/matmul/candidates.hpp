#pragma once

#include "gpu/matmul/product.hpp"
#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// One cuBLASLt call on the tensors as they lie, if its own fusions mean the same as the epilogue.
std::optional<Declined> add_direct_cublaslt(Plan& plan, const MatmulProblem& problem, const Modes& modes);

// Takes every problem: packs what cuBLASLt cannot read, multiplies into the scratchpad, and runs the
// epilogue.
void add_general_matmul(Plan& plan, const MatmulProblem& problem, const Modes& modes);

// Whether cuBLASLt reads an operand so much faster in aligned lines that copying it pays. `uses` is how many
// products each of its elements is in.
bool is_worth_aligning(DataType type, int64_t uses);

// The types that cuBLASLt multiplies for a problem; they hold every value of the operands exactly.
std::pair<DataType, DataType> multiplied_types(const MatmulProblem& problem, const DeviceFacts& device);

// NVIDIA_TF32_OVERRIDE=0 turns TF32 off in NVIDIA's libraries, and so in our kernels too.
bool is_tf32_overridden();
bool allows_tf32(const MatmulProblem& problem, const Modes& modes);

// One launch for any small product, where a vendor's call or a second pass would cost more than the
// arithmetic.
Candidate<MatmulProblem> small_candidate();
// Many tiny matrices, or very many rows by one.
Candidate<MatmulProblem> tiny_candidate();
// A vector or a few rows against a large matrix, on either side, in any layout and floating-point types.
Candidate<MatmulProblem> skinny_candidate();
// The same on tensor cores, for 16-bit and 8-bit operands. It also takes their tall A^T B.
Candidate<MatmulProblem> skinny_mma_candidate();
// A^T B in f32, where A and B have few columns and many rows.
Candidate<MatmulProblem> tall_candidate();
// The product and its epilogue as one kernel that cuDNN generates.
Candidate<MatmulProblem> cudnn_matmul_candidate();

}  // namespace fuseprim::impl::gpu
