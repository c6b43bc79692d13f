// Stands in for src/gpu/device/ptx/mma.cuh.
#pragma once

#include "ptx/memory.cuh"
#include "values/convert.cuh"

template <bool kTransposes>
void ldmatrix(u32 (&words)[4], u32 row) {
  static u16 of_each_block[kLargestEmulatedCluster][1024][8];
  auto* const rows = of_each_block[emulator_thread()->rank_in_cluster];
  copy_aligned<16>(rows[threadIdx.x], &at_address<char>(row));
  emulator_exchange(0, 0);
  const u32 down = threadIdx.x % 32 / 4;
  const u32 across = threadIdx.x % 4 * 2;
  for (int index = 0; index < 4; ++index) {
    const auto* matrix = rows + threadIdx.x / 32 * 32 + 8 * index;
    words[index] = kTransposes ? matrix[across][down] | u32{matrix[across + 1][down]} << 16
                               : matrix[down][across] | u32{matrix[down][across + 1]} << 16;
  }
  emulator_exchange(0, 0);
}

// Four neighbouring lanes hold a line, in two registers each.
template <class A, class B, class Sum>
void mma_sync(Sum (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  constexpr int kSteps = 4 / sizeof(A);
  static Sum lines[kLargestEmulatedCluster][32][24][8 * kSteps];
  auto& of_warp = lines[emulator_thread()->rank_in_cluster][threadIdx.x / 32];
  const unsigned line = threadIdx.x % 32 / 4;
  const unsigned lane = threadIdx.x % 4;
  const auto offer = [&]<class Type>(Type value, unsigned long long word, int to_line, int half) {
    for (int step = 0; step < kSteps; ++step, word >>= 8 * sizeof value) {
      __builtin_memcpy(&value, &word, sizeof value);
      Sum& target = of_warp[to_line][(4 * half + lane) * kSteps + step];
      if constexpr (__is_class(Type)) {
        target = widen(value);
      } else {
        target = value;
      }
    }
  };
  for (int index = 0; index < 4; ++index) offer(A{}, a[index], line + index % 2 * 8, index / 2);
  offer(B{}, b0, 16 + line, 0);
  offer(B{}, b1, 16 + line, 1);
  emulator_exchange(0, 0);
  for (int index = 0; index < 4; ++index) {
    decltype(Sum{} + 0LL) total = d[index];
    for (int step = 0; step < 8 * kSteps; ++step)
      total += of_warp[line + index / 2 * 8][step] * of_warp[16 + 2 * lane + index % 2][step];
    d[index] = static_cast<Sum>(total);
  }
  emulator_exchange(0, 0);
}
