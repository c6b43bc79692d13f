// Shorthand for tensors with scales and zero points by group.
#pragma once

#include "common/primitives/normalization.hpp"

namespace fuseprim::test {

// With dense scales of that type, and zero points of the tensor's own if they are wanted.
inline Quantization by_group(const Tensor& tensor, const dims& groups, data_type scales,
                             bool has_zero_points) {
  const dims counts = count_groups(tensor.sizes, groups);
  return {Tensor{counts, scales}, has_zero_points ? std::optional(Tensor{counts, tensor.type}) : std::nullopt,
          groups};
}

inline Tensor given_scales(const Tensor& tensor, const dims& groups, data_type scales = f32,
                           bool has_zero_points = false) {
  return with_quantization(tensor, by_group(tensor, groups, scales, has_zero_points));
}

inline Tensor computed_scales(const Tensor& tensor, const dims& groups, data_type scales = f32,
                              bool has_zero_points = false) {
  Quantization wanted = by_group(tensor, groups, scales, has_zero_points);
  wanted.is_computed = true;
  return with_quantization(tensor, wanted);
}

// add + rms_norm, with the sum kept.
inline Problem residual_norm(const Tensor& src, const Tensor& dst) {
  Tensor other = src;
  other.combined = src.sizes.back();
  return normalization_problem(
             {normalization_alg::rms},
             {{arg::src, src}, {arg::weights, {{src.sizes.back()}, src.type}}, {arg::dst, dst}})
      .then(binary_alg::add, other)
      .then_store(src)
      .as_pre_ops(arg::src);
}

inline Problem swiglu(const Tensor& src, const Tensor& dst) {
  return eltwise_problem({eltwise_alg::swish, 1}, src, dst).then(binary_alg::mul, src);
}

}  // namespace fuseprim::test
