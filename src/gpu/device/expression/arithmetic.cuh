// The binary algorithms, for each type that t can have. Each rounds its own result, as on the CPU.
#pragma once

#include "values/convert.cuh"

// Unsigned arithmetic, because s64 has to wrap.
inline s64 binary_add(s64 x, s64 y) { return static_cast<s64>(static_cast<u64>(x) + static_cast<u64>(y)); }
inline s64 binary_sub(s64 x, s64 y) { return static_cast<s64>(static_cast<u64>(x) - static_cast<u64>(y)); }
inline s64 binary_mul(s64 x, s64 y) { return static_cast<s64>(static_cast<u64>(x) * static_cast<u64>(y)); }

// The compiler would contract plain operators of neighbouring steps into one multiply-add.
inline f32 binary_add(f32 x, f32 y) { return __fadd_rn(x, y); }
inline f32 binary_sub(f32 x, f32 y) { return __fsub_rn(x, y); }
inline f32 binary_mul(f32 x, f32 y) { return __fmul_rn(x, y); }
inline f64 binary_add(f64 x, f64 y) { return __dadd_rn(x, y); }
inline f64 binary_sub(f64 x, f64 y) { return __dsub_rn(x, y); }
inline f64 binary_mul(f64 x, f64 y) { return __dmul_rn(x, y); }

inline f32 binary_max(f32 x, f32 y) { return max_or_nan(x, y); }
inline f32 binary_min(f32 x, f32 y) { return min_or_nan(x, y); }

// Long functions stay out of line: copies for each element of a vector would take seconds to compile.
#define FP_OUT_OF_LINE __attribute__((noinline))

template <class T>
FP_OUT_OF_LINE T binary_pow(T x, T y) {
  return pow(x, y);
}

#define FP_BINARY(name, result) \
  template <class T>            \
  T binary_##name(T x, T y) {   \
    return result;              \
  }

FP_BINARY(div, x / y)
FP_BINARY(max, x > y || x != x ? x : y)
FP_BINARY(min, x < y || x != x ? x : y)
FP_BINARY(prelu, x > 0 ? x : x * y)
FP_BINARY(eq, T(x == y))
FP_BINARY(ne, T(x != y))
FP_BINARY(lt, T(x < y))
FP_BINARY(le, T(x <= y))
FP_BINARY(gt, T(x > y))
FP_BINARY(ge, T(x >= y))
FP_BINARY(logical_and, T(x != 0 && y != 0))
FP_BINARY(logical_or, T(x != 0 || y != 0))
FP_BINARY(logical_xor, T((x != 0) != (y != 0)))
FP_BINARY(bitwise_and, (x & y))
FP_BINARY(bitwise_or, x | y)
FP_BINARY(bitwise_xor, x ^ y)
// A negative count is as good as one that is too large.
FP_BINARY(shift_left, static_cast<u64>(y) < 64 ? static_cast<T>(static_cast<u64>(x) << y) : 0)
FP_BINARY(shift_right, x >> smaller<u64>(y, 63))

template <class T>
struct Division {
  T quotient;
  T remainder;

  // From a remainder of either sign to one with the divisor's.
  Division floored(T y) const {
    if (remainder == 0 || (remainder < 0) == (y < 0)) return *this;
    return {quotient - 1, remainder + y};
  }
};

template <class T>
FP_OUT_OF_LINE Division<T> long_division(T x, T y) {
  if constexpr (kSame<T, s64>) {
    if (y == 0 || y == -1) return {binary_mul(x, y), 0};
    return Division<T>{x / y, x % y}.floored(y);
  } else {
    const T rest = fmod(x, y);
    return y == 0 ? Division<T>{x / y, rest} : Division<T>{rint((x - rest) / y), rest}.floored(y);
  }
}

template <class T>
Division<T> floor_division(T x, T y) {
  if constexpr (kSame<T, s64>) {
    const auto low_x = static_cast<s32>(x);
    const auto low_y = static_cast<s32>(y);
    if (low_x != x || low_y != y || low_y == 0 || low_y == -1) return long_division(x, y);
    const Division<s32> narrow = Division<s32>{low_x / low_y, low_x % low_y}.floored(low_y);
    return {narrow.quotient, narrow.remainder};
  } else {
    // A small quotient is right, or has been rounded up by 1.
    const T quotient = floor(x / y);
    const T rest = fma(-quotient, y, x);
    if (fabs(quotient) < T(0x1p22) && rest == rest) return Division<T>{quotient, rest}.floored(y);
    return long_division(x, y);
  }
}

FP_BINARY(floor_div, floor_division(x, y).quotient)
FP_BINARY(remainder, floor_division(x, y).remainder)

// A real operand stays real, so that it cannot turn the other's infinite part into a NaN.
#define FP_COMPLEX_BINARY(name, X, Y, ...) \
  template <class T>                       \
  Complex<T> binary_##name(X x, Y y) {     \
    return __VA_ARGS__;                    \
  }

FP_COMPLEX_BINARY(add, Complex<T>, Complex<T>, {binary_add(x.re, y.re), binary_add(x.im, y.im)})
FP_COMPLEX_BINARY(add, Complex<T>, T, {binary_add(x.re, y), x.im})
FP_COMPLEX_BINARY(add, T, Complex<T>, {binary_add(x, y.re), y.im})
FP_COMPLEX_BINARY(sub, Complex<T>, Complex<T>, {binary_sub(x.re, y.re), binary_sub(x.im, y.im)})
FP_COMPLEX_BINARY(sub, Complex<T>, T, {binary_sub(x.re, y), x.im})
FP_COMPLEX_BINARY(sub, T, Complex<T>, {binary_sub(x, y.re), -y.im})
FP_COMPLEX_BINARY(mul, Complex<T>, Complex<T>,
                  {binary_sub(binary_mul(x.re, y.re), binary_mul(x.im, y.im)),
                   binary_add(binary_mul(x.re, y.im), binary_mul(x.im, y.re))})
FP_COMPLEX_BINARY(mul, Complex<T>, T, {binary_mul(x.re, y), binary_mul(x.im, y)})
FP_COMPLEX_BINARY(mul, T, Complex<T>, {binary_mul(x, y.re), binary_mul(x, y.im)})
FP_COMPLEX_BINARY(div, Complex<T>, T, {x.re / y, x.im / y})

// Smith's method: dividing through by the larger part keeps the squares from overflowing.
template <class T>
FP_OUT_OF_LINE Complex<T> binary_div(Complex<T> x, Complex<T> y) {
  if (fabs(y.re) < fabs(y.im)) {
    x = {x.im, -x.re};
    y = {y.im, -y.re};
  }
  const T ratio = y.im == 0 ? 0 : y.im / y.re;
  const T denominator = binary_add(y.re, binary_mul(y.im, ratio));
  return {binary_add(x.re, binary_mul(x.im, ratio)) / denominator,
          binary_sub(x.im, binary_mul(x.re, ratio)) / denominator};
}

FP_COMPLEX_BINARY(div, T, Complex<T>, binary_div(Complex<T>{x, 0}, y))

// The post-op sum: one step, so it may round once.
template <class X, class T, class Y>
auto add_scaled(X x, Y y, T scale) {
  if constexpr (kSame<X, Y> && kAmong<X, f32, f64>) {
    return fma(scale, y, x);
  } else {
    return binary_add(x, binary_mul(scale, y));
  }
}
