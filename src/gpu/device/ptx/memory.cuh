// Global memory with hints for the caches, and shared memory.
#pragma once

#include "base/types.cuh"

// Programmatic dependent launch. The first waits until the stream's previous kernel is over. After the
// second, the next kernel may start and run up to its own wait.
inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// For data that is read only once: it is the first to leave the caches, or else it leaves L1 to other data
// and brings the rest of its cache line into L2.
enum class CacheHint { none, evict_first, streaming };

template <CacheHint kHint>
void load_16_bytes(u32 (&words)[4], const void* address) {
#define FP_LOAD_WITH(hint)                                                      \
  asm volatile("ld.global" hint ".v4.u32 {%0, %1, %2, %3}, [%4];"               \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
               : "l"(address))
  if constexpr (kHint == CacheHint::evict_first) FP_LOAD_WITH(".cs");
  if constexpr (kHint == CacheHint::streaming) FP_LOAD_WITH(".L1::no_allocate.L2::128B");
}

// Starts a cache line on its way from memory, without holding a register for it.
inline void prefetch_to_l2(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// The launch must ask for kBytes. Every thread calls this once, at the kernel's start.
template <int kBytes>
char* dynamic_shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared[];
  return dynamic_shared;
}

// The block's one object of this type.
template <class Type>
Type& in_shared_memory() {
  __shared__ Type object;
  return object;
}

// 32 bits spare registers, and constant steps from there fold into the instruction.
inline u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// The compiler cannot merge such stores from several branches.
inline void store_shared_pair(u32 address, u32 first, u32 second) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(first), "r"(second) : "memory");
}
