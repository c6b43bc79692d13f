// Arithmetic and conversions that C++ cannot express.
#pragma once

#include "base/types.cuh"

#define FP_HAS_F8_INSTRUCTIONS (__CUDA_ARCH__ >= 890)

// From C++, the compiler makes two instructions of it if a factor is constant.
inline u64 wide_product(u32 x, u32 y) {
  u64 result;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(result) : "r"(x), "r"(y));
  return result;
}

// x & mask ^ bits. From C++, the compiler makes two instructions of it if both are constants.
inline u32 and_xor(u32 x, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
}

#define FP_INSTRUCTION(Result, result_kind, name, Argument, argument_kind, opcode) \
  inline Result name(Argument x) {                                                 \
    Result result;                                                                 \
    asm(opcode " %0, %1;" : "=" result_kind(result) : argument_kind(x));           \
    return result;                                                                 \
  }
#define FP_INSTRUCTION_2(Result, result_kind, name, opcode)                \
  inline Result name(f32 x, f32 y) {                                       \
    Result result;                                                         \
    asm(opcode " %0, %1, %2;" : "=" result_kind(result) : "f"(x), "f"(y)); \
    return result;                                                         \
  }

// Within 2 units in the last place; subnormal numbers count as 0.
FP_INSTRUCTION(f32, "f", quick_exp2, f32, "f", "ex2.approx.ftz.f32")
FP_INSTRUCTION(f32, "f", quick_reciprocal, f32, "f", "rcp.approx.ftz.f32")

FP_INSTRUCTION_2(f32, "f", max_or_nan, "max.NaN.f32")
FP_INSTRUCTION_2(f32, "f", min_or_nan, "min.NaN.f32")

// The same for each half of two words.
template <bool kIsBf16>
u32 max_or_nan_of_pairs(u32 x, u32 y) {
  if constexpr (kIsBf16) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  if constexpr (!kIsBf16) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

// x y + z, for each half.
template <bool kIsBf16>
u32 fma_of_pairs(u32 x, u32 y, u32 z) {
  if constexpr (kIsBf16) asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(z) : "r"(x), "r"(y));
  if constexpr (!kIsBf16) asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(z) : "r"(x), "r"(y));
  return z;
}

// To nearest, saturating. What a NaN gives depends on the types.
FP_INSTRUCTION(s32, "r", round_to_s32, f32, "f", "cvt.rni.s32.f32")
FP_INSTRUCTION(s32, "r", round_to_s32, f64, "d", "cvt.rni.s32.f64")
FP_INSTRUCTION(s64, "l", round_to_s64, f32, "f", "cvt.rni.s64.f32")
FP_INSTRUCTION(s64, "l", round_to_s64, f64, "d", "cvt.rni.s64.f64")
// These give 0 for a NaN.
FP_INSTRUCTION(s32, "r", round_to_s8, f32, "f", "cvt.rni.sat.s8.f32")
FP_INSTRUCTION(s32, "r", round_to_u8, f32, "f", "cvt.rni.sat.u8.f32")

// Shifts `rest` up by two bytes, and puts two values below it; the first becomes the higher byte.
// Not for u8: after a relu, CUDA 13.0's assembler turns that form into an illegal instruction.
inline u32 round_s8_pair_into(f32 high, f32 low, u32 rest) {
  asm("{ .reg .s32 high, low; cvt.rni.s32.f32 high, %1; cvt.rni.s32.f32 low, %2;"
      "cvt.pack.sat.s8.s32.b32 %0, high, low, %0; }"
      : "+r"(rest)
      : "f"(high), "f"(low));
  return rest;
}

FP_INSTRUCTION(u32, "r", round_to_tf32, f32, "f", "cvt.rna.tf32.f32")
FP_INSTRUCTION(f32, "f", truncate_to_f32, f64, "d", "cvt.rz.f32.f64")
FP_INSTRUCTION(f32, "f", widen_f16, u16, "h", "cvt.f32.f16")

// The first argument becomes the high half.
FP_INSTRUCTION_2(u32, "r", round_to_f16_pair, "cvt.rn.f16x2.f32")
FP_INSTRUCTION_2(u32, "r", round_to_bf16_pair, "cvt.rn.bf16x2.f32")
#if FP_HAS_F8_INSTRUCTIONS
FP_INSTRUCTION_2(u16, "h", round_to_e4m3_pair, "cvt.rn.satfinite.e4m3x2.f32")
FP_INSTRUCTION_2(u16, "h", round_to_e5m2_pair, "cvt.rn.satfinite.e5m2x2.f32")
FP_INSTRUCTION(u32, "r", widen_e4m3_pair, u16, "h", "cvt.rn.f16x2.e4m3x2")
#endif
