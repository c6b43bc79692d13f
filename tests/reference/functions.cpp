#include "reference/functions.hpp"

#include "reference/definitions.hpp"

namespace fuseprim::test {
namespace {

using Alg = eltwise_alg;
using definitions::sample;
using definitions::Sample;
using definitions::sign;

// What a function may give between the ends of x, beyond `at_ends`.
Range with_inside(Range at_ends, const Range& x, const Sample& first, const Sample& last) {
  const Real width = x.hi - x.lo;
  if (first.steepest == 0) {
    // Where its domain ends within x, it may go on without limit.
    if (std::isnan(first.value) && !std::isnan(last.value))
      at_ends.include(std::copysign(kInfinity, -last.slope));
    if (std::isnan(last.value) && !std::isnan(first.value))
      at_ends.include(std::copysign(kInfinity, first.slope));
    return at_ends;
  }
  if (x.has_infinite()) return Range::anything();
  // No value lies farther from those at the ends.
  if (std::isfinite(first.steepest)) return at_ends.widened(first.steepest * width / 2);
  // Poles lie more than 1 apart, and across one the values go against the slope.
  const bool is_smooth =
      width < 1 && first.slope * last.slope > 0 && (last.value - first.value) * first.slope >= 0;
  return is_smooth ? at_ends : Range::anything();
}

Range approximated(const Arithmetic& arithmetic, Alg alg, const Range& x, Real a, Real b) {
  Range result = over_monotonic_pieces(x, [&](Real point) {
    const Sample at = sample(alg, point, a, b);
    const Real sensitivity = std::isfinite(point) && point != 0 ? std::abs(point * at.slope) : 0;
    return arithmetic.within(at.value, 16 * (std::abs(at.value) + sensitivity + at.c));
  });
  if (x.lo < x.hi) result = with_inside(result, x, sample(alg, x.lo, a, b), sample(alg, x.hi, a, b));
  return arithmetic.settled(result);
}

// The functions with a case here have a tighter bound than the general one.
Range apply_real(const Arithmetic& arithmetic, const Function& function, const Range& x) {
  const Range a = arithmetic.constant(function.alpha);
  const Range b = arithmetic.constant(function.beta);
  const auto exactly = [&](Real (*at)(Real)) { return arithmetic.settled(over_monotonic_pieces(x, at)); };
  switch (function.alg) {
    case Alg::relu: return arithmetic.binary(function.alpha == 0 ? binary_alg::max : binary_alg::prelu, x, a);
    case Alg::square:
    case Alg::abs2: return arithmetic.mul(arithmetic.abs(x), arithmetic.abs(x));
    case Alg::abs: return arithmetic.abs(x);
    case Alg::neg: return arithmetic.settled(arithmetic.neg(x));
    case Alg::conj: return arithmetic.settled(x);
    case Alg::sqrt: return arithmetic.rounded(over_monotonic_pieces(x, sqrtl));
    case Alg::reciprocal: return arithmetic.div(Range::of(1), x);
    case Alg::linear: return arithmetic.add(arithmetic.mul(a, x), b);
    case Alg::pow: return arithmetic.mul(a, arithmetic.pow(x, b));
    case Alg::clip:
    case Alg::clip_v2: return arithmetic.binary(binary_alg::min, arithmetic.binary(binary_alg::max, x, a), b);
    case Alg::round: return exactly(rintl);
    case Alg::floor: return exactly(floorl);
    case Alg::ceil: return exactly(ceill);
    case Alg::sign: return exactly(sign);
    case Alg::logical_not: return arithmetic.binary(binary_alg::eq, x, Range::of(0));
    case Alg::bitwise_not:
      return arithmetic.sub(Range::of(lowest(arithmetic.word()) + largest(arithmetic.word())), x);
    default: return approximated(arithmetic, function.alg, x, a.lo, b.lo);
  }
}

// `sensitivity` is x f''(x).
Range gradient_within(const Arithmetic& arithmetic, Real slope, Real sensitivity) {
  if (!std::isfinite(slope) || !std::isfinite(sensitivity)) return Range::anything();
  return arithmetic.within(slope, 32 * (std::abs(slope) + std::abs(sensitivity) + 1));
}

// Rounding a x + b can move x across a corner, where the gradient jumps.
Range hard_gradient(const Arithmetic& arithmetic, Alg alg, Real x, Real a, Real b) {
  const Range v = arithmetic.add(arithmetic.mul(Range::of(a), Range::of(x)), Range::of(b));
  const bool gates = alg == Alg::hardswish;
  Range result;
  if (v.lo <= 0) result.include(0);
  if (v.hi >= 1) result.include(gates ? 1 : 0);
  if (v.hi > 0 && v.lo < 1) {
    result.include(gates ? gradient_within(arithmetic, 2 * a * x + b, 2 * a * x) : Range::of(a));
  }
  return result;
}

// For x f''(x). A relative step never crosses the corner that elu has at 0.
constexpr Real kStep = 0x1p-24;

Range gradient_from_src(const Arithmetic& arithmetic, Alg alg, Real x, Real a, Real b) {
  const Sample at = sample(alg, x, a, b);
  switch (alg) {
    case Alg::relu:
    case Alg::clip:
    case Alg::clip_v2:
    case Alg::linear:
    case Alg::abs:
    case Alg::neg:
    case Alg::conj:
    case Alg::round:
    case Alg::floor:
    case Alg::ceil:
    case Alg::logical_not:
    case Alg::sign: return Range::of(at.slope);
    case Alg::hardsigmoid:
    case Alg::hardswish: return hard_gradient(arithmetic, alg, x, a, b);
    default: break;
  }
  if (std::isnan(at.value)) return Range::anything();
  // For these a relative step may pass a whole period.
  if (alg == Alg::tan) return gradient_within(arithmetic, at.slope, 2 * x * at.value * at.slope);
  if (alg == Alg::sin || alg == Alg::cos) return gradient_within(arithmetic, at.slope, x * at.value);
  if (alg == Alg::pow && at.slope != 0) {
    const Real power = std::abs(at.slope / (a * b));
    if (power > arithmetic.huge()) return Range::anything();
    return gradient_within(arithmetic, at.slope, at.slope * (std::abs(b - 1) + std::abs(std::log(power))));
  }
  return gradient_within(arithmetic, at.slope, (at.slope - sample(alg, x * (1 - kStep), a, b).slope) / kStep);
}

Range gradient_from_dst(const Arithmetic& arithmetic, Alg alg, Real y, Real a, Real b) {
  const Real slope = definitions::slope_from_dst(alg, y, a, b);
  if (alg == Alg::relu || alg == Alg::clip_v2 || (alg == Alg::elu && y > 0)) return Range::of(slope);
  return gradient_within(arithmetic, slope,
                         (slope - definitions::slope_from_dst(alg, y * (1 - kStep), a, b)) / kStep);
}

}  // namespace

bool is_whole(double value) { return value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value); }

bool Function::keeps_integers() const {
  if (alg == Alg::clip || alg == Alg::clip_v2)
    return (alpha <= -0x1p63 || is_whole(alpha)) && (beta >= 0x1p63 || is_whole(beta));
  return row_of(alg).keeps_integers || (alg == Alg::relu && alpha == 0);
}

bool Function::has_gradient_from_dst() const {
  return row_of(alg).from_dst && row_of(alg).dst_needs.holds(alpha, beta);
}

Number apply(const Arithmetic& arithmetic, const Function& function, const Number& x) {
  if (!x.complex) return {apply_real(arithmetic, function, x.real)};
  if (function.makes_real()) return {arithmetic.modulus(x, function.alg == Alg::abs2)};
  return {function.alg == Alg::neg ? -x.real : x.real, -x.imaginary, true};
}

Number apply_gradient(const Arithmetic& arithmetic, const Function& function, const Number& t,
                      const Number& x) {
  if (!x.real.is_finite()) return {Range::anything()};
  const Real a = arithmetic.constant(function.alpha).lo;
  const Real b = arithmetic.constant(function.beta).lo;
  const auto gradient = function.source == gradient_source::src ? gradient_from_src : gradient_from_dst;
  // An operand is at most a few roundings wide, which no gradient turns within.
  const Range slope = over_monotonic_pieces(
      x.real, [&](Real point) { return gradient(arithmetic, function.alg, point, a, b); });
  return {arithmetic.mul(t.real, arithmetic.settled(slope))};
}

}  // namespace fuseprim::test
