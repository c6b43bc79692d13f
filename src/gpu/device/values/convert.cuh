// Conversion between the data types, with one rounding.
#pragma once

#include "ptx/math.cuh"

inline f32 widen(bf16 x) { return bits_as<f32>(u32{x.bits} << 16); }
inline f32 widen(f16 x) { return widen_f16(x.bits); }
inline f32 widen(f8_e5m2 x) { return widen_f16(static_cast<u16>(x.bits << 8)); }
inline f32 widen(e8m0 x) {
  return bits_as<f32>(x.bits == 0 || x.bits == 0xff ? x.bits << 23 | 1 << 22 : x.bits << 23);
}
// As the low bits of 2^23, which is quicker than a conversion.
inline f32 widen(u4 x) { return bits_as<f32>(0x4b000000U | x.bits) - 0x1p23F; }
inline f32 widen(s4 x) { return bits_as<f32>(0x4b000008U ^ x.bits) - (0x1p23F + 8); }
// Its bits, moved into an f32, are the value over 2^126.
inline f32 widen(f4_e2m1 x) { return 0x1p126F * bits_as<f32>((x.bits & 8U) << 28 | (x.bits & 7U) << 22); }

#if FP_HAS_F8_INSTRUCTIONS
inline f32 widen(f8_e4m3 x) { return widen_f16(static_cast<u16>(widen_e4m3_pair(x.bits))); }
#else
// Its bits, moved into an f16, are the value over 256.
inline f32 widen(f8_e4m3 x) {
  if ((x.bits & 0x7f) == 0x7f) return bits_as<f32>(0x7fc00000);
  return 256.0F * widen_f16(static_cast<u16>((x.bits & 0x80) << 8 | (x.bits & 0x7f) << 7));
}

template <int kMantissa, int kBias, int kLargest>
u32 round_to_f8(f32 x) {
  if (x != x) return 0x7f;
  const f32 magnitude = fminf(fabsf(x), kLargest);
  const u32 sign = bits_as<u32>(x) >> 24 & 0x80;
  constexpr f32 kSmallestNormal = 1.0F / (1 << (kBias - 1));
  if (magnitude < kSmallestNormal)
    return sign | round_to_s32(magnitude * ((1 << kMantissa) / kSmallestNormal));
  constexpr int kDropped = 23 - kMantissa;
  const u32 bits = bits_as<u32>(magnitude) - ((127 - kBias) << 23);
  return sign | (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

inline u16 round_to_e4m3_pair(f32 high, f32 low) {
  return round_to_f8<3, 7, 448>(high) << 8 | round_to_f8<3, 7, 448>(low);
}
inline u16 round_to_e5m2_pair(f32 high, f32 low) {
  return round_to_f8<2, 15, 57344>(high) << 8 | round_to_f8<2, 15, 57344>(low);
}
#endif

// Rounds toward zero and marks an inexact result as odd, so that rounding it again is as good as once.
inline f32 round_to_odd(f64 x) {
  const f32 truncated = truncate_to_f32(x);
  return bits_as<f32>(bits_as<u32>(truncated) | (truncated != x ? 1U : 0U));
}
inline f32 round_to_odd(f32 x) { return x; }

// Two neighbours in memory at the price of one.
template <class To, class Real>
u32 round_pair(Real first, Real second) {
  const f32 low = round_to_odd(first);
  const f32 high = round_to_odd(second);
  if constexpr (kSame<To, bf16>) return round_to_bf16_pair(high, low);
  if constexpr (kSame<To, f16>) return round_to_f16_pair(high, low);
  if constexpr (kSame<To, f8_e4m3>) return round_to_e4m3_pair(high, low);
  if constexpr (kSame<To, f8_e5m2>) return round_to_e5m2_pair(high, low);
}

template <class To>
u32 round_to_narrow(f32 x) {
  if (x != x) return kSame<To, e8m0> ? 255 : 0;
  if constexpr (kSame<To, e8m0>) {
    const s32 bits = bits_as<s32>(x);
    return bits < 3 << 21 ? 0 : (smaller(bits, 254 << 23) + (1 << 22)) >> 23;
  } else if constexpr (kSame<To, f4_e2m1>) {
    const f32 magnitude = fminf(fabsf(x), 6);
    const u32 binade = larger(bits_as<u32>(magnitude) & 0x7f800000U, 0x3f800000U);
    // The last bit of this sum is worth one step of that binade.
    const u32 steps = bits_as<u32>(magnitude + bits_as<f32>(binade + (22 << 23))) & 7;
    return (steps + ((binade - 0x3f800000U) >> 22)) | (bits_as<u32>(x) >> 28 & 8);
  } else {
    constexpr f32 kLowest = kSame<To, s4> ? -8 : 0;
    return bits_as<u32>(clamp(x, kLowest, kLowest + 15) + 0x1.8p23F) & 15;
  }
}

template <class To, class From>
To to_integer(From x) {
  if constexpr (kSame<From, f32> && kSame<To, s8>) {
    return static_cast<To>(round_to_s8(x));
  } else if constexpr (kSame<From, f32> && kSame<To, u8>) {
    return static_cast<To>(round_to_u8(x));
  } else if constexpr (kAmong<From, f32, f64>) {
    if (x != x) return 0;
    return kSame<To, s64> ? static_cast<To>(round_to_s64(x)) : to_integer<To>(round_to_s32(x));
  } else if constexpr (kSame<To, s64> || kSame<To, From>) {
    return x;
  } else {
    constexpr s32 kHighest = kSame<To, s8> ? 127 : kSame<To, u8> ? 255 : 0x7fffffff;
    constexpr s32 kLowest = kSame<To, u8> ? 0 : -kHighest - 1;
    return static_cast<To>(clamp<decltype(x + 0)>(x, kLowest, kHighest));
  }
}

template <class To, class From>
To to(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {to<decltype(To::re)>(x.re), to<decltype(To::re)>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return {to<decltype(To::re)>(x), 0};
  } else if constexpr (kIsNarrowFloat<From> || kIsNarrow<From>) {
    return to<To>(widen(x));
  } else if constexpr (kSame<From, boolean>) {
    return x.bits != 0 ? to<To>(1) : to<To>(0);
  } else if constexpr (kSame<To, boolean>) {
    return {x != 0};
  } else if constexpr (kIsNarrowFloat<To> || kIsNarrow<To>) {
    // Large integers would round twice on their way through f32.
    const auto real = to<Either<kSame<From, s64>, f64, decltype(x + 0.0F)>>(x);
    if constexpr (kIsNarrow<To>) {
      return {static_cast<u8>(round_to_narrow<To>(round_to_odd(real)))};
    } else {
      return {static_cast<decltype(To::bits)>(round_pair<To>(real, real))};
    }
  } else if constexpr (kAmong<To, f32, f64>) {
    return static_cast<To>(x);
  } else {
    return to_integer<To>(x);
  }
}
