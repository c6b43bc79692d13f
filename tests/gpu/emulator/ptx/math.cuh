// Stands in for src/gpu/device/ptx/math.cuh.
#pragma once

#include "base/types.cuh"

#define FP_HAS_F8_INSTRUCTIONS 0

inline u64 wide_product(u32 x, u32 y) { return u64{x} * y; }
inline float flushed(float x) { return fabs(x) < 0x1p-126F ? 0 * x : x; }
inline float quick_exp2(float x) { return flushed(exp2(x)); }
inline float quick_reciprocal(float x) { return flushed(1 / flushed(x)); }
inline float max_or_nan(float x, float y) { return x > y || x != x ? x : y; }
inline float min_or_nan(float x, float y) { return x < y || x != x ? x : y; }

inline long long round_between(double x, long long lowest, long long highest, long long for_nan) {
  if (x != x) return for_nan;
  x = rint(x);
  return x <= lowest ? lowest : x >= highest ? highest : static_cast<long long>(x);
}
inline int round_to_s32(double x) {
  return round_between(x, -__INT_MAX__ - 1, __INT_MAX__, -__INT_MAX__ - 1);
}
inline long long round_to_s64(double x) {
  return round_between(x, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__, -__LONG_LONG_MAX__ - 1);
}
inline int round_to_s8(float x) { return round_between(x, -128, 127, 0); }
inline int round_to_u8(float x) { return round_between(x, 0, 255, 0); }

inline unsigned round_s8_pair_into(float high, float low, unsigned rest) {
  return rest << 16 | (round_to_s8(high) & 0xff) << 8 | (round_to_s8(low) & 0xff);
}

inline unsigned round_to_tf32(float x) {
  const auto bits = __builtin_bit_cast(unsigned, x);
  return (bits & 0x7f800000) == 0x7f800000 ? bits : (bits + 0x1000) & ~0x1fffU;
}

inline float truncate_to_f32(double x) {
  const auto nearest = static_cast<float>(x);
  return fabs(nearest) > fabs(x) ? __builtin_nextafterf(nearest, 0) : nearest;
}

inline float widen_f16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned round_to_f16_pair(float high, float low) {
  const auto bits = [](float x) -> unsigned {
    return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
  };
  return bits(high) << 16 | bits(low);
}

inline unsigned round_to_bf16_pair(float high, float low) {
  const auto bits = [](float x) {
    const auto word = __builtin_bit_cast(unsigned, x);
    return x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  };
  return bits(high) << 16 | bits(low);
}

template <bool kIsBf16>
u32 max_or_nan_of_pairs(u32 x, u32 y) {
  const auto value = [](u32 half) { return !kIsBf16 ? widen_f16(half) : bits_as<float>(half << 16); };
  const auto larger = [&](u32 a, u32 b) { return value(a) > value(b) || value(a) != value(a) ? a : b; };
  return larger(x >> 16, y >> 16) << 16 | larger(x & 0xFFFF, y & 0xFFFF);
}

inline u32 and_xor(u32 x, u32 mask, u32 bits) { return (x & mask) ^ bits; }

template <bool kIsBf16>
u32 fma_of_pairs(u32 x, u32 y, u32 z) {
  const auto value = [](u32 half) { return !kIsBf16 ? widen_f16(half) : bits_as<float>(half << 16); };
  const auto at = [&](int shift) { return fmaf(value(x >> shift), value(y >> shift), value(z >> shift)); };
  return kIsBf16 ? round_to_bf16_pair(at(16), at(0)) : round_to_f16_pair(at(16), at(0));
}
