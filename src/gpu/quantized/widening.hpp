#pragma once

#include "gpu/quantized/product.hpp"

// Tensor cores, on weights that are widened in registers.
namespace fuseprim::impl::gpu {

constexpr int kWideningVariants = 8;

std::optional<Declined> add_widening(Plan& plan, QuantizedProduct product, const Modes& modes);
double widening_time(const Plan& plan, QuantizedProduct product);

}  // namespace fuseprim::impl::gpu
