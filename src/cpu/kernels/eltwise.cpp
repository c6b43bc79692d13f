// The eltwise functions of <fuseprim/functions.h> and their gradients.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/eltwise.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/elementwise-inl.hpp"
#include "cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

template <class V>
V hardsigmoid(V x, V a, V b) {
  return at_least(at_most(hn::MulAdd(a, x, b), like(x, 1)), like(x, 0));
}

// Split so that no exponential overflows.
template <class V>
V soft_relu(V x, V a) {
  const V scaled = a * x;
  const V rest = hn::Log1p(hn::DFromV<V>{}, exp(hn::Neg(hn::Abs(scaled)))) / a;
  return hn::IfThenElse(hn::IsNaN(scaled), scaled, hn::IfThenElseZero(scaled > like(x, 0), x) + rest);
}

template <class V>
V log1p(V x) {
  const hn::DFromV<V> d;
  const V pole = like(x, -1);
  const V special = hn::IfThenElse(x < pole, hn::NaN(d), hn::IfThenElse(x == pole, like(x, -kInfinity), x));
  return hn::IfThenElse(hn::And(x > pole, x < like(x, kInfinity)), hn::Log1p(d, x), special);
}

// Half of it is formed first, since 2^exponent overflows a little before the result does.
template <class V>
V expm1(V x) {
  const auto [exponent, excess] = split_exponential(clamped(x, -40, kIsF32<V> ? 89 : 710));
  const V scale = power_of_two(exponent - like(x, 1));
  const V half = hn::MulAdd(scale, excess, scale - like(x, 0.5));
  return hn::CopySign(hn::IfThenElse(exponent == like(x, 0), excess, half + half), x);
}

// Highway's SinCos reduces the angle less exactly, which would cost hundreds of ulps near a pole.
template <class V>
V tan(V x) {
  if (!is_moderate_angle(x)) return each_lane(std::tan, x);
  const hn::DFromV<V> d;
  return hn::IfThenElse(x == hn::Zero(d), x, hn::Sin(d, x) / hn::Cos(d, x));
}

template <class V>
V one_plus_square(V y) {
  return hn::MulAdd(y, y, like(y, 1));
}

template <class V>
V one_minus_square(V y) {
  return hn::NegMulAdd(y, y, like(y, 1));
}

template <class V>
V logistic_slope(V y) {
  return y * (like(y, 1) - y);
}

// The derivative of x logistic(z), where `stretch` is x times the derivative of z.
template <class V>
V gated_slope(V z, V stretch) {
  const V tail = logistic(hn::Neg(hn::Abs(z)));
  const V slope = logistic_slope(tail);
  const V gate = hn::IfThenElse(z < like(z, 0), tail, like(z, 1) - tail);
  // A flat gate stays flat where the stretch overflows.
  return gate + hn::IfThenZeroElse(slope == like(z, 0), slope * stretch);
}

template <class V>
V mish_slope(V x) {
  const V gate = mish_gate(x);
  // 1 - gate^2 would lose to cancellation what the factor x then magnifies.
  const V e = exp(at_most(x, like(x, 40)));
  const V rest = like(x, 2) / hn::MulAdd(e, e + like(x, 2), like(x, 2));
  return hn::MulAdd(at_most(x, like(x, 40)) * (rest * (like(x, 1) + gate)), e / (e + like(x, 1)), gate);
}

template <class V>
V hardsigmoid_slope(V v, V a) {
  return hn::IfThenElseZero(hn::And(v > like(v, 0), v < like(v, 1)), a);
}

template <class V>
V hardswish_slope(V x, V a, V b) {
  const V v = hn::MulAdd(a, x, b);
  return hn::IfThenZeroElse(v <= like(x, 0),
                            hn::IfThenElse(v >= like(x, 1), like(x, 1), hn::MulAdd(a, x, v)));
}

// a b x^(b - 1) takes a wider type: b - 1 may round, and the power alone may overflow.
Vector<double> widened_pow_slope(Vector<double> x, Vector<double> a, Vector<double> b) {
  const Vector<double> exponent = b - like(b, 1);
  return a * b * complete_pow(x, exponent, exp(exponent * log(hn::Abs(x))));
}

Vector<float> pow_slope(Vector<float> x, Vector<float> a, Vector<float> b) {
  const Tag<double> d;
  const hn::Half<Tag<float>> half;
  const auto upper =
      widened_pow_slope(hn::PromoteUpperTo(d, x), hn::PromoteUpperTo(d, a), hn::PromoteUpperTo(d, b));
  const auto lower =
      widened_pow_slope(hn::PromoteLowerTo(d, x), hn::PromoteLowerTo(d, a), hn::PromoteLowerTo(d, b));
  return hn::Combine(Tag<float>{}, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

Vector<double> pow_slope(Vector<double> x, Vector<double> a, Vector<double> b) {
  const long double exponent = static_cast<long double>(hn::GetLane(b)) - 1;
  const long double factor = static_cast<long double>(hn::GetLane(a)) * hn::GetLane(b);
  return each_lane([=](double base) { return factor * std::pow(static_cast<long double>(base), exponent); },
                   x);
}

template <class V>
V bell(V x, double width, double height) {
  return like(x, height) * exp(x * x * like(x, -1 / width));
}

template <class T, class Function>
struct WithParameters {
  using V = Vector<T>;
  HWY_ATTR V operator()(V x) const { return Function{}(x, a, b); }
  HWY_ATTR V operator()(V x, V factor) const { return factor * Function{}(x, a, b); }

  V a;
  V b;
};

template <class T, class Function, bool kHasFactor>
HWY_FLATTEN void run_with_parameters(const Stream* in, const Sink& out, size_t count) {
  const WithParameters<T, Function> function{read<T>(in[1], 0), read<T>(in[2], 0)};
  if constexpr (kHasFactor) {
    apply<T, kSides<T>>(function, out, count, in[0], in[3]);
  } else {
    apply<T, kSides<T>>(function, out, count, in[0]);
  }
}

// The kernel that evaluates an expression in the vectors `x`, `a` and `b`, of lanes `T`.
#undef KERNEL
#define KERNEL(has_factor, ...)                                                                       \
  [] {                                                                                                \
    struct Function {                                                                                 \
      HWY_ATTR V operator()([[maybe_unused]] V x, [[maybe_unused]] V a, [[maybe_unused]] V b) const { \
        return __VA_ARGS__;                                                                           \
      }                                                                                               \
    };                                                                                                \
    return &run_with_parameters<T, Function, has_factor>;                                             \
  }()
#define VALUE(...) KERNEL(false, __VA_ARGS__)
#define SLOPE(...) KERNEL(true, __VA_ARGS__)

struct Kernels {
  Kernel value;
  Kernel slope;
  Kernel slope_from_dst = slope;  // its x is the function's value
};

// The epilogue computes these values with the kernels for arithmetic and powers.
constexpr Kernel kArithmetic = nullptr;

template <class T, class V = Vector<T>>
Kernels kernels_of(fuseprim_eltwise_alg_t alg) {
  using std::numbers::inv_sqrtpi;
  const Kernel clip = VALUE(at_most(at_least(x, a), b));
  const Kernel flat = SLOPE(like(x, 0));
  switch (alg) {
    case fuseprim_eltwise_relu: return {kArithmetic, SLOPE(hn::IfThenElse(x > like(x, 0), like(x, 1), a))};
    case fuseprim_eltwise_linear: return {kArithmetic, SLOPE(a)};
    case fuseprim_eltwise_square:
    case fuseprim_eltwise_abs2: return {kArithmetic, SLOPE(x + x)};
    case fuseprim_eltwise_abs: return {kArithmetic, SLOPE(sign(x))};
    case fuseprim_eltwise_neg: return {kArithmetic, SLOPE(like(x, -1))};
    case fuseprim_eltwise_conj: return {kArithmetic, SLOPE(like(x, 1))};
    case fuseprim_eltwise_reciprocal: return {kArithmetic, SLOPE(like(x, -1) / x / x)};

    case fuseprim_eltwise_clip: return {clip, SLOPE(one_if<V>(hn::And(a < x, x <= b)))};
    case fuseprim_eltwise_clip_v2: return {clip, SLOPE(one_if<V>(hn::And(a < x, x < b)))};
    case fuseprim_eltwise_round: return {VALUE(hn::Round(x)), flat};
    case fuseprim_eltwise_floor: return {VALUE(hn::Floor(x)), flat};
    case fuseprim_eltwise_ceil: return {VALUE(hn::Ceil(x)), flat};
    case fuseprim_eltwise_sign: return {VALUE(sign(x)), flat};
    case fuseprim_eltwise_logical_not: return {VALUE(one_if<V>(x == like(x, 0))), flat};
    case fuseprim_eltwise_bitwise_not: break;  // integers take it as an exclusive or

    case fuseprim_eltwise_tanh:
      return {VALUE(tanh(x)), SLOPE(one_minus_square(tanh(x))), SLOPE(one_minus_square(x))};
    case fuseprim_eltwise_logistic:
      return {VALUE(logistic(x)), SLOPE(logistic_slope(logistic(hn::Neg(hn::Abs(x))))),
              SLOPE(logistic_slope(x))};
    case fuseprim_eltwise_elu:
      return {VALUE(hn::IfThenElse(x > like(x, 0), x, a * expm1_of_negative(at_most(x, like(x, 0))))),
              SLOPE(hn::IfThenElse(x > like(x, 0), like(x, 1), a * exp(x))),
              SLOPE(hn::IfThenElse(x > like(x, 0), like(x, 1), x + a))};
    case fuseprim_eltwise_soft_relu: return {VALUE(soft_relu(x, a)), SLOPE(logistic(a * x))};
    case fuseprim_eltwise_hardsigmoid:
      return {VALUE(hardsigmoid(x, a, b)), SLOPE(hardsigmoid_slope(hn::MulAdd(a, x, b), a))};
    case fuseprim_eltwise_hardswish:
      return {VALUE(x * hardsigmoid(x, a, b)), SLOPE(hardswish_slope(x, a, b))};
    case fuseprim_eltwise_swish: return {VALUE(times_logistic(x, a * x)), SLOPE(gated_slope(a * x, a * x))};
    case fuseprim_eltwise_mish: return {VALUE(x * mish_gate(x)), SLOPE(mish_slope(x))};
    case fuseprim_eltwise_gelu_tanh:
      return {VALUE(times_logistic(x, gelu_logit(x))),
              SLOPE(gated_slope(gelu_logit(x), x * polynomial(x * x, kGeluLinear, 3 * kGeluCubic)))};
    case fuseprim_eltwise_gelu_erf:
      return {VALUE(x * normal_probability(x)),
              SLOPE(hn::MulAdd(x, bell(x, 2, inv_sqrtpi / std::numbers::sqrt2), normal_probability(x)))};

    case fuseprim_eltwise_sqrt:
      return {VALUE(hn::Sqrt(x)), SLOPE(like(x, 0.5) / hn::Sqrt(x)), SLOPE(like(x, 0.5) / x)};
    case fuseprim_eltwise_rsqrt:
      return {VALUE(like(x, 1) / hn::Sqrt(x)), SLOPE(like(x, -0.5) / hn::Sqrt(x) / x)};
    case fuseprim_eltwise_pow: return {kArithmetic, SLOPE(pow_slope(x, a, b))};
    case fuseprim_eltwise_exp: return {VALUE(exp(x)), SLOPE(exp(x)), SLOPE(x)};
    case fuseprim_eltwise_log: return {VALUE(log(x)), SLOPE(like(x, 1) / x)};
    case fuseprim_eltwise_erf: return {VALUE(erf(x)), SLOPE(bell(x, 1, 2 * inv_sqrtpi))};
    case fuseprim_eltwise_sin: return {VALUE(sin(x)), SLOPE(cos(x))};
    case fuseprim_eltwise_cos: return {VALUE(cos(x)), SLOPE(hn::Neg(sin(x)))};
    case fuseprim_eltwise_log1p: return {VALUE(log1p(x)), SLOPE(like(x, 1) / (like(x, 1) + x))};
    case fuseprim_eltwise_expm1: return {VALUE(expm1(x)), SLOPE(exp(x)), SLOPE(x + like(x, 1))};
    case fuseprim_eltwise_atan: return {VALUE(hn::Atan(Tag<T>{}, x)), SLOPE(like(x, 1) / one_plus_square(x))};
    case fuseprim_eltwise_tan:
      return {VALUE(tan(x)), SLOPE(one_plus_square(tan(x))), SLOPE(one_plus_square(x))};
  }
  return {};
}

Kernels kernels_in(Domain domain, fuseprim_eltwise_alg_t alg) {
  return domain == Domain::f32 ? kernels_of<float>(alg) : kernels_of<double>(alg);
}

Kernel find_eltwise(Domain domain, fuseprim_eltwise_alg_t alg) { return kernels_in(domain, alg).value; }

Kernel find_gradient(Domain domain, fuseprim_eltwise_alg_t alg, fuseprim_gradient_source_t source) {
  const Kernels kernels = kernels_in(domain, alg);
  return source == fuseprim_from_dst ? kernels.slope_from_dst : kernels.slope;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Kernel eltwise_kernel(Domain domain, fuseprim_eltwise_alg_t alg) {
  return FUSEPRIM_FOR_TARGET(find_eltwise)(domain, alg);
}

Kernel gradient_kernel(Domain domain, fuseprim_eltwise_alg_t alg, fuseprim_gradient_source_t source) {
  return FUSEPRIM_FOR_TARGET(find_gradient)(domain, alg, source);
}

}  // namespace fuseprim::impl::cpu
#endif
