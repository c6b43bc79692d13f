// Reads single elements of any type, those of 4 bits and e8m0 included.
#pragma once

#include "values/convert.cuh"

inline f32 widen(e8m0 x) {
  return bits_as<f32>(x.bits == 0 || x.bits == 0xff ? x.bits << 23 | 1 << 22 : x.bits << 23);
}
inline f32 widen(u4 x) { return x.bits; }
inline f32 widen(s4 x) { return static_cast<f32>((x.bits ^ 8) - 8); }
// Its bits, moved into an f32, are the value over 2^126.
inline f32 widen(f4_e2m1 x) { return 0x1p126F * bits_as<f32>((x.bits & 8U) << 28 | (x.bits & 7U) << 22); }

// `offset` counts elements.
template <class To, class Type>
To element_at(const Type* tensor, Index offset) {
  if constexpr (kBitsOf<Type> == 4) {
    return to<To>(widen(Type{static_cast<u8>(tensor[offset >> 1].bits >> 4 * (offset & 1) & 15)}));
  } else if constexpr (kSame<Type, e8m0>) {
    return to<To>(widen(tensor[offset]));
  } else {
    return to<To>(tensor[offset]);
  }
}
