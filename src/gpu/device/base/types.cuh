// The data types.
#pragma once

#include "base/contract.hpp"

using namespace fuseprim::impl::gpu;

using s8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using s32 = int;
using u32 = unsigned;
using s64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

template <class Bits, int kTag>
struct Encoded {
  Bits bits;
};
using bf16 = Encoded<u16, 0>;
using f16 = Encoded<u16, 1>;
using f8_e4m3 = Encoded<u8, 0>;
using f8_e5m2 = Encoded<u8, 1>;
using boolean = Encoded<u8, 2>;
using e8m0 = Encoded<u8, 3>;
// In memory two of these share a byte: see values/narrow.cuh.
using s4 = Encoded<u8, 4>;
using u4 = Encoded<u8, 5>;
using f4_e2m1 = Encoded<u8, 6>;

template <class Part>
struct Complex {
  Part re;
  Part im;
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class A, class... Options>
constexpr bool kAmong = (kSame<A, Options> || ...);
template <class A>
constexpr bool kIsComplex = kAmong<A, c64, c128>;
template <class A>
constexpr bool kIsNarrowFloat = kAmong<A, bf16, f16, f8_e4m3, f8_e5m2>;

template <class A>
constexpr bool kIsNarrow = kAmong<A, s4, u4, f4_e2m1, e8m0>;

template <class A>
constexpr int kBitsOf = kAmong<A, s4, u4, f4_e2m1> ? 4 : 8 * sizeof(A);

template <bool kFirst, class First, class Second>
struct Choice {
  using Type = First;
};
template <class First, class Second>
struct Choice<false, First, Second> {
  using Type = Second;
};
template <bool kFirst, class First, class Second>
using Either = typename Choice<kFirst, First, Second>::Type;

// Unsigned in place of signed, for arithmetic that has to wrap.
template <class Type>
using Wrapping = Either<kSame<Type, s32>, u32, Either<kSame<Type, s64>, u64, Type>>;

template <class To, class From>
To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class Number>
constexpr Number smaller(Number x, Number y) {
  return x < y ? x : y;
}
template <class Number>
constexpr Number larger(Number x, Number y) {
  return x > y ? x : y;
}
// The lower bound comes first. Otherwise CUDA 13.0's assembler makes one instruction of both steps for sm_90,
// and takes a comparison of the result with `high` from a flag that means something else.
template <class Number>
Number clamp(Number value, Number low, Number high) {
  return smaller(larger(value, low), high);
}
