// Narrow values, several to a word, without taking the word apart.
#pragma once

#include "values/convert.cuh"

// A word whose every value has these bits.
template <class Type>
constexpr u32 repeated(u32 bits) {
  return bits * (sizeof(Type) == 1 ? 0x01010101 : 0x00010001);
}
template <class Type>
constexpr u32 kSignBits = repeated<Type>(1 << (8 * sizeof(Type) - 1));
// The least magnitude that is not finite.
template <class Type>
constexpr u32 kLeastSpecial = kSame<Type, bf16>      ? 0x7f80
                              : kSame<Type, f16>     ? 0x7c00
                              : kSame<Type, f8_e5m2> ? 0x7c
                                                     : 0x7f;

// Sets the sign bits of the values whose magnitudes are at least `least`, and no others.
template <class Type>
u32 flag_from(u32 word, u32 least) {
  return ((word & ~kSignBits<Type>)+(kSignBits<Type> - repeated<Type>(least))) & kSignBits<Type>;
}
template <class Type>
u32 flag_specials(u32 word) {
  return flag_from<Type>(word, kLeastSpecial<Type>);
}
// Sets all the bits of the flagged values.
template <class Type>
u32 spread_flags(u32 flags) {
  return (flags >> (8 * sizeof(Type) - 1)) * ((1 << 8 * sizeof(Type)) - 1);
}

// Looks for an infinity or a NaN.
template <class Type>
class SpecialFinder {
 public:
  void take(u32 word) {
    if constexpr (sizeof(Type) == 2) {
      state_ = fma_of_pairs<kSame<Type, bf16>>(word, 0, state_);
    } else {
      state_ |= flag_specials<Type>(word) >> 1;
    }
  }
  bool has_found() const { return (state_ & ~kSignBits<Type>) != 0; }

 private:
  u32 state_ = 0;
};

// Two of a word's 8-bit values as a pair of f16 or bf16, which hold them exactly.
template <class To, class From, int kLow, int kHigh>
u32 widen_pair(u32 word) {
  if constexpr (kSame<To, bf16>) {
    const u32 halves = widen_pair<f16, From, kLow, kHigh>(word);
    const auto wide = [&](int shift) { return bits_as<u32>(widen_f16(static_cast<u16>(halves >> shift))); };
    return __byte_perm(wide(0), wide(16), 0x7632);
  } else if constexpr (kSame<From, s8>) {
    // The byte plus 128 makes the low bits of 1024, and then 1152 is taken off.
    const u32 raised = __byte_perm(word ^ kSignBits<s8>, 0x64, 0x4040 | kHigh << 8 | kLow);
    return fma_of_pairs<false>(raised, repeated<f16>(0x3c00), repeated<f16>(0xe480));
  } else {
    const u32 high_bytes = __byte_perm(word, 0, 0x0404 | kHigh << 12 | kLow << 4);
    if constexpr (kSame<From, f8_e5m2>) return high_bytes;
#if FP_HAS_F8_INSTRUCTIONS
    return widen_e4m3_pair(
        static_cast<u16>(kHigh == kLow + 1 ? word >> 8 * kLow : __byte_perm(word, 0, kHigh << 4 | kLow)));
#else
    // Its bits, moved into an f16, are the value over 256. A NaN also needs the exponent's highest bit.
    const u32 moved = (high_bytes & ~kSignBits<f16> | flag_from<f16>(high_bytes, 0x7f00)) >> 1;
    return fma_of_pairs<false>(moved | high_bytes & kSignBits<f16>, repeated<f16>(0x5c00), kSignBits<f16>);
#endif
  }
}
