// Included once per Highway target.
#if defined(FUSEPRIM_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_MATH_INL
#undef FUSEPRIM_CPU_MATH_INL
#else
#define FUSEPRIM_CPU_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "cpu/kernels/vector-inl.hpp"

// Functions of f32 and f64 vectors over their whole range, within the bounds of docs/reference/types.md.
HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// A function is one long chain of dependent operations, so several vectors go through it side by side.
template <class T>
constexpr size_t kSides = HWY_TARGET > HWY_AVX2                      ? 1
                          : HWY_TARGET == HWY_AVX2 || sizeof(T) == 8 ? 2
                                                                     : 4;

// The coefficients start with the constant term.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return like(x, first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, like(x, first));
  }
}

template <class V, class Function = double (*)(double)>
HWY_NOINLINE V each_lane(Function function, V x) {
  hn::TFromV<V> lanes[kLanes<hn::TFromV<V>>];
  hn::StoreU(x, hn::DFromV<V>{}, lanes);
  for (auto& lane : lanes) lane = static_cast<hn::TFromV<V>>(function(lane));
  return hn::LoadU(hn::DFromV<V>{}, lanes);
}

// 2^n, for a whole n that gives a normal number. The next lower n gives 0.
template <class V>
HWY_INLINE V power_of_two(V n) {
  const hn::DFromV<V> d;
  const V biased = n + like(n, kRounder<V> + (kIsF32<V> ? 127 : 1023));
  return hn::BitCast(
      d, hn::ShiftLeft<(kIsF32<V> ? 23 : 52)>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>{}, biased)));
}

// Over the whole range of the type, and a little past it.
template <class V>
HWY_INLINE V times_power_of_two(V x, V n) {
  if constexpr (HWY_TARGET <= HWY_AVX3) return hn::MulByFloorPow2(x, n);
  const V half = hn::MulAdd(n, like(x, 0.5), like(x, kRounder<V>)) - like(x, kRounder<V>);
  return x * power_of_two(half) * power_of_two(n - half);
}

// The head has so few bits that its products with exponents are exact.
constexpr double kLn2Head = 0.693145751953125;
constexpr double kLn2Tail = 1.42860682030941723212e-6;

template <class V>
HWY_INLINE V nearest_multiple_of_ln2(V x) {
  return hn::MulAdd(x, like(x, std::numbers::log2e), like(x, kRounder<V>)) - like(x, kRounder<V>);
}

template <class V>
HWY_INLINE V within_range_of_exp(V x) {
  const V limit = like(x, kIsF32<V> ? 110 : 760);
  return at_least(at_most(x, limit), hn::Neg(limit));
}

// (e^r - 1 - r) / r^2: a minimax fit for f32, and Taylor's series for f64.
template <class V>
HWY_INLINE V curve_of_exp(V r) {
  return kIsF32<V> ? polynomial(r, 0.499999982, 0.166665436, 0.0416671998, 0.00836651888, 0.00138825213)
                   : polynomial(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                                1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
}

// e^x = 2^exponent (1 + excess)
template <class V>
struct Exponential {
  V exponent;
  V excess;
};

template <class V>
HWY_INLINE Exponential<V> split_exponential(V x) {
  const V n = nearest_multiple_of_ln2(x);
  const V r = hn::NegMulAdd(n, like(x, kLn2Tail), hn::NegMulAdd(n, like(x, kLn2Head), x));
  return {n, hn::MulAdd(r * r, curve_of_exp(r), r)};
}

template <class V>
HWY_INLINE V exp(V x) {
  const auto [exponent, excess] = split_exponential(within_range_of_exp(x));
  return times_power_of_two(excess + like(x, 1), exponent);
}

// e^x - 1, for x <= 0.
template <class V>
HWY_INLINE V expm1_of_negative(V x) {
  const auto [exponent, excess] = split_exponential(at_least(x, like(x, -40)));
  const V scale = power_of_two(exponent);
  return hn::MulAdd(scale, excess, scale - like(x, 1));
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  const auto ordinary = hn::And(x > hn::Zero(d), x < like(x, kInfinity));
  const V special =
      hn::IfThenElse(x < hn::Zero(d), hn::NaN(d), hn::IfThenElse(x == hn::Zero(d), like(x, -kInfinity), x));
  return hn::IfThenElse(ordinary, hn::Log(d, x), special);
}

template <class V>
HWY_INLINE V tanh(V x) {
  if constexpr (kIsF32<V>) {
    // A minimax quotient up to 9, past which tanh rounds to 1.
    const V z = hn::Abs(x);
    const V square = x * x;
    const V quotient = z * polynomial(square, 1, 0.133839787, 0.00349899425, 2.06612323e-05, 1.34197794e-08) /
                       polynomial(square, 1, 0.467173002, 0.0258901994, 0.000329103538, 7.80471211e-07);
    return hn::CopySignToAbs(hn::IfThenElse(z > like(x, 9), like(x, 1), at_most(quotient, like(x, 1))), x);
  }
  const V shortfall = expm1_of_negative(hn::Abs(x) * like(x, -2));
  return hn::CopySign(shortfall / (shortfall + like(x, 2)), x);
}

// factor / (1 + e^-x)
template <class V>
HWY_INLINE V times_logistic(V factor, V x) {
  return factor / (like(x, 1) + exp(hn::Neg(x)));
}

template <class V>
HWY_INLINE V logistic(V x) {
  return times_logistic(like(x, 1), x);
}

// log erfc z, for z >= 0: fits up to 4 in f32 and 6 in f64, past which erfc is below the rounding error of
// erf.
template <class V>
HWY_INLINE V log_erfc(V z) {
  if constexpr (kIsF32<V>) {
    return z * polynomial(at_most(z, like(z, 4)), -1.12837924, -0.636614016, -0.102841627, 0.0194274052,
                          -0.000391441246, -0.00109170342, 0.000315399476, -3.05396968e-05);
  }
  const V near = at_most(z, like(z, 6));
  const V t = (near - like(z, 3)) / (near + like(z, 3));
  return z *
         (polynomial(t, -0.5734543473262074, 0.5394013166667931, -0.028131942631424926, 0.005745090182222228,
                     0.022841694802681736, 0.004512790897582402, 0.0025685080112147316, 0.004392606867242813,
                     0.0025721512491395536, 0.001319866288557177, 0.000976305361006416, 0.0004235326933439853,
                     -2.1228268595424972e-05, -9.653732882314643e-05, -3.628327346104238e-05,
                     -4.64124705226707e-06) -
          z);
}

template <class V>
HWY_INLINE V erf(V x) {
  return hn::CopySign(expm1_of_negative(log_erfc(hn::Abs(x))), x);
}

// 2^r for |r| <= 1/2: a minimax fit for f32.
template <class V>
HWY_INLINE V exp2_of_fraction(V r) {
  return polynomial(r, 1, 0.693146978, 0.240222421, 0.0555073374, 0.00967151245, 0.00132647265);
}

// The standard normal distribution beyond z >= 0, in f32: a minimax fit of its binary logarithm.
template <class V>
HWY_INLINE V normal_tail(V z) {
  const V slope = polynomial(at_most(z, like(z, 6)), -1.15110909, -0.459161622, -0.05267574, 0.00737657556,
                             -0.000416517642, -5.45151762e-05, 8.45995268e-06);
  const V logarithm = at_least(hn::MulSub(z, slope, like(z, 1)), like(z, -127));
  const V n = hn::Round(logarithm);
  return exp2_of_fraction(logarithm - n) * power_of_two(n);
}

template <class V>
HWY_INLINE V normal_probability(V x) {
  const V z = hn::Abs(x);
  const V tail =
      kIsF32<V> ? normal_tail(z) : like(x, 0.5) * exp(log_erfc(z * like(x, std::numbers::sqrt2 / 2)));
  return hn::IfThenElse(x < like(x, 0), tail, like(x, 1) - tail);
}

// gelu_tanh is x logistic(x (linear + cubic x^2)).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class V>
HWY_INLINE V gelu_logit(V x) {
  return x * polynomial(x * x, kGeluLinear, kGeluCubic);
}

// tanh(log(1 + e^x))
template <class V>
HWY_INLINE V mish_gate(V x) {
  const V e = exp(at_most(x, like(x, 40)));
  const V numerator = e * (e + like(x, 2));
  return numerator / (numerator + like(x, 2));
}

// Highway reduces only moderate angles.
template <class V>
HWY_INLINE bool is_moderate_angle(V x) {
  return hn::AllTrue(hn::DFromV<V>{}, hn::Abs(x) < like(x, 1e4));
}

template <class V>
HWY_INLINE V sin(V x) {
  return is_moderate_angle(x) ? hn::Sin(hn::DFromV<V>{}, x) : each_lane(std::sin, x);
}

template <class V>
HWY_INLINE V cos(V x) {
  return is_moderate_angle(x) ? hn::Cos(hn::DFromV<V>{}, x) : each_lane(std::cos, x);
}

template <class V>
HWY_INLINE V sign(V x) {
  return hn::IfThenElse(hn::Abs(x) > like(x, 0), hn::CopySign(like(x, 1), x), x);
}

// A value with about twice the precision of its parts.
template <class V>
struct Doubled {
  V head;
  V tail;
};

// `larger` may also be 0.
template <class V>
HWY_INLINE Doubled<V> exact_sum(V larger, V smaller) {
  const V head = larger + smaller;
  return {head, (larger - head) + smaller};
}

// log x to some 30 bits, for a finite f32 x > 0. With x = 2^n m and s = (m - 1) / (m + 1), log m is 2 atanh
// s.
template <class V>
HWY_INLINE Doubled<V> doubled_log(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto is_subnormal = x < like(x, 0x1p-126);
  const auto bits = hn::BitCast(di, hn::IfThenElse(is_subnormal, x * like(x, 0x1p24), x));
  const auto exponent = hn::ShiftRight<23>(bits - hn::BitCast(di, like(x, std::numbers::sqrt2 / 2)));
  const V n = hn::ConvertTo(d, exponent) - hn::IfThenElseZero(is_subnormal, like(x, 24));
  const V excess = hn::BitCast(d, bits - hn::ShiftLeft<23>(exponent)) - like(x, 1);

  const V inverse = like(x, 1) / hn::MulAdd(excess, like(x, 0.5), like(x, 1));
  const V twice = excess * inverse;  // 2 s
  const V remainder = hn::NegMulAdd(twice, excess * like(x, 0.5), excess - twice);
  const V square = twice * twice;
  const V series = twice * square * polynomial(square, 1. / 12, 1. / 80, 1. / 448, 1. / 2304, 1. / 11264);
  const auto [head, tail] = exact_sum(n * like(x, kLn2Head), twice);
  return exact_sum(head, series + hn::MulAdd(remainder, inverse, hn::MulAdd(n, like(x, kLn2Tail), tail)));
}

// e^(y log x) in f32, for x >= 0. It is within half a unit before its last rounding, so whole powers are
// exact.
template <class V>
HWY_INLINE V pow_of_magnitude(V x, V y) {
  const auto [logarithm, tail] = doubled_log(x);
  const V at_ends = hn::IfThenElse(x == like(x, 0), like(x, -kInfinity), x);
  const V product = y * hn::IfThenElse(hn::And(x > like(x, 0), x < like(x, kInfinity)), logarithm, at_ends);
  const V head = within_range_of_exp(product);
  const V n = nearest_multiple_of_ln2(head);
  const V r_head = hn::NegMulAdd(n, like(x, kLn2Head), head);
  const V lost = hn::IfThenElseZero(head == product, hn::MulAdd(y, tail, hn::MulSub(y, logarithm, product)));
  const V r_tail = hn::NegMulAdd(n, like(x, kLn2Tail), lost);
  const V r = r_head + r_tail;
  const auto [linear, rest] = exact_sum(like(x, 1), r_head);
  return times_power_of_two(linear + hn::MulAdd(r * r, curve_of_exp(r), rest + r_tail), n);
}

template <class V>
HWY_NOINLINE V pow_of_each_lane(V x, V y) {
  using T = hn::TFromV<V>;
  T bases[kLanes<T>];
  T exponents[kLanes<T>];
  hn::StoreU(x, Tag<T>{}, bases);
  hn::StoreU(y, Tag<T>{}, exponents);
  for (int lane = 0; lane < kLanes<T>; ++lane) bases[lane] = std::pow(bases[lane], exponents[lane]);
  return hn::LoadU(Tag<T>{}, bases);
}

// x^y with C's special cases, from e^(y log |x|).
template <class V>
HWY_INLINE V complete_pow(V x, V y, V magnitude) {
  const V one = like(x, 1);
  const V half = y * like(x, 0.5);
  const auto is_whole = y == hn::Floor(y);
  V result = hn::IfThenElse(hn::Or(hn::Abs(x) == one, y == like(x, 0)), one, magnitude);
  result = hn::IfThenElse(hn::And(is_whole, half != hn::Floor(half)), hn::CopySign(result, x), result);
  const auto is_negative = hn::And(like(x, -kInfinity) < x, x < like(x, 0));
  return hn::IfThenElse(hn::AndNot(is_whole, is_negative), hn::NaN(hn::DFromV<V>{}), result);
}

template <class V>
HWY_INLINE V pow(V x, V y) {
  if constexpr (kIsF32<V> && HWY_NATIVE_FMA) {
    return complete_pow(x, y, pow_of_magnitude(hn::Abs(x), y));
  } else {
    return pow_of_each_lane(x, y);
  }
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
