#pragma once

#include <variant>

#include "gpu/quantized/product.hpp"

namespace fuseprim::impl::gpu {

// How the widening kernel reads a product's operands, and the passes that make them fit it. None of those
// rounds a weight, or makes the weights wider. A gate's weights must lie alike.
class WideningOperands {
 public:
  static std::variant<WideningOperands, Declined> of(const Plan& plan, const QuantizedProduct& product);

  double time(const DeviceFacts& device, const QuantizedProduct& product) const;
  // Leaves in `product` what the kernel reads. It returns src's sums over each span, if those are needed.
  std::optional<View> add_passes(Plan& plan, QuantizedProduct& product, int span) const;

  DataType src_type = fuseprim_bf16;
  int terms = 1;  // of src
  int64_t longest_span =
      0;  // over which all scales and zero points stay the same; 0 if sums need no promotion
  bool has_src_scales = false;
  bool needs_sums = false;
  bool is_along_k = true;
  int piece_bytes = kVectorBytes;

 private:
  std::optional<Declined> choose_src(const Plan& plan, const QuantizedProduct& product);
  void choose_weights(const Plan& plan, const QuantizedProduct& product);

  bool copies_src_ = false;
  bool copies_weights_ = false;
};

// Whether the weights' scales and zero points stay the same over whole steps of the tensor cores.
bool has_long_groups(const QuantizedProduct& product);

}  // namespace fuseprim::impl::gpu
