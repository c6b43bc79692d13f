// How a tile learns the total of all earlier tiles, which other blocks hold. The usual decoupled look-back
// adds whatever is ready, so its order depends on timing. Here the totals form a fixed tree, with as many
// children to a node as a line has lanes, and a tile adds the earlier siblings of each of its ancestors. It
// only waits for blocks with lower numbers, which the device has started before it.
#pragma once

#include "kernels/scan/totals.cuh"

// Each word travels with a mark in one store, so no fence is needed.
struct Posted {
  static constexpr int kWords = sizeof(Totals) / sizeof(u32);
  static constexpr u64 kMark = u64{1} << 32;
  struct Words {
    u32 at[kWords];
  };

  volatile u64 marked[kWords];

  void post(const Totals& totals) {
    const auto words = bits_as<Words>(totals);
#pragma unroll
    for (int word = 0; word < kWords; ++word) marked[word] = kMark | words.at[word];
  }

  Totals await() const {
    Words words;
    for (u64 marks = 0; marks < kMark;) {
      marks = kMark;
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        const u64 seen = marked[word];
        marks &= seen;
        words.at[word] = static_cast<u32>(seen);
      }
    }
    return bits_as<Totals>(words);
  }
};

// The board holds the tree's levels from the leaves up. A node's last tile posts its total.
inline Totals look_back(Posted* board, Index tile, Index tiles, Totals own, Lanes& lanes, int lane,
                        int lanes_shift, bool exists) {
  const int last_lane = (1 << lanes_shift) - 1;
  Totals before = Totals::none();
  bool completes = true;
  for (Index node = tile, nodes = tiles;; node >>= lanes_shift, board += nodes, nodes >>= lanes_shift) {
    if (completes && exists && lane == 0) board[node].post(own);
    if (node == 0) return before;
    const int siblings = static_cast<int>(node & last_lane);
    const Totals earlier =
        lanes.total_of(exists && lane < siblings ? board[node - siblings + lane].await() : Totals::none());
    before = earlier.then(before);
    own = earlier.then(own);
    completes = completes && siblings == last_lane;
  }
}
