// First-order error analysis, for formulas too long to carry ranges through.
#pragma once

#include <span>

#include "reference/range.hpp"

namespace fuseprim::test {

// A value, and how far the library's may be from it. A NaN or an infinity is certain, and an infinite error
// leaves a finite value open.
struct Bounded {
  Real value = 0;
  Real error = 0;
  bool may_be_nan = false;

  static Bounded anything() { return {0, kInfinity, true}; }
  bool is_finite() const { return std::isfinite(value); }
  bool may_be_zero() const { return is_finite() && !(std::abs(value) > error); }
  Real magnitude() const { return std::abs(value) + error; }

  Bounded& operator+=(const Bounded& other) {
    value += other.value;
    error += other.error;
    may_be_nan = may_be_nan || other.may_be_nan;
    return *this;
  }
  Bounded operator-() const { return {-value, error, may_be_nan}; }
  // With a further error, relative to its magnitude and absolute.
  Bounded widened(Real relative, Real absolute = 0) const {
    return is_finite() ? Bounded{value, error + relative * magnitude() + absolute, may_be_nan} : *this;
  }

  Range range() const {
    if (std::isnan(value)) return Range::of(value);
    const bool is_open = !std::isfinite(error);
    if (!is_finite()) return {value, value, may_be_nan || is_open};
    return is_open ? Range::anything() : Range{value - error, value + error, may_be_nan};
  }
};

// A NaN or an infinity under a weight that may be 0 need not come through.
inline Bounded weighted(const Bounded& weight, const Bounded& x) {
  const bool may_be_nan = weight.may_be_nan || x.may_be_nan;
  if (weight.is_finite() && x.is_finite()) {
    return {weight.value * x.value, weight.magnitude() * x.error + weight.error * std::abs(x.value),
            may_be_nan};
  }
  if (weight.may_be_zero())
    return std::isnan(x.value) || weight.magnitude() == 0 ? Bounded{0, 0, true} : Bounded::anything();
  if (std::isinf(weight.value) && x.may_be_zero() && x.error != 0) return Bounded::anything();
  return {weight.value * x.value, 0, may_be_nan};
}

// Tensor cores truncate, which doubles the usual bound.
inline Bounded bounded_dot(std::span<const Real> left, std::span<const Real> right, Real unit) {
  Real sum = 0;
  Real magnitudes = 0;
  for (size_t index = 0; index < left.size(); ++index) {
    sum += left[index] * right[index];
    magnitudes += std::abs(left[index] * right[index]);
  }
  return {sum, std::isfinite(sum) ? 2 * (left.size() + 6) * unit * magnitudes : 0};
}

}  // namespace fuseprim::test
