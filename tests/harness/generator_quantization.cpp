// Scales, zero points and groups.
#include "harness/generator.hpp"

namespace fuseprim::test {

Tensor Generator::quantized(Tensor tensor, int allowed_mask) {
  const bool is_quantized = takes_zero_point(tensor.type);
  if (style_ == Style::narrow && allowed_mask == ~0 && chance(0.4)) return grouped(tensor);
  if (chance(prefers_integers() ? 0.06 : is_quantized ? 0.3 : 0.12)) {
    tensor.scales_mask = mask(tensor.rank()) & allowed_mask;
  }
  tensor.has_zero_point = is_quantized && chance(0.25);
  if (style_ == Style::narrow) tensor.zero_point_mask = mask(tensor.rank()) & allowed_mask;
  return tensor;
}

dims Generator::groups(const dims& sizes) {
  dims result(sizes.size(), 1);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!chance(1.3 / static_cast<double>(sizes.size()))) continue;
    const dim size = std::max<dim>(sizes[axis], 1);
    result[axis] = chance(0.5) ? pick({2, 4, 16, 32, 128}) : chance(0.8) ? spread(1, size) : size;
  }
  while (!result.empty() && result.front() == 1 && chance(0.5)) result.erase(result.begin());
  return result;
}

Quantization Generator::quantization(const Tensor& tensor, const dims& groups) {
  const dims counts = count_groups(tensor.sizes, groups);
  const auto parameter = [&](data_type type) {
    return input(chance(0.7) ? counts : broadcast_from(counts), type);
  };
  Quantization result{.groups = groups};
  if (takes_zero_point(tensor.type) && chance(0.5)) {
    const data_type own = bits_of(tensor.type) <= 8 ? tensor.type : s32;
    result.zero_points = parameter(chance(0.5) ? own : pick({s32, s8, u8, s4, u4, f32, bf16, f16}));
  }
  if (!result.zero_points || chance(0.85))
    result.scales = parameter(pick({f32, f32, bf16, f16, f16, f8_e4m3, f8_e5m2, e8m0}));
  return result;
}

void Generator::quantize_output(Problem& problem) {
  Tensor& dst = problem.output();
  if (style_ != Style::narrow || is_complex(dst.type) || chance(0.4)) {
    dst.has_zero_point = takes_zero_point(dst.type) && chance(0.25);
    return;
  }
  Quantization drawn = quantization(dst, groups(dst.sizes));
  const bool is_computable = bits_of(dst.type) <= 8 && dst.type != boolean && dst.type != e8m0;
  if (is_computable && drawn.scales && !problem.operation.in_place && chance(0.6)) {
    drawn.is_computed = true;
    drawn.scales = output(drawn.scales->sizes, drawn.scales->type);
    if (drawn.zero_points)
      drawn.zero_points = output(drawn.scales->sizes, pick({dst.type, dst.type, s32, f32, bf16, f16}));
  }
  dst = with_quantization(dst, drawn);
}

}  // namespace fuseprim::test
