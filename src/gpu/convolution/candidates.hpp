#pragma once

#include "gpu/convolution/implicit_gemm.hpp"

namespace fuseprim::impl::gpu::convolution {

// Each finds the unknown. The bias gradient is not their concern.
Candidate<ConvolutionProblem> matmul_candidate();
Candidate<ConvolutionProblem> hopper_candidate();
Candidate<ConvolutionProblem> patch_candidate();
Candidate<ConvolutionProblem> mma_candidate();
Candidate<ConvolutionProblem> col2im_candidate();
Candidate<ConvolutionProblem> depthwise_candidate();
Candidate<ConvolutionProblem> sliding_candidate();
Candidate<ConvolutionProblem> direct_candidate();
Candidate<ConvolutionProblem> general_candidate();
// The convolution and its epilogue as one kernel that cuDNN generates.
Candidate<ConvolutionProblem> cudnn_fused_candidate();
// The convolution alone, by any of cuDNN's exact engines, and the epilogue as one more pass.
Candidate<ConvolutionProblem> cudnn_bare_candidate();

// The layout for weights that are described as `any`.
MemoryDesc choose_weights(const ConvolutionProblem& problem, const MemoryDesc& weights);

// It takes every gemm.
void add_general(Plan& plan, const ImplicitGemm& gemm);

// A product of the same types, for matmul's rules about them.
inline MatmulProblem product_of_types(const ConvolutionProblem& problem) {
  return {.src = problem.data(),
          .weights = problem.other_operand(),
          .epilogue = {{}, {}, problem.epilogue.domain}};
}

}  // namespace fuseprim::impl::gpu::convolution
