#include "common/problems/quantizer.hpp"

#include <cmath>

namespace fuseprim::impl {

ScaleRule Quantizer::rule() const {
  constexpr int kMantissa = 23;
  // Processors may read a subnormal f32 as 0.
  constexpr double kLeastNormal = 0x1p-126;
  const auto& scale = row_of(scales.type);
  const double least_normal = std::ldexp(1, 2 - (1 << (scale.exponent - 1)));
  return {.reach = zero_points ? (largest_of(type) - lowest_of(type)) / 2 : largest_of(type),
          .lowest = lowest_of(type),
          .highest = largest_of(type),
          .least_scale = std::max(std::ldexp(least_normal, -scale.mantissa), kLeastNormal),
          .least_normal_scale = least_normal,
          .largest_scale = largest_of(scales.type),
          .spare_bits = (1U << (kMantissa - scale.mantissa)) - 1};
}

std::vector<View*> Quantizer::views() {
  std::vector<View*> all{&scales};
  if (zero_points) all.push_back(&*zero_points);
  if (target) all.push_back(&*target);
  return all;
}

Groups groups_of(const Quantizer& quantizer) {
  Groups groups(quantizer.scales.strides.size());
  if (!groups.add(
          {.zero_point = quantizer.zero_points, .scales = quantizer.scales, .groups = quantizer.groups}))
    fail(fuseprim_unimplemented, "computed quantization has the groups ", quantizer.groups,
         ", along too many axes");
  return groups;
}

QuantizeProblem::QuantizeProblem(Map map, Quantizer quantizer, const Groups& groups) {
  map.dst() = unstored(map.dims.size(), type_of(map.domain));
  const size_t own = map.outputs.size();
  for (const View* view : quantizer.views()) map.outputs.push_back(*view);
  quantizer.groups = {};
  for (Map& part : groups.split(map)) {
    for (size_t output = own; View* view : quantizer.views()) *view = part.outputs[output++];
    part.outputs.resize(own);
    pieces.push_back({std::move(part), quantizer});
  }
}

QuantizeProblem::QuantizeProblem(const Dims& dims, const View& values, const Quantizer& quantizer)
    : QuantizeProblem(conversion(dims, values, values), quantizer, groups_of(quantizer)) {}

void add_to(Summary& summary, const Quantizer& quantizer) {
  write(summary.lines, "\n  quantized to ", quantizer.type, " with computed scales",
        quantizer.zero_points ? " and zero points" : "");
  write(summary.walk, "\n", quantizer.scales.strides, quantizer.groups);
}

Summary summarize(const QuantizeProblem& problem) {
  Summary summary;
  add_to(summary.add(problem.pieces.front().map), problem.pieces.front().quantizer);
  return summary;
}

}  // namespace fuseprim::impl
