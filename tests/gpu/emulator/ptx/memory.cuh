// Stands in for src/gpu/device/ptx/memory.cuh.
#pragma once

#include <sanitizer/asan_interface.h>

#include "base/types.cuh"

inline void wait_for_previous_kernel() {}
inline void start_next_kernel() {}

template <int kBytes>
void copy_aligned(void* to, const void* from) {
  if (reinterpret_cast<u64>(from) % kBytes != 0) __builtin_trap();
  __builtin_memcpy(to, from, kBytes);
}

enum class CacheHint { none, evict_first, streaming };

template <CacheHint kHint>
void load_16_bytes(u32 (&words)[4], const void* address) {
  copy_aligned<16>(words, address);
}

// It reads the byte, so that the address sanitizer checks the address.
inline void prefetch_to_l2(const void* address) {
  [[maybe_unused]] const char byte = *static_cast<const volatile char*>(address);
}

// The objects of a cluster's blocks are this far apart, so that an address tells its counterpart's. A larger
// object can only be in a dead branch, since NVRTC has accepted the kernel.
constexpr u32 kBlockDistance = 256 << 10;

// Shared addresses are distances from the block's dynamic shared memory.
inline char* shared_origin() {
  alignas(1024) static char of_each_block[kLargestEmulatedCluster][kBlockDistance];
  return of_each_block[emulator_thread()->rank_in_cluster];
}
inline u32 shared_address(const void* pointer) {
  return reinterpret_cast<u64>(pointer) - reinterpret_cast<u64>(shared_origin());
}
template <class Value>
Value& at_address(u32 address) {
  return *reinterpret_cast<Value*>(reinterpret_cast<u64>(shared_origin()) + static_cast<s32>(address));
}

inline void store_shared_pair(u32 address, u32 first, u32 second) {
  at_address<u64>(address) = u64{second} << 32 | first;
}

// It starts each block as NaN, so that reading what nobody wrote shows, and ends where the launch says.
template <int kBytes>
char* dynamic_shared_memory() {
  if (threadIdx.x == 0) {
    const u32 bytes = emulator_grid()->shared_bytes;
    __builtin_memset(shared_origin(), 0xff, bytes);
    ASAN_POISON_MEMORY_REGION(shared_origin() + bytes, kBlockDistance - bytes);
  }
  __syncthreads();
  return shared_origin();
}

template <class Type>
Type& in_shared_memory() {
  static union {
    Type object;
    char room[kBlockDistance];
  } of_each_block[kLargestEmulatedCluster];
  return of_each_block[emulator_thread()->rank_in_cluster].object;
}
