#pragma once

#include "gpu/quantized/product.hpp"

// Kernels without tensor cores, which read their operands as they lie and take every problem.
namespace fuseprim::impl::gpu {

void add_scalar_product(Plan& plan, QuantizedProduct product);
double scalar_product_time(const DeviceFacts& device, const QuantizedProduct& product);

void add_scalar_gradient(Plan& plan, const GroupedGradientProblem& problem);
double scalar_gradient_time(const DeviceFacts& device, const GroupedGradientProblem& problem);

}  // namespace fuseprim::impl::gpu
