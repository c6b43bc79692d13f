// Hopper's tensor memory accelerator. It copies boxes of a tensor to shared memory, gives zeros for what lies
// outside the tensor, and counts the bytes at an mbarrier.
#pragma once

#include "ptx/barriers.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// The innermost comes first.
using TmaCoordinates = s32[5];

inline void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// TMA and wgmma only see a thread's own writes to shared memory after this.
inline void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

#define FP_TMA_LOAD(dims, coordinates, mode, more, ...)                                                     \
  if constexpr (kDims == dims)                                                                              \
  asm volatile("cp.async.bulk.tensor." #dims "d.shared::cluster.global" mode " [%0], [%1, {" coordinates    \
               "}], [%2]" more ";" ::"r"(shared_address(destination)),                                      \
               "l"(&map), "r"(barrier.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), \
               __VA_ARGS__                                                                                  \
               : "memory")
#define FP_TMA_LOAD_TILED(mode, more)                            \
  FP_TMA_LOAD(2, "%3, %4", mode, more, "h"(kBlockMask));         \
  FP_TMA_LOAD(3, "%3, %4, %5", mode, more, "h"(kBlockMask));     \
  FP_TMA_LOAD(4, "%3, %4, %5, %6", mode, more, "h"(kBlockMask)); \
  FP_TMA_LOAD(5, "%3, %4, %5, %6, %7", mode, more, "h"(kBlockMask))
#define FP_COUNTS_BYTES ".mbarrier::complete_tx::bytes"

// Copies the box at `at`. In a cluster of kReceivers blocks, it is multicast to the same place in each.
template <int kDims, int kReceivers = 1>
void tma_load(void* destination, const TensorMap& map, const TmaCoordinates& at, Mbarrier barrier) {
  constexpr u16 kBlockMask = (1 << kReceivers) - 1;
  if constexpr (kReceivers > 1) {
    FP_TMA_LOAD_TILED(FP_COUNTS_BYTES ".multicast::cluster", ", %8");
  } else {
    FP_TMA_LOAD_TILED(FP_COUNTS_BYTES, "");
  }
}

// Starts the box on its way to L2.
template <int kDims>
void tma_prefetch(const TensorMap& map, const TmaCoordinates& at) {
#define FP_TMA_PREFETCH(dims, coordinates)                                                                \
  if constexpr (kDims == dims)                                                                            \
  asm volatile("cp.async.bulk.prefetch.tensor." #dims "d.L2.global [%0, {" coordinates "}];" ::"l"(&map), \
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]))
  FP_TMA_PREFETCH(3, "%1, %2, %3");
  FP_TMA_PREFETCH(5, "%1, %2, %3, %4, %5");
}

// Copies one tap of many convolution windows, from the one that starts at `at` on.
template <int kDims>
void tma_load_im2col(void* destination, const TensorMap& map, const TmaCoordinates& at, const u16 (&tap)[3],
                     Mbarrier barrier) {
  FP_TMA_LOAD(4, "%3, %4, %5, %6", ".im2col" FP_COUNTS_BYTES, ", {%8, %9}", "h"(tap[0]), "h"(tap[1]));
  FP_TMA_LOAD(5, "%3, %4, %5, %6, %7", ".im2col" FP_COUNTS_BYTES, ", {%8, %9, %10}", "h"(tap[0]), "h"(tap[1]),
              "h"(tap[2]));
}
