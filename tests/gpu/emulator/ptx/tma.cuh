// Stands in for src/gpu/device/ptx/tma.cuh. Copies happen at once.
#pragma once

#include "ptx/barriers.cuh"

struct alignas(64) TensorMap {
  u64 opaque[16];
};
using TmaCoordinates = s32[5];

inline void prefetch(const TensorMap& /*map*/) {}
template <int kDims>
void tma_prefetch(const TensorMap& /*map*/, const TmaCoordinates& /*at*/) {}
inline void fence_async_proxy() {}

template <int kDims, int kReceivers = 1>
void tma_load(void* destination, const TensorMap& map, const TmaCoordinates& at, Mbarrier barrier) {
  for (u32 receiver = 0; receiver < kReceivers; ++receiver) {
    const u32 rank = kReceivers == 1 ? emulator_thread()->rank_in_cluster : receiver;
    char* const to = &at_address<char>(address_in_block(shared_address(destination), rank));
    Mbarrier{address_in_block(barrier.address, rank)}.count(0,
                                                            -emulator_tma_load(to, &map, kDims, at, nullptr));
  }
}

template <int kDims>
void tma_load_im2col(void* destination, const TensorMap& map, const TmaCoordinates& at, const u16 (&tap)[3],
                     Mbarrier barrier) {
  barrier.count(0, -emulator_tma_load(static_cast<char*>(destination), &map, kDims, at, tap));
}
