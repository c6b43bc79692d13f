// A product on tensor cores whose weights are widened in registers, with scales by group, for any number of
// rows and for groups of rows. Producer warps copy both operands as they are into a ring of stages. A block
// is persistent, unless it has a part of a tile: a split of K, or one of a gate's two factors.
#include "kernels/widening/epilogue.cuh"
#include "kernels/widening/producer.cuh"

// Returns whether it had a tile.
inline bool consume(Shared& shared, const Parameters& parameters) {
  constexpr bool kLags = kConfig.uses_wgmma && !kPromotes;
  const auto& ring = shared.ring;
  RingPosition<kStages> at;
  for (bool had_tile = false;; had_tile = true) {
    ring.wait(at);
    int remaining = from_first_lane(shared.announcements[at.index].stages);
    if (remaining == 0) return had_tile;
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
  }
}

FP_KERNEL(parameters) {
  constexpr bool kMovesRegisters =
      kConfig.uses_wgmma && kTileRows >= 64 && kThreads * kLoop.resident_blocks > 256;
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  const int warp = from_first_lane(threadIdx.x / kWarp);
  if (threadIdx.x == 0) shared.ring.initialize(kWarp, kConsumerThreads / kWarp);
  __syncthreads();
  follow_previous_kernel();
  bool has_published = false;
  if (const int producer = warp - kConsumerThreads / kWarp; producer >= 0) {
    if constexpr (kMovesRegisters) shrink_registers < kTileRows > 64 ? 40 : 56>();
    if (producer < kProducers) Producer(shared, parameters, producer).run();
  } else {
    if constexpr (kMovesRegisters)
      grow_registers<(kTileRows > 64 ? 232 : 224) - (kLoop.resident_blocks == 1 ? 0 : 24)>();
    row_groups(parameters).check();
    has_published = consume(shared, parameters);
  }
  if constexpr (kAddsUpParts) {
    if (parameters.parts == 1) return;
    if (!has_published) publish_in_cluster();
    // The other blocks may still be reading this one's sums.
    publish_in_cluster();
  }
}
