// A product on tensor cores whose weights are widened in registers, with scales by group, for any number of
// rows and for groups of rows. Producer warps copy both operands as they are into a ring of stages. A block
// is persistent, unless it shares a tile with the rest of its cluster: each has a split of K, or a gate's
// factor.
#include "kernels/widening/epilogue.cuh"
#include "kernels/widening/producer.cuh"
#include "ptx/warp.cuh"

// Returns the tile, which it reads from the last stage before it releases that.
inline Tile multiply_tile(Accumulator& accumulator, const Shared& shared, RingPosition<kStages>& at,
                          int stages) {
  const auto& ring = shared.ring;
  Mainloop mainloop(accumulator, shared);
  Mbarrier previous{};
  u32 last = 0;
#pragma unroll 1
  for (int number = 0; number < stages; ++number, at.advance()) {
    ring.wait(at);
    mainloop.multiply(at.index, [&] {
      if (kConfig.uses_wgmma && number > 0) ring.release(previous);
    });
    __syncwarp();
    previous = ring.empty(at);
    last = at.index;
    if (!kConfig.uses_wgmma && number + 1 < stages) ring.release(previous);
  }
  mainloop.finish();
  const Tile tile = shared.announcements[last].tile;
  __syncwarp();
  ring.release(previous);
  return tile;
}

inline void consume(Shared& shared, const Parameters& parameters) {
  RingPosition<kStages> at;
  do {
    shared.ring.wait(at);
    const int stages = from_first_lane(shared.announcements[at.index].stages);
    if (stages == 0) return pass_cluster_barriers(parameters);
    Accumulator accumulator{};
    const Tile tile = multiply_tile(accumulator, shared, at, stages);
    finish_tile(accumulator, tile, shared, parameters);
  } while (is_persistent(parameters));
}

FP_KERNEL(parameters, maps) {
  constexpr int kProducerRegisters = kTileRows > 64 ? 40 : 56;
  constexpr int kConsumerRegisters =
      kConsumerThreads == 256 ? 252 - kProducerRegisters / 2 : 256 - kProducerRegisters;
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  const int warp = from_first_lane(threadIdx.x / kWarp);
  if (threadIdx.x == 0) {
    shared.ring.initialize(kArrivals, kConsumerThreads / kWarp);
    if constexpr (kUsesTma) Mbarrier::fence_initialization();
  }
  if (threadIdx.x == kWarp) prefetch_maps(maps);
  __syncthreads();
  if (const int producer = warp - kConsumerThreads / kWarp; producer >= 0) {
    if constexpr (kMovesRegisters) shrink_registers<kProducerRegisters>();
    if (producer < kUsesTma + kCopyingWarps) Producer(shared, parameters, producer).run(maps);
    pass_cluster_barriers(parameters);
  } else {
    if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
    follow_previous_kernel(parameters.loop);
    row_groups(parameters).check();
    consume(shared, parameters);
  }
}
