// Stands in for src/gpu/device/ptx/cluster.cuh.
#pragma once

#include "ptx/barriers.cuh"

inline u32 rank_in_cluster() { return emulator_thread()->rank_in_cluster; }
inline void arrive_in_cluster() { emulator_arrive_in_cluster(); }
inline void wait_in_cluster() { emulator_wait_in_cluster(); }

inline void publish_in_cluster() {
  arrive_in_cluster();
  wait_in_cluster();
}

inline void load_from_block(u32 (&words)[4], const void* own, u32 rank) {
  copy_aligned<16>(words, &at_address<char>(address_in_block(shared_address(own), rank)));
}

template <class Real>
void send_to_block(u32 rank, Real& own, Real value, Mbarrier barrier) {
  at_address<Real>(address_in_block(shared_address(&own), rank)) = value;
  Mbarrier{address_in_block(barrier.address, rank)}.count(0, -int{sizeof value});
}
