#include "common/primitives/factors.hpp"

#include "common/primitives/product.hpp"

namespace fuseprim::test {
namespace {

int mask_of(const Tensor& factor, const std::optional<Tensor>& parameter) {
  int mask = 0;
  for (int axis = 0; parameter && axis < parameter->rank(); ++axis) {
    if (parameter->sizes[axis] != 1 && parameter->strides[axis] != 0)
      mask |= 1 << (axis + factor.rank() - parameter->rank());
  }
  return mask;
}

int mask_of(const Tensor& factor, int given) {
  return mask_of(factor, Tensor{factor.sizes, f32, dims(factor.rank(), 1)}) & std::max(given, 0);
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

int scales_mask_of(const Tensor& factor) {
  return factor.quantization ? mask_of(factor, factor.quantization->scales)
                             : mask_of(factor, factor.scales_mask);
}

int zero_points_mask_of(const Tensor& factor) {
  return factor.quantization ? mask_of(factor, factor.quantization->zero_points)
                             : mask_of(factor, factor.has_zero_point ? factor.zero_point_mask : 0);
}

bool has_real_zero_points(const Tensor& factor) {
  const Quantization* const given = factor.quantization.get();
  return given != nullptr && given->zero_points && !is_integer(given->zero_points->type);
}

bool is_quantized(const Tensor& factor, int k_axis, bool is_integer_product) {
  if (is_narrow(factor.type) || has_real_zero_points(factor)) return true;
  int whole_axes = 1 << k_axis;
  if (const Quantization* const given = factor.quantization.get()) {
    if (given->scales && is_narrow(given->scales->type)) return true;
    for (int axis = 0; const dim group : given->groups_over(factor.sizes))
      whole_axes |= (group != 1 ? 1 : 0) << axis++;
  }
  return (scales_mask_of(factor) & whole_axes) != 0 ||
         (zero_points_mask_of(factor) & (is_integer_product ? 1 << k_axis : ~0)) != 0;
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
