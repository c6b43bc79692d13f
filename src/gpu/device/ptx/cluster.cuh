// Clusters of blocks, from sm_90 on.
#pragma once

#include "ptx/barriers.cuh"

inline u32 rank_in_cluster() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Every thread of the cluster arrives, and later waits. That orders nothing but what a fence has published.
inline void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
inline void wait_in_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Both at once, which also orders the accesses to shared memory before it and after it.
inline void publish_in_cluster() {
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  arrive_in_cluster();
  wait_in_cluster();
}

inline u32 address_in_block(u32 own, u32 rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(own), "r"(rank));
  return address;
}

// Reads `own`'s counterpart in a block of the cluster.
inline void load_from_block(u32 (&words)[4], const void* own, u32 rank) {
  asm volatile("ld.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address_in_block(shared_address(own), rank))
               : "memory");
}

// Writes to `own`'s counterpart in a block of the cluster, and counts the bytes at the barrier's.
#define FP_SEND(Real, kind)                                                              \
  inline void send_to_block(u32 rank, Real& own, Real value, Mbarrier barrier) {         \
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes." #Real     \
                 " [%0], %1, [%2];" ::"r"(address_in_block(shared_address(&own), rank)), \
                 kind(value), "r"(address_in_block(barrier.address, rank))               \
                 : "memory");                                                            \
  }
FP_SEND(f32, "f")
FP_SEND(f64, "d")
