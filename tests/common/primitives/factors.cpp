#include "common/primitives/factors.hpp"

#include "common/primitives/product.hpp"

namespace fuseprim::test {
namespace {

// For a tensor that is aligned at the right with one of this rank.
bool varies(const Tensor& parameter, int rank, int axis) {
  axis -= rank - parameter.rank();
  return axis >= 0 && parameter.sizes[axis] != 1 && parameter.strides[axis] != 0;
}

Sum dot(Factor::Line left, Factor::Line right, dim k) {
  Real total = 0;
  double magnitude = 0;
  for (dim step = 0; step < k; ++step) magnitude += left.magnitudes[step] * right.magnitudes[step];
  if (std::isfinite(magnitude)) {
    for (dim step = 0; step < k; ++step) total += Real{left.values[step]} * right.values[step];
    return {.finite = total, .magnitude = magnitude, .count = k};
  }
  Sum sum;
  for (dim step = 0; step < k; ++step) sum.add(left.values[step] * right.values[step]);
  return sum;
}

}  // namespace

bool is_quantized(const Tensor& factor, int k_axis) {
  if (is_narrow(factor.type)) return true;
  const int rank = factor.rank();
  const Quantization* const given = factor.quantization.get();
  if (given != nullptr && ((given->scales && is_narrow(given->scales->type)) ||
                           (given->zero_points && given->zero_points->type != s32)))
    return true;
  for (int axis = 0; axis < rank; ++axis) {
    const auto masks = [&](int mask) { return (mask >> axis & 1) != 0 && factor.sizes[axis] != 1; };
    const bool scales_vary = given != nullptr ? given->scales && varies(*given->scales, rank, axis)
                                              : factor.has_scales() && masks(factor.scales_mask);
    const bool zero_points_vary = given != nullptr
                                      ? given->zero_points && varies(*given->zero_points, rank, axis)
                                      : factor.has_zero_point && masks(factor.zero_point_mask);
    const bool has_groups = given != nullptr && given->groups_over(factor.sizes)[axis] != 1;
    if (zero_points_vary || (scales_vary && (axis == k_axis || has_groups))) return true;
  }
  return false;
}

Factor::Factor(const Inputs& inputs, int id, int k_axis, bool is_quantized)
    : type_(inputs.buffer(id).tensor().type),
      sizes_(inputs.buffer(id).tensor().sizes),
      k_(std::exchange(sizes_[k_axis], 1)),
      is_quantized_(is_quantized) {
  const Buffer& buffer = inputs.buffer(id);
  const auto zero_point = inputs.zero_points(id);
  const auto dequantized = inputs.dequantized(id);
  const auto is_short = [&](double value) {
    value *= is_quantized ? 4 : 1;
    return value == std::rint(value) && std::abs(value) <= 1024;
  };
  for_each_index(sizes_, [&](dims index) {
    for (dim& k = index[k_axis]; k < k_; ++k) {
      const Real bare = is_quantized ? 0 : buffer.at(index) - zero_point(index);
      const Dequantized element = is_quantized ? dequantized(index) : Dequantized{bare, std::abs(bare)};
      values_.push_back(static_cast<double>(element.value));
      magnitudes_.push_back(static_cast<double>(element.magnitude));
      is_short_ = is_short_ && is_short(values_.back()) && is_short(magnitudes_.back());
    }
  });
}

Factor::Line Factor::line(const dims& index) const {
  dim position = 0;
  const size_t extra = index.size() - sizes_.size();
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    if (sizes_[axis] != 1) position = position * sizes_[axis] + index[extra + axis];
  }
  return Line{values_.data(), magnitudes_.data()}.from(position * k_);
}

void Factor::gather(const std::vector<dim>& rows) {
  for (std::vector<double>* all : {&values_, &magnitudes_}) {
    std::vector<double> taken;
    for (dim column = 0; column < sizes_[1]; ++column) {
      for (const dim row : rows) taken.push_back((*all)[column * k_ + row]);
    }
    *all = std::move(taken);
  }
  k_ = std::ssize(rows);
}

Range sum_of_products(const Inputs& inputs, const Factor& src, Factor::Line left, const Factor& weights,
                      Factor::Line right, dim count) {
  Sum sum = dot(left, right, count);
  sum.whole = src.is_short_ && weights.is_short_;
  if (!src.is_quantized_) return bounded_product(inputs, src.type_, weights.type_, sum);
  const Arithmetic& arithmetic = inputs.arithmetic;
  const bool both_f8 = is_f8(src.type_) && is_f8(weights.type_);
  const int widest = std::max(bits_of(src.type_), bits_of(weights.type_));
  const bool may_truncate = widest <= 16 || bits_of(src.type_) == 16 || bits_of(weights.type_) == 16;
  Real error = (count + 10) * arithmetic.unit() * (may_truncate ? 2 : 1);
  if (both_f8 || inputs.problem.math == math_mode::tf32) error += 0x1p-9;
  // Products of quarters are sixteenths.
  Range t = sum.total(arithmetic, error, (both_f8 ? 0x1p12 : 1 / arithmetic.unit()) / 16);
  t.nan = t.nan || sum.special != 0;
  return t;
}

}  // namespace fuseprim::test
