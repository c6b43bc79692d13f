// Turns two narrow values into a pair of f16 or bf16, exactly. They come in the low bytes of a word's halves,
// whose other bits may be anything.
#pragma once

#include "values/words.cuh"

// The low 8 bits of a float count in steps of its least subnormal number. So an integer needs only a mask,
// and one multiply-add that also takes its zero point off. The factor cannot be large enough to give whole
// numbers.
template <class Half, class Narrow>
class Widening {
  static constexpr bool kIsBf16 = kSame<Half, bf16>;
  static constexpr f32 kLargestPower = kIsBf16 ? 0x1p127F : 0x1p15F;
  static constexpr int kBias = kAmong<Narrow, s4, s8> ? 1 << (kBitsOf<Narrow> - 1) : 0;

 public:
  static constexpr bool kIsInteger = kAmong<Narrow, s4, u4, s8, u8>;
  // What a value of 1 becomes.
  static constexpr f32 kUnit = !kIsInteger ? 1 : kIsBf16 ? 0x1p-6F : 0x1p-9F;

  // The zero point must be so small that Half holds every difference.
  static constexpr u32 addend_for(f32 zero_point) {
    return repeated<Half>(bits_of((-kBias - zero_point) * kUnit));
  }

  // An integer of 4 bits may be shifted by 4 in either half, and an f4 in both.
  static u32 of(u32 pair, int low_shift, int high_shift, u32 addend) {
    const auto shifted = [&](u32 bits) { return bits << low_shift | bits << (16 + high_shift); };
    if constexpr (kIsInteger) {
      const u32 factors =
          bits_of(kLargestPower / (1 << low_shift)) | bits_of(kLargestPower / (1 << high_shift)) << 16;
      return fma_of_pairs<kIsBf16>(and_xor(pair, shifted((1 << kBitsOf<Narrow>)-1), shifted(kBias)), factors,
                                   addend);
    } else if constexpr (kSame<Narrow, f4_e2m1>) {
      // Its bits, moved to the sign and to the end of the exponent, are the value over a power of two.
      const u32 moved =
          kIsBf16 ? (pair & shifted(15)) * (0x1040 >> low_shift) & 0x81c081c0
                  : (pair & shifted(7)) * (0x200 >> low_shift) + (pair & shifted(8)) * (0x1000 >> low_shift);
      return fma_of_pairs<kIsBf16>(moved, repeated<Half>(bits_of(kLargestPower / 2)), kSignBits<Half>);
    } else {
      return widen_pair<Half, Narrow, 0, 2>(pair);
    }
  }

 private:
  // Of 0, or a normal number that needs no rounding.
  static constexpr u32 bits_of(f32 number) {
    const auto bits = __builtin_bit_cast(u32, number);
    return kIsBf16 || number == 0 ? bits >> 16 : bits >> 31 << 15 | (bits - (112 << 23)) >> 13 & 0x7fff;
  }
};
