// The eltwise algorithms and their gradients, with the error bounds of docs/reference/types.md.
#pragma once

#include "expression/arithmetic.cuh"

constexpr f64 kLog2E = 1.4426950408889634;
constexpr f64 kRootHalf = 0.7071067811865476;
constexpr f64 kNormalPeak = 0.3989422804014327;
// gelu_tanh is x logistic(x (kGeluLinear + kGeluCubic x^2)).
constexpr f64 kGeluLinear = 4 * kNormalPeak;
constexpr f64 kGeluCubic = 0.044715 * kGeluLinear;

#define FP_LIBRARY_CALL(name, Type, function) \
  FP_OUT_OF_LINE inline Type name(Type x) { return function(x); }

FP_LIBRARY_CALL(exponential, f64, exp)
FP_LIBRARY_CALL(exponential_minus_one, f64, expm1)
FP_LIBRARY_CALL(logarithm, f64, log)
FP_LIBRARY_CALL(logarithm_of_one_plus, f64, log1p)
FP_LIBRARY_CALL(hyperbolic_tangent, f64, tanh)
FP_LIBRARY_CALL(error_function, f64, erf)
FP_LIBRARY_CALL(sine, f64, sin)
FP_LIBRARY_CALL(cosine, f64, cos)
FP_LIBRARY_CALL(tangent, f64, tan)
FP_LIBRARY_CALL(arc_tangent, f64, atan)
FP_LIBRARY_CALL(sine, f32, sinf)
FP_LIBRARY_CALL(cosine, f32, cosf)
FP_LIBRARY_CALL(tangent, f32, tanf)

inline f32 exponential(f32 x) { return quick_exp2(x * f32{kLog2E}); }
inline f32 exponential_minus_one(f32 x) { return expm1f(x); }
inline f32 logarithm(f32 x) { return logf(x); }
inline f32 logarithm_of_one_plus(f32 x) { return log1pf(x); }
inline f32 hyperbolic_tangent(f32 x) { return tanhf(x); }
inline f32 error_function(f32 x) { return erff(x); }
inline f32 arc_tangent(f32 x) { return atanf(x); }

inline f32 inverse(f32 x) { return quick_reciprocal(x); }
inline f64 inverse(f64 x) { return 1 / x; }

template <class T>
T logistic(T x) {
  return inverse(1 + exponential(-x));
}

inline f64 normal_distribution(f64 x) { return 0.5 + 0.5 * error_function(x * kRootHalf); }

// The tail is 2^p(|x|), where p is a minimax fit that keeps the result within 7 * 2^-24 and falls forever.
inline f32 normal_distribution(f32 x) {
  const f32 size = fabsf(x);
  f32 p = fmaf(size, -0.000511197373F, 0.00735347811F);
  p = fmaf(size, p, -0.0524930432F);
  p = fmaf(size, p, -0.459293753F);
  p = fmaf(size, p, -1.15108490F);
  const f32 tail = quick_exp2(fmaf(size, p, -1.0F));
  return x > 0 ? 1 - tail : tail;
}

template <class T>
T gelu_tanh_gate(T x) {
  if constexpr (kSame<T, f32>) {
    return inverse(1 + quick_exp2(x * fmaf(x * x, -kGeluCubic * kLog2E, -kGeluLinear * kLog2E)));
  } else {
    return logistic(x * (kGeluLinear + kGeluCubic * x * x));
  }
}

// tanh(log(1 + e^x)), which is 1 to the last bit well before e^2x overflows.
template <class T>
T mish_gate(T x) {
  const T grown = exponential(binary_min(x, T(30)));
  const T numerator = grown * (grown + 2);
  return numerator * inverse(numerator + 2);
}

template <class T>
T soft_relu(T x, T a) {
  const T scaled = a * x;
  return (scaled > 0 ? x : 0) + logarithm_of_one_plus(exponential(-fabs(scaled))) / a;
}

template <class T>
T clip(T x, T low, T high) {
  return binary_min(binary_max(x, low), high);
}

template <class T>
T sign(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}

#define FP_FUNCTION(name, result)                                            \
  template <class T>                                                         \
  T name([[maybe_unused]] T x, [[maybe_unused]] T a, [[maybe_unused]] T b) { \
    return result;                                                           \
  }
#define FP_ELTWISE(name, value, gradient) \
  FP_FUNCTION(eltwise_##name, value)      \
  FP_FUNCTION(gradient_from_src_##name, gradient)
// For functions whose gradient is best written in terms of their value.
#define FP_ELTWISE_BY_VALUE(name, value, gradient) \
  FP_FUNCTION(gradient_from_dst_##name, gradient)  \
  FP_ELTWISE(name, value, gradient_from_dst_##name(eltwise_##name(x, a, b), a, b))

// relu with alpha 0 has its own form: 0 times an infinity would be NaN.
FP_FUNCTION(eltwise_plain_relu, binary_max(x, T(0)))
FP_ELTWISE(relu, x > 0 ? x : a * x, x > 0 ? 1 : a)
FP_FUNCTION(gradient_from_dst_relu, x > 0 ? 1 : a)
FP_ELTWISE(elu, x > 0 ? x : a * exponential_minus_one(x), x > 0 ? 1 : a * exponential(x))
FP_FUNCTION(gradient_from_dst_elu, x > 0 ? 1 : x + a)
FP_ELTWISE(clip, clip(x, a, b), T(a < x && x <= b))
FP_ELTWISE(clip_v2, clip(x, a, b), T(a < x && x < b))
FP_FUNCTION(gradient_from_dst_clip_v2, T(a < x && x < b))
FP_ELTWISE_BY_VALUE(tanh, hyperbolic_tangent(x), 1 - x * x)
FP_ELTWISE_BY_VALUE(logistic, logistic(x), (x * (1 - x)))
FP_ELTWISE_BY_VALUE(exp, exponential(x), x)
FP_ELTWISE_BY_VALUE(sqrt, sqrt(x), T(0.5) / x)
FP_ELTWISE(square, binary_mul(x, x), 2 * x)
FP_ELTWISE(abs2, (x * x), 2 * x)
FP_ELTWISE(abs, fabs(x), sign(x))
FP_ELTWISE(neg, -x, -1)
FP_ELTWISE(conj, x, 1)
FP_ELTWISE(linear, (a * x + b), a)
FP_ELTWISE(soft_relu, soft_relu(x, a), logistic((a * x)))
FP_ELTWISE(hardsigmoid, clip((a * x + b), T(0), T(1)), 0 < a * x + b && a * x + b < 1 ? a : 0)
FP_ELTWISE(hardswish, (x * eltwise_hardsigmoid(x, a, b)),
           (a * x + b <= 0   ? 0
            : a * x + b >= 1 ? 1
                             : 2 * a * x + b))
FP_ELTWISE(log, logarithm(x), 1 / x)
FP_ELTWISE(pow, (a * binary_pow(x, b)), b == 0 ? 0 : a * b * binary_pow(x, b - 1))
FP_ELTWISE(reciprocal, 1 / x, -(1 / x) / x)
FP_ELTWISE(rsqrt, rsqrt(x), T(-0.5) * rsqrt(x) / x)
FP_ELTWISE(erf, error_function(x), T(4 * kNormalPeak * kRootHalf) * exponential(-x * x))
FP_ELTWISE(sin, sine(x), cosine(x))
FP_ELTWISE(cos, cosine(x), -sine(x))
FP_ELTWISE(log1p, logarithm_of_one_plus(x), 1 / (1 + x))
FP_ELTWISE(expm1, exponential_minus_one(x), exponential(x))
FP_FUNCTION(gradient_from_dst_expm1, x + 1)
FP_ELTWISE(atan, arc_tangent(x), 1 / (1 + x * x))
FP_ELTWISE_BY_VALUE(tan, tangent(x), 1 + x * x)
FP_ELTWISE(round, rint(x), 0)
FP_ELTWISE(floor, floor(x), 0)
FP_ELTWISE(ceil, ceil(x), 0)
FP_ELTWISE(sign, sign(x), 0)
FP_ELTWISE(logical_not, T(x == 0), 0)
FP_ELTWISE(gelu_erf, (x * normal_distribution(x)),
           normal_distribution(x) + x * T(kNormalPeak) * exponential(T(-0.5) * x * x))

// The gradient of x logistic(v), where `slope` is x dv/dx. Far out, the slope may overflow.
template <class T>
T gated_gradient(T v, T slope) {
  const T open = logistic(v);
  const T spread = open * logistic(-v);
  return spread == 0 ? open : open + slope * spread;
}

template <class T>
T mish_gradient(T x) {
  const T gate = mish_gate(x);
  const T grown = exponential(binary_min(x, T(30)));
  const T closed = 2 * inverse(grown * (grown + 2) + 2);  // 1 - gate, without the cancellation
  return x > 30 ? 1 : gate + x * closed * (1 + gate) * logistic(x);
}

FP_ELTWISE(swish, (x * logistic(a * x)), gated_gradient((a * x), (a * x)))
FP_ELTWISE(gelu_tanh, (x * gelu_tanh_gate(x)),
           gated_gradient((x * (T(kGeluLinear) + T(kGeluCubic) * x * x)),
                          (x * (T(kGeluLinear) + T(3 * kGeluCubic) * x * x))))
FP_ELTWISE(mish, (x * mish_gate(x)), mish_gradient(x))

inline s64 eltwise_neg(s64 x, s64, s64) { return binary_sub(s64{0}, x); }
inline s64 eltwise_abs(s64 x, s64, s64) { return x < 0 ? binary_sub(s64{0}, x) : x; }

template <class T>
Complex<T> eltwise_neg(Complex<T> x, T, T) {
  return {-x.re, -x.im};
}
template <class T>
Complex<T> eltwise_conj(Complex<T> x, T, T) {
  return {x.re, -x.im};
}
template <class T>
T eltwise_abs2(Complex<T> x, T, T) {
  return x.re * x.re + x.im * x.im;
}
template <class T>
T eltwise_abs(Complex<T> x, T, T) {
  return hypot(x.re, x.im);
}
