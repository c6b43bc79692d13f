// Named barriers, and mbarriers in shared memory.
#pragma once

#include "ptx/memory.cuh"

// kCount threads take part. Those that only arrive do not wait.
template <int kCount>
void arrive_at_named_barrier(int name) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "n"(kCount) : "memory");
}
template <int kCount>
void wait_at_named_barrier(int name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(kCount) : "memory");
}

// Waits likewise, and tells whether it holds in any of the threads.
template <int kCount>
bool vote_at_named_barrier(int name, bool holds) {
  int result = holds;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; bar.red.or.pred p, %1, %2, p; selp.b32 %0, 1, 0, p; }"
               : "+r"(result)
               : "r"(name), "n"(kCount)
               : "memory");
  return result != 0;
}

// Before sm_90 a test does not wait, and a warp that spins would take the others' issue slots.
#if __CUDA_ARCH__ >= 900
#define FP_TEST_BARRIER "mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
#else
#define FP_TEST_BARRIER "mbarrier.test_wait.parity.shared::cta.b64 over, [%0], %1; @!over nanosleep.u32 20;"
#endif

// A phase ends when all its arrivals have come, and all the bytes that it was told to expect.
struct Mbarrier {
  u32 address;  // of a u64

  void initialize(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  // After initializing some, and before the block or the cluster synchronizes.
  static void fence_initialization() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

  void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  void arrive_and_expect(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // The arrival comes when this thread's cp.async copies so far have.
  void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  // At its counterpart in a block of the cluster.
  void arrive_in_block(u32 rank) const {
    asm volatile(
        "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address),
        "r"(rank)
        : "memory");
  }

  // Until the phase of this parity is over.
  void wait(u32 parity) const {
    asm volatile("{ .reg .pred over; again: " FP_TEST_BARRIER " @!over bra again; }" ::"r"(address),
                 "r"(parity)
                 : "memory");
  }
};
