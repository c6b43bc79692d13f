#pragma once

#include "gpu/quantized/widening_operands.hpp"

namespace fuseprim::impl::gpu {

// One way to run a product on the widening kernel.
struct WideningShape {
  int rows;
  int columns;
  int resident_blocks;
  int splits;  // of K
  quantized::WideningConfig config;
  double time;

  int threads() const { return config.slices * columns + quantized::kMostProducers * kWarp; }
};

// From the fastest up. Unless `all`, only those that differ in few kernels. It is empty if the epilogue's
// tensors do not fit in the registers.
std::vector<WideningShape> widening_shapes(const DeviceFacts& device, const QuantizedProduct& product,
                                           const WideningOperands& operands, bool all);

}  // namespace fuseprim::impl::gpu
