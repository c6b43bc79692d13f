#include "reference/quantization.hpp"

#include "reference/scale_position.hpp"

namespace fuseprim::test {
namespace {

// How far a block's values reach to either side of 0.
struct Extent {
  Range below = Range::of(0);
  Range above = Range::of(0);
  bool may_be_special = false;  // it may hold an infinity or a NaN
  bool is_special = false;
};

Range larger(const Range& x, const Range& y) { return {std::max(x.lo, y.lo), std::max(x.hi, y.hi)}; }

// In the row-major order of `sizes`, which are those of the scales or of the zero points.
std::vector<Extent> extents_of(const Inputs& inputs, const Reference& t, const dims& sizes) {
  const Tensor& output = inputs.problem.output();
  const dims groups = output.quantization->groups_over(output.sizes);
  std::vector<Extent> extents(product_of(sizes));
  for_each_index(output.sizes, [&](dims index) {
    const Range value = t(index).real;
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] /= groups[axis];
    Extent& extent = extents[scale_position(sizes, ~0, index)];
    extent.may_be_special = extent.may_be_special || !value.is_finite();
    extent.is_special = extent.is_special || !value.has_finite();
    if (value.has_finite())
      extent.below = larger(extent.below, -value), extent.above = larger(extent.above, value);
  });
  return extents;
}

Real scale_for(const Inputs& inputs, data_type type, Real below, Real above) {
  const Tensor& output = inputs.problem.output();
  const data_type of_t = inputs.arithmetic.type();
  const Real quotient = output.has_zero_points() ? stored(of_t, below / 2 + above / 2) /
                                                       ((largest(output.type) - lowest(output.type)) / 2)
                                                 : std::max(below, above) / largest(output.type);
  const Real least =
      std::max(smallest_normal(f32), std::ldexp(smallest_normal(type), -row_of(type).mantissa));
  const Real scale = stored(f32, std::clamp(stored(of_t, quotient), least, largest(type)));
  const Real spacing =
      std::ldexp(1.0L, std::ilogb(std::max(scale, smallest_normal(type))) - row_of(type).mantissa);
  return std::ceil(scale / spacing) * spacing;
}

}  // namespace

Reference quantized(const Inputs& inputs, Reference t) {
  const Tensor& output = inputs.problem.output();
  const int id = inputs.problem.output_id;
  if (!output.has_scales() && !output.has_zero_points()) return t;
  return [&, t = std::move(t), scale = inputs.scales(id), zero = inputs.zero_points(id)](const dims& index) {
    const Arithmetic& arithmetic = inputs.arithmetic;
    const Number q =
        output.has_scales() ? arithmetic.step(binary_alg::div, t(index), {scale(index)}) : t(index);
    if (inputs.problem.nan == nan_mode::any && q.may_be_nan()) return Number::anything();
    return output.has_zero_points() ? Number{arithmetic.add(q.real, arithmetic.converted(zero(index)))} : q;
  };
}

Reference computed_scales(const Inputs& inputs, const Reference& t) {
  const Tensor scales = inputs.problem.arguments().at(arg::scales(inputs.problem.output_id));
  return [&inputs, scales, extents = extents_of(inputs, t, scales.sizes)](const dims& index) {
    const auto [below, above, may_be_special, is_special] = extents[scale_position(scales.sizes, ~0, index)];
    if (is_special) return Number{Range::of(kNaN)};
    return Number{{scale_for(inputs, scales.type, below.lo, above.lo),
                   scale_for(inputs, scales.type, below.hi, above.hi), may_be_special}};
  };
}

Reference computed_zero_points(const Inputs& inputs, const Reference& t) {
  const Tensor& output = inputs.problem.output();
  const int id = inputs.problem.output_id;
  const dims sizes = inputs.problem.arguments().at(arg::zero_point(id)).sizes;
  return [&, id, sizes, extents = extents_of(inputs, t, sizes)](dims index) {
    const Range below = extents[scale_position(sizes, ~0, index)].below;
    index.insert(index.begin(), output.rank() - index.size(), 0);
    const Range scale = Range::of(inputs.buffer(arg::scales(id)).at(index));
    const Arithmetic& arithmetic = inputs.arithmetic;
    const Range zero = arithmetic.add(arithmetic.div(below, scale), Range::of(lowest(output.type)));
    return Number{arithmetic.binary(binary_alg::min, zero, Range::of(largest(output.type)))};
  };
}

}  // namespace fuseprim::test
