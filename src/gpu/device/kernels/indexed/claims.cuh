// The table in which each target keeps the last position that names it.
#pragma once

#include "kernels/indexed/entries.cuh"

using Claim = Either<kSame<TypeOf<kConfig.winners.type>, s64>, u64, u32>;

inline Index position_at(const Place& place, const Loop& loop) {
  return place.offset(loop.strides[kConfig.positions.number]);
}

// The winner of the place's target. With kInserts, a target that is new takes an empty slot.
template <bool kInserts>
Claim* winner_at(const Place& place, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  u64 slot = place.offset(loop.strides[kConfig.targets.number]);
  if constexpr (kConfig.keys) {
    // Fibonacci hashing, and linear probing in a table that is at most half full.
    const Claim key = slot + 1;
    const int bits = parameters.slot_bits;
    Claim* keys = loop.address<kConfig.keys, Claim>();
    for (slot = key * 0x9e3779b97f4a7c15ULL >> (64 - bits);; slot = (slot + 1) & ((1ULL << bits) - 1)) {
      Claim found = keys[slot];
      if (kInserts && found == 0) found = atomicCAS(keys + slot, Claim{0}, key);
      if (found == key || found == 0) break;
    }
  }
  return loop.address<kConfig.winners, Claim>() + slot;
}
