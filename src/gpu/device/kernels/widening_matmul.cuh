// A product on tensor cores whose weights are widened in registers, with scales by group, for any number of
// rows and for groups of rows. Producer warps copy both operands as they are into a ring of stages. A block
// is persistent, unless it has a part of a tile: a split of K, or one of a gate's two factors.
#include "kernels/widening/epilogue.cuh"
#include "kernels/widening/producer.cuh"
#include "ptx/warp.cuh"

inline void consume(Shared& shared, const Parameters& parameters) {
  constexpr bool kLags = kConfig.uses_wgmma && !kPromotes;
  const auto& ring = shared.ring;
  RingPosition<kStages> at;
  while (true) {
    ring.wait(at);
    int remaining = from_first_lane(shared.announcements[at.index].stages);
    if (remaining == 0) {
      // The rest of its cluster has no tile either.
      if (is_in_cluster(parameters)) synchronize_parts();
      return;
    }
    Accumulator accumulator{};
    Mbarrier previous{};
    if constexpr (kLags) pin(accumulator);
#pragma unroll 1
    while (true) {
      multiply_stage(accumulator, shared, at.index, [&] {
        if (kLags && previous.address != 0) ring.release(previous);
      });
      if (--remaining == 0) break;
      __syncwarp();
      previous = ring.empty(at);
      if constexpr (!kLags) ring.release(previous);
      at.advance();
      ring.wait(at);
    }
    if constexpr (kLags) {
      wgmma_wait<0>();
      pin(accumulator);
    }
    const Tile tile = shared.announcements[at.index].tile;
    __syncwarp();
    ring.release(at);
    at.advance();
    finish_tile(accumulator, tile, shared, parameters);
    if (is_in_cluster(parameters)) return;
  }
}

FP_KERNEL(parameters) {
  constexpr bool kMovesRegisters =
      kConfig.uses_wgmma && kTileRows >= 64 && kThreads * kLoop.resident_blocks > 256;
  constexpr int kProducerRegisters = kTileRows > 64 ? 40 : 56;
  constexpr int kConsumerRegisters =
      kTileColumns == 256 ? 252 - kProducerRegisters / 2 : 256 - kProducerRegisters;
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  const int warp = from_first_lane(threadIdx.x / kWarp);
  if (threadIdx.x == 0) shared.ring.initialize(kWarp, kConsumerThreads / kWarp);
  __syncthreads();
  follow_previous_kernel();

  if (const int producer = warp - kConsumerThreads / kWarp; producer >= 0) {
    if constexpr (kMovesRegisters) shrink_registers<kProducerRegisters>();
    if (producer < kProducers) Producer(shared, parameters, producer).run();
    if (is_in_cluster(parameters)) synchronize_parts();
  } else {
    if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
    row_groups(parameters).check();
    consume(shared, parameters);
  }
  // The other blocks may still be reading this one's sums.
  if (is_in_cluster(parameters)) synchronize_parts();
}
