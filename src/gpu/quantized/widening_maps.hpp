#pragma once

#include "gpu/quantized/widening_shape.hpp"

namespace fuseprim::impl::gpu {

// Describes those of the widening kernel's operands to TMA that it can take.
std::pair<quantized::WideningMaps, quantized::WideningMapSteps> add_tensor_maps(
    KernelBuilder& kernel, const QuantizedProduct& product, const WideningShape& shape);

}  // namespace fuseprim::impl::gpu
