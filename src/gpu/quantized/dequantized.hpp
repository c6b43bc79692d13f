#pragma once

#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// For many rows: writes the operands' values in a type that holds them, and runs the best dense product.
Candidate<QuantizedMatmulProblem> dequantized_candidate();

}  // namespace fuseprim::impl::gpu
