#include "reference/arithmetic.hpp"

#include <functional>

#include "reference/discrete.hpp"

namespace fuseprim::test {
namespace {

uint64_t bits_of(const Range& whole) { return static_cast<uint64_t>(static_cast<int64_t>(whole.lo)); }
Range wrapped(uint64_t bits) { return Range::of(static_cast<int64_t>(bits)); }

template <class Operation>
Range over_corners(const Range& x, const Range& y, const Operation& operation) {
  Range result{.nan = x.nan || y.nan};
  if (!x.has_numbers() || !y.has_numbers()) return result;
  result.include(operation(x.lo, y.lo));
  result.include(operation(x.hi, y.hi));
  if (x.lo != x.hi || y.lo != y.hi) {
    result.include(operation(x.lo, y.hi));
    result.include(operation(x.hi, y.lo));
  }
  return result;
}

Range exact_sum(const Range& x, const Range& y) { return over_corners(x, y, std::plus{}); }
Range exact_product(const Range& x, const Range& y) { return over_corners(x, y, std::multiplies{}); }

Range exact_abs(const Range& x) {
  return over_monotonic_pieces(x, [](Real value) { return std::abs(value); });
}

Range squared_modulus(const Number& x) {
  const Range real = exact_abs(x.real);
  const Range imaginary = exact_abs(x.imaginary);
  return exact_sum(exact_product(real, real), exact_product(imaginary, imaginary));
}

Range compare(binary_alg alg, const Range& x, const Range& y) {
  using enum binary_alg;
  Range result;
  if (x.nan || y.nan) result.include(alg == ne ? 1 : 0);
  if (!x.has_numbers() || !y.has_numbers()) return result;
  if (x.lo < y.hi) result.include(alg == ne || alg == lt || alg == le ? 1 : 0);
  if (x.hi > y.lo) result.include(alg == ne || alg == gt || alg == ge ? 1 : 0);
  if (x.lo <= y.hi && y.lo <= x.hi) result.include(alg == eq || alg == le || alg == ge ? 1 : 0);
  return result;
}

// What IEEE 754 gives for add, sub, mul and div, or NaN unless the result and each operand but 0 are normal.
template <class T>
Real normal_result(binary_alg alg, Real left, Real right) {
  const auto x = static_cast<T>(left);
  const auto y = static_cast<T>(right);
  using enum binary_alg;
  const T result = alg == add ? x + y : alg == sub ? x - y : alg == mul ? x * y : alg == div ? x / y : 0;
  return (left == 0 || std::isnormal(x)) && (right == 0 || std::isnormal(y)) && std::isnormal(result) ? result
                                                                                                      : kNaN;
}

// The nearest value of `type` that is not below `value`.
Real round_up(data_type type, Real value) {
  const Real nearest = stored(type, value);
  if (nearest >= value) return nearest;
  if (type == f64) return std::nextafter(static_cast<double>(nearest), kInfinity);
  return std::nextafter(static_cast<float>(nearest), std::numeric_limits<float>::infinity());
}

}  // namespace

// f64's u has a margin for the rounding of Real itself.
Arithmetic::Arithmetic(data_type type, data_type word)
    : type_(type),
      word_(word),
      unit_(type == f64 ? 0x1.004p-53 : 0x1p-24),
      tiny_(smallest_normal(type == f64 ? f64 : f32)),
      huge_(largest(type == f64 ? f64 : f32)) {}

Range Arithmetic::converted(Real value) const {
  Range result = Range::of(value);
  if (!wraps()) result.include(stored(type_, value));
  return result;
}

// A value past the largest stays in the range beside infinity, since a fused add may bring it back.
Range Arithmetic::settled(Range result) const {
  if (wraps() || !result.has_numbers()) return result;
  if (result.hi > huge_) result.hi = kInfinity;
  if (result.lo < -huge_) result.lo = -kInfinity;
  if (result.lo >= 0 && result.lo < tiny_) result.lo = -0.0L;
  if (result.hi <= 0 && result.hi > -tiny_) result.hi = 0.0L;
  return result;
}

Range Arithmetic::rounded(Range exact) const {
  if (!exact.has_numbers()) return exact;
  const auto error_at = [&](Real value) -> Real {
    if (static_cast<float>(value) == value) return 0;
    return std::abs(value) < tiny_ ? tiny_ : unit_ * std::abs(value);
  };
  return settled({exact.lo - error_at(exact.lo), exact.hi + error_at(exact.hi), exact.nan});
}

Range Arithmetic::within(Real value, Real units) const {
  return std::isfinite(value) ? Range::of(value).widened(units * unit_ + tiny_) : Range::of(value);
}

Range Arithmetic::add(const Range& x, const Range& y) const {
  return wraps() ? wrapped(bits_of(x) + bits_of(y)) : rounded(exact_sum(x, y));
}

Range Arithmetic::mul(const Range& x, const Range& y) const {
  if (wraps()) return wrapped(bits_of(x) * bits_of(y));
  Range result = exact_product(x, y);
  const auto include_products_of_zero = [&](const Range& one, const Range& other) {
    if (!one.contains(0)) return;
    if (other.has_infinite()) result.nan = true;
    if (other.has_finite()) result.include(0);
  };
  include_products_of_zero(x, y);
  include_products_of_zero(y, x);
  return rounded(result);
}

Range Arithmetic::div(const Range& x, const Range& y) const {
  Range result = over_corners(x, y, std::divides{});
  if (x.has_numbers() && y.has_both_signs()) result.include(Range{-kInfinity, kInfinity});
  if (x.contains(0) && y.contains(0)) result.nan = true;
  if (x.has_finite() && y.has_infinite()) result.include(0);
  return rounded(result);
}

Range Arithmetic::neg(const Range& x) const { return wraps() ? wrapped(-bits_of(x)) : -x; }

Range Arithmetic::abs(const Range& x) const {
  if (wraps()) return x.lo < 0 ? neg(x) : x;
  return settled(exact_abs(x));
}

Range Arithmetic::pow(const Range& x, const Range& y) const {
  const auto at = [&](Real base, Real exponent) {
    // glibc's powl gets the special cases wrong for the exponent -2^63.
    if (base == 0 || std::isinf(base) || std::isinf(exponent)) {
      return within(std::pow(static_cast<double>(base), static_cast<double>(exponent)), 0);
    }
    const Real value = std::pow(base, exponent);
    if (value == 0) return within(value, 0);
    return within(value,
                  16 * std::abs(value) * (1 + std::abs(exponent) + std::abs(std::log(std::abs(value)))));
  };
  Range result{.nan = (x.nan && (y.nan || y.lo != 0 || y.hi != 0)) || (y.nan && (x.lo != 1 || x.hi != 1))};
  if (y.contains(0) || x.contains(1)) result.include(1);
  if (!x.has_numbers() || !y.has_numbers()) return result;
  const bool is_piecewise_monotonic = x.lo >= 0 || (y.lo == y.hi && (x.lo == x.hi || y.has_finite()));
  if (!is_piecewise_monotonic) return Range::anything();
  // Between two exponents may lie an odd one, for which -0 differs from +0.
  if (y.lo != y.hi && y.lo < 0 && std::signbit(x.lo)) return Range::anything();
  result.include(over_monotonic_pieces({x.lo, x.hi}, [&](Real base) {
    Range values = at(base, y.lo);
    if (y.hi != y.lo) values.include(at(base, y.hi));
    return values;
  }));
  return settled(result);
}

Range Arithmetic::prelu(const Range& x, const Range& y) const {
  Range result{.nan = x.nan};
  if (x.hi > 0) result.include(Range{std::max<Real>(x.lo, 0), x.hi});
  if (x.lo <= 0) result.include(mul({x.lo, std::min<Real>(x.hi, 0)}, y));
  return settled(result);
}

Range Arithmetic::binary(binary_alg alg, const Range& x, const Range& y) const {
  switch (alg) {
    case binary_alg::add: return add(x, y);
    case binary_alg::sub: return sub(x, y);
    case binary_alg::mul: return mul(x, y);
    case binary_alg::div: return div(x, y);
    case binary_alg::min: return settled(over_corners(x, y, [](Real a, Real b) { return std::min(a, b); }));
    case binary_alg::max: return settled(over_corners(x, y, [](Real a, Real b) { return std::max(a, b); }));
    case binary_alg::pow: return pow(x, y);
    case binary_alg::prelu: return prelu(x, y);
    case binary_alg::logical_and:
    case binary_alg::logical_or:
    case binary_alg::logical_xor: return settled(logical(alg, x, y));
    case binary_alg::floor_div:
    case binary_alg::remainder: return settled(floor_division(*this, alg, x, y));
    default: return row_of(alg).bitwise ? bitwise(word_, alg, x, y) : settled(compare(alg, x, y));
  }
}

Number Arithmetic::binary(binary_alg alg, const Number& x, const Number& y) const {
  if (!x.complex && !y.complex) return {binary(alg, x.real, y.real)};
  if (alg == binary_alg::mul || alg == binary_alg::div) return complex_product(x, y, alg == binary_alg::div);
  return {binary(alg, x.real, y.real), binary(alg, x.imaginary, y.imaginary), true};
}

Number Arithmetic::step(binary_alg alg, const Number& x, const Number& y) const {
  const auto is_known = [&](const Number& one) {
    return !one.complex && !one.real.nan && one.real.lo == one.real.hi &&
           stored(type_, one.real.lo) == one.real.lo;
  };
  if (!wraps() && is_known(x) && is_known(y)) {
    const Real result = type_ == f64 ? normal_result<double>(alg, x.real.lo, y.real.lo)
                                     : normal_result<float>(alg, x.real.lo, y.real.lo);
    if (!std::isnan(result)) return {Range::of(result)};
  }
  return binary(alg, x, y);
}

Number Arithmetic::scaled(const Number& x, const Range& scale) const {
  return x.complex ? complex_product(x, {scale}, false) : Number{mul(x.real, scale)};
}

bool Arithmetic::squares_stay_in_range(const Number& x) const {
  if (!x.real.is_finite() || !x.imaginary.is_finite()) return false;
  const Range square = squared_modulus(x);
  return square.hi == 0 || (square.lo > tiny_ / unit_ && square.hi < huge_ / 4);
}

Number Arithmetic::complex_product(const Number& x, const Number& y, bool divide) const {
  if (!squares_stay_in_range(x) || !squares_stay_in_range(y)) return Number::anything();
  const Range y_imaginary = divide ? -y.imaginary : y.imaginary;
  Range real = exact_sum(exact_product(x.real, y.real), -exact_product(x.imaginary, y_imaginary));
  Range imaginary = exact_sum(exact_product(x.real, y_imaginary), exact_product(x.imaginary, y.real));
  if (divide) {
    const Range divisor = squared_modulus(y);
    if (divisor.lo == 0) return Number::anything();
    real = over_corners(real, divisor, std::divides{});
    imaginary = over_corners(imaginary, divisor, std::divides{});
  }
  const Real error = 8 * unit_ * std::hypot(real.magnitude(), imaginary.magnitude());
  return {settled(real.widened(error)), settled(imaginary.widened(error)), true};
}

Range Arithmetic::modulus(const Number& x, bool squared) const {
  if (squared ? !squares_stay_in_range(x) : !x.real.is_finite() || !x.imaginary.is_finite())
    return Range::anything();
  Range exact = squared_modulus(x);
  if (!squared) exact = {std::sqrt(exact.lo), std::sqrt(exact.hi)};
  return settled(exact.widened(8 * unit_ * exact.hi + (exact.lo < tiny_ ? tiny_ : 0)));
}

Range Arithmetic::as_stored(data_type type, const Range& t) const {
  Range result;
  if (t.nan) result.include(stored(type, kNaN));
  if (!t.has_numbers()) return result;
  // t is a value of its own type, so the ends move inward.
  const Real lo = wraps() ? t.lo : round_up(type_, t.lo);
  const Real hi = wraps() ? t.hi : -round_up(type_, -t.hi);
  if (type == boolean) {
    if (lo <= 0 && hi >= 0) result.include(0);
    if (lo < 0 || hi > 0) result.include(1);
  } else {
    result.include(Range{stored(type, lo), stored(type, hi)});
  }
  return result;
}

Number Arithmetic::round_to(data_type type, const Number& t) const {
  const auto round_part = [&](const Range& part) {
    const Range in_memory = as_stored(part_of(type), part);
    Range result = over_monotonic_pieces(in_memory, [&](Real value) { return stored(type_, value); });
    // A zero may have either sign.
    if (result.contains(0)) result.include(Range{-0.0L, 0.0L});
    return result;
  };
  if (!is_complex(type)) return {round_part(t.real)};
  return {round_part(t.real), round_part(t.imaginary), true};
}

bool Arithmetic::may_store(const Range& t, data_type type, Real value) const {
  if (t.nan && (std::isnan(value) || value == stored(type, kNaN))) return true;
  return as_stored(type, {t.lo, t.hi}).contains(value);
}

}  // namespace fuseprim::test
