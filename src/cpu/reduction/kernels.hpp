#pragma once

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// For products of f32 or f64. Their totals are Scaled, and they find nothing.
FoldKernels product_kernels(DataType type);

// Leaves values of the type in place of the totals.
void round_products(DataType type, int64_t count, void* totals);

}  // namespace fuseprim::impl::cpu
