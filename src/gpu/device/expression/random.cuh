// The generator behind dropout and the random fills.
#pragma once

#include "base/types.cuh"

// Word index % 4 of Philox4x32-10. The compiler merges the calls of neighbours, if it knows their low bits.
inline u32 random_word(s64 index, u64 seed, u64 offset) {
  const u64 counter = static_cast<u64>(index) / 4;
  u32 a = static_cast<u32>(counter);
  u32 b = static_cast<u32>(counter >> 32);
  u32 c = static_cast<u32>(offset);
  u32 d = static_cast<u32>(offset >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u32 next_a = __umulhi(c, 0xCD9E8D57) ^ b ^ (static_cast<u32>(seed) + round * 0x9E3779B9);
    const u32 next_c = __umulhi(a, 0xD2511F53) ^ d ^ (static_cast<u32>(seed >> 32) + round * 0xBB67AE85);
    b = c * 0xCD9E8D57;
    d = a * 0xD2511F53;
    a = next_a;
    c = next_c;
  }
  return (index & 2) == 0 ? ((index & 1) == 0 ? a : b) : ((index & 1) == 0 ? c : d);
}
