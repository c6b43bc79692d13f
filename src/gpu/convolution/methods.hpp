#pragma once

#include "gpu/convolution/form.hpp"

namespace fuseprim::impl::gpu::convolution {

// One way to find the unknown. The bias gradient is not its concern.
struct Method {
  const char* name;
  std::optional<Declined> (*add)(Route&, Gpu&, const ConvolutionProblem&, const Modes&);
  // Microseconds, for aligned pointers.
  double (*estimate)(Gpu&, const ConvolutionProblem&, const Modes&);
  int variants = 1;
  // Set for a vendor's library. Unaligned pointers then go to one of our own methods.
  std::string (*dependency)() = nullptr;
};

Method matmul_method();
Method hopper_method();
Method patch_method();
Method mma_method();
Method depthwise_method();
Method direct_method();
Method general_method();

// It takes every form.
void add_general(Route& route, const DeviceFacts& device, const Form& form);

// A product of the same types, for matmul's rules about them.
inline MatmulProblem product_of_types(const ConvolutionProblem& problem) {
  return {.src = problem.data(),
          .weights = problem.other_factor(),
          .src_zero_point = problem.data_zero_point,
          .weights_zero_point = problem.weights_zero_point,
          .epilogue = {.domain = problem.epilogue.domain}};
}

}  // namespace fuseprim::impl::gpu::convolution
