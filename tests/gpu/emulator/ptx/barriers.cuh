// Stands in for src/gpu/device/ptx/barriers.cuh.
#pragma once

#include "ptx/memory.cuh"

inline unsigned& arrivals_at(int name) {
  static unsigned of_each_block[kLargestEmulatedCluster][16];
  return of_each_block[emulator_thread()->rank_in_cluster][name];
}

template <int kCount>
void arrive_at_named_barrier(int name) {
  ++arrivals_at(name);
  emulator_note_arrival();
}
template <int kCount>
void wait_at_named_barrier(int name) {
  const unsigned phase = arrivals_at(name) / kCount;
  arrive_at_named_barrier<kCount>(name);
  while (arrivals_at(name) / kCount == phase) emulator_yield();
}

template <int kCount>
bool vote_at_named_barrier(int name, bool holds) {
  static bool of_each_block[kLargestEmulatedCluster][16][2];
  bool& result = of_each_block[emulator_thread()->rank_in_cluster][name][arrivals_at(name) / kCount % 2];
  result = holds || (result && arrivals_at(name) % kCount != 0);
  wait_at_named_barrier<kCount>(name);
  return result;
}

inline u32 address_in_block(u32 own, u32 rank) {
  return own + (rank - emulator_thread()->rank_in_cluster) * kBlockDistance;
}

struct Mbarrier {
  struct State {
    s32 bytes;
    u16 missing;
    u16 arrivals : 15, parity : 1;
  };
  u32 address;

  void initialize(u16 arrivals) const { at_address<State>(address) = {0, arrivals, arrivals, 0}; }
  static void fence_initialization() {}

  void count(int arrivals, int bytes) const {
    State& state = at_address<State>(address);
    if (state.missing < arrivals) __builtin_trap();
    state.missing -= arrivals;
    state.bytes += bytes;
    if (state.missing == 0 && state.bytes == 0) state = {0, state.arrivals, state.arrivals, !state.parity};
    emulator_note_arrival();
  }
  void arrive() const { count(1, 0); }
  void arrive_and_expect(int bytes) const { count(1, bytes); }
  void arrive_after_copies() const { arrive(); }
  void arrive_in_block(u32 rank) const { Mbarrier{address_in_block(address, rank)}.arrive(); }
  void wait(u32 parity) const {
    while (at_address<State>(address).parity == parity) emulator_yield();
  }
};
