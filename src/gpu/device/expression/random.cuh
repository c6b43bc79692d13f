// The generator behind dropout and the random fills.
#pragma once

#include "ptx/math.cuh"

// Word index % 4 of Philox4x32-10. The compiler merges the calls of neighbours, if it knows their low bits.
inline u32 random_word(s64 index, u64 seed, u64 offset) {
  const u64 counter = static_cast<u64>(index) / 4;
  u32 a = static_cast<u32>(counter);
  u32 b = static_cast<u32>(counter >> 32);
  u32 c = static_cast<u32>(offset);
  u32 d = static_cast<u32>(offset >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 of_a = wide_product(a, 0xD2511F53);
    const u64 of_c = wide_product(c, 0xCD9E8D57);
    a = static_cast<u32>(of_c >> 32) ^ b ^ (static_cast<u32>(seed) + round * 0x9E3779B9);
    c = static_cast<u32>(of_a >> 32) ^ d ^ (static_cast<u32>(seed >> 32) + round * 0xBB67AE85);
    b = static_cast<u32>(of_c);
    d = static_cast<u32>(of_a);
  }
  return (index & 2) == 0 ? ((index & 1) == 0 ? a : b) : ((index & 1) == 0 ? c : d);
}
