// A ring of stages between a producer and consumer warps, which never meet at a block's barrier.
#pragma once

#include "ptx/barriers.cuh"

// Each side keeps its own. One can serve several rings that advance together.
template <int kStages>
struct RingPosition {
  u32 index = 0;
  u32 parity = 0;

  // For a side that would rather keep one count than several positions.
  static RingPosition after(u32 stages) { return {stages % kStages, stages / kStages % 2}; }

  void advance() {
    if (++index == kStages) {
      index = 0;
      parity ^= 1;
    }
  }
  void skip(u32 stages) {
    index += stages;
    parity ^= index / kStages & 1;
    index %= kStages;
  }
};

// The barriers, in shared memory; the stages' contents are the kernel's. In a cluster, the producers of all
// kClusterSize blocks write to each block's stage.
template <int kStages, int kClusterSize = 1>
class MbarrierRing {
 public:
  // By one thread, which then calls Mbarrier::fence_initialization.
  void initialize(int producer_arrivals, int consumer_warps) const {
    for (RingPosition<kStages> at; at.parity == 0; at.advance()) {
      full(at).initialize(producer_arrivals);
      empty(at).initialize(consumer_warps * kClusterSize);
    }
  }

  // The producer waits for an empty stage, and gets the barrier for its arrivals and its copies' bytes.
  Mbarrier acquire(RingPosition<kStages> at) const {
    empty(at).wait(at.parity ^ 1);
    return full(at);
  }

  // A consumer warp waits for a full stage, and later releases it.
  void wait(RingPosition<kStages> at) const { full(at).wait(at.parity); }
  void release(RingPosition<kStages> at) const {
    if (lane() < kClusterSize) arrive_from_lane(empty(at));
  }

  // The same for a warp that has moved on by then: the barrier is less to keep than a position.
  Mbarrier empty(RingPosition<kStages> at) const { return {shared_address(&barriers_[at.index][1])}; }
  static void release(Mbarrier empty) {
    if (lane() < kClusterSize) arrive_from_lane(empty);
  }

 private:
  Mbarrier full(RingPosition<kStages> at) const { return {shared_address(&barriers_[at.index][0])}; }
  static u32 lane() { return threadIdx.x % 32; }
  // Each block hears from one lane.
  static void arrive_from_lane(Mbarrier empty) {
    kClusterSize == 1 ? empty.arrive() : empty.arrive_in_block(lane());
  }

  u64 barriers_[kStages][2];
};
