// Turns two narrow values into a pair of f16 or bf16, exactly. They come in the low bits of a word's halves,
// whose other bits may be anything.
#pragma once

#include "values/words.cuh"

// An integer becomes the low bits of a float whose last bit counts 1. The addition that takes the rest of
// that float off also subtracts a zero point, if that is of the type ZeroPoint and the result fits.
template <class Half, class Narrow, class ZeroPoint = void>
class Widening {
 public:
  static u32 addend_for(f32 zero_point) {
    return round_pair<Half>(-kExcess - zero_point, -kExcess - zero_point);
  }

  static u32 of(u32 pair, u32 addend = both_of(-kExcess)) {
    if constexpr (kSame<Narrow, Half>) {
      return pair;
    } else if constexpr (kIsNarrowFloat<Narrow>) {
      return widen_pair<Half, Narrow, 0, 2>(pair);
    } else if constexpr (kSame<Narrow, f4_e2m1>) {
      // Its bits, moved to the sign and to the end of the exponent, are the value over a power of two.
      const u32 moved = kIsBf16 ? (pair & both(15)) * 0x1040 & both(0x81c0)
                                : (pair & both(7)) * 0x200 + (pair & both(8)) * 0x1000;
      return fma_of_pairs<kIsBf16>(moved, both_of(kIsBf16 ? 0x1p126F : 0x1p14F), kSignBits<Half>);
    } else {
      u32 value = 0;
      if constexpr (kIsBf16 && kBitsOf<Narrow> == 8) {
        // bf16 has room for 7 bits. The eighth makes -128 or -256 of what is added to them.
        value = add(and_xor(pair, both(0x7f), both(0x4300)),
                    and_xor(pair, both(0x80), both(kIsSigned ? 0xc300 : 0xc380)));
      } else {
        value = and_xor(pair, both(2 * kHalfRange - 1),
                        both((kIsBf16 ? 0x4300 : 0x6400) | (kIsSigned ? kHalfRange : 0)));
        if constexpr (kAddsTwice) value = add(value, both_of(-kRaised));
      }
      return kExcess != 0 || !kSame<ZeroPoint, void> ? add(value, addend) : value;
    }
  }

 private:
  static constexpr bool kIsBf16 = kSame<Half, bf16>;
  static constexpr bool kIsSigned = kAmong<Narrow, s4, s8>;
  static constexpr int kHalfRange = 1 << (kBitsOf<Narrow> - 1);
  static constexpr f32 kRaised = (kIsBf16 ? 128 : 1024) + (kIsSigned ? kHalfRange : 0);
  static constexpr bool kAddsTwice = kIsBf16 && kAmong<ZeroPoint, s8, u8>;
  static constexpr f32 kExcess = kIsBf16 && kBitsOf<Narrow> == 8 ? (kIsSigned ? 0 : -128)
                                 : kAddsTwice                    ? 0
                                                                 : kRaised;

  static constexpr u32 both(u32 bits) { return repeated<Half>(bits); }
  // A number that needs no rounding.
  static constexpr u32 both_of(f32 number) {
    const auto bits = __builtin_bit_cast(u32, number);
    return both(kIsBf16 || number == 0 ? bits >> 16 : bits >> 31 << 15 | (bits - (112 << 23)) >> 13 & 0x7fff);
  }
  static u32 add(u32 x, u32 y) { return fma_of_pairs<kIsBf16>(x, both_of(1), y); }
};
