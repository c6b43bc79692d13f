// The persistent, warp-specialized kernel behind Hopper's matmul and convolutions. One thread loads stages
// with TMA, and two warpgroups multiply them and run the epilogue.
//
// A kernel on it defines the two functions that are declared here.
#pragma once

#include "kernels/hopper/epilogue.cuh"
#include "kernels/hopper/producer.cuh"
#include "pipeline/ping_pong.cuh"
#include "scheduler/persistent.cuh"

using Scheduler = RoundRobinScheduler<kClusterSize>;

inline Place corner_of(Index tile, const Parameters& parameters);
// Loads all of one tile's.
inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters);

struct Shared {
  Stage stages[kStages];
  Ring ring;
  Band bands[4 * kConsumers];  // If it permutes, the launch leaves no room for them.
};
static_assert(sizeof(Shared::stages) + sizeof(Ring) + (kConfig.permutes ? 0 : sizeof(Shared::bands)) <=
              kSharedBytes);

inline void produce(Shared& shared, const Parameters& parameters, const TensorMaps& maps) {
  Producer producer(shared.stages, shared.ring, maps);
  for (Index tile = Scheduler::first(); tile < parameters.tiles; tile += Scheduler::step()) {
    const Place corner = corner_of(tile, parameters);
    producer.start_tile(corner, parameters);
    load_stages(producer, corner, parameters);
  }
}

// In a ping-pong, each consumer skips the other's tiles and their stages.
inline void consume(Shared& shared, int warp, const Parameters& parameters) {
  const int stages = parameters.stages;
  const Index tiles = parameters.tiles;
  const int group = warp / 4;
  const int first_slab = kConfig.is_ping_pong ? 0 : group * kConfig.slabs;
  const PingPong<kConfig.is_ping_pong ? kConsumers : 1> ping_pong{group};
  RingPosition<kStages> at;
  Index tile = Scheduler::first();
  if (kConfig.is_ping_pong && group == 1) {
    tile += Scheduler::step();
    at.skip(stages);
  }
  Accumulator accumulator;
  Folds folds;
  for (; tile < tiles; tile += (kConfig.is_ping_pong ? kConsumers : 1) * Scheduler::step()) {
    WarpTile part{corner_of(tile, parameters), parameters.rows};
    part.corner.at[kRank - 2] += first_slab * kSlabRows + threadIdx.x % kWarpgroup / 32 * 16;

    BandInputs inputs;
    if (kConfig.loads_ahead && !kConfig.promotes) inputs.load(part, 0, parameters.loop);

    const int passes_at = tile + Scheduler::step() < tiles ? stages - 1 : -1;
    // Any earlier, and the operands streaming through L2 might push the inputs out again.
    const int prefetches_at = max(stages - (kConfig.is_ping_pong ? 2 : 4), 0);
    if (tile != Scheduler::first()) ping_pong.wait();
    multiply_tile(accumulator, shared.stages, shared.ring, at, first_slab, parameters, [&](int stage) {
      if (stage == passes_at) ping_pong.pass();
      if (stage == prefetches_at) prefetch_inputs(part, parameters.loop);
    });
    if (kConfig.is_ping_pong) at.skip(stages);

    if (kConfig.loads_ahead && kConfig.promotes) inputs.load(part, 0, parameters.loop);
    finish_tile(accumulator, shared.bands[warp], part, inputs, folds, parameters);
  }
  if (const Index across = parameters.tiles_across_if_kept; across != 0) {
    Place place{};
    place.at[kRank - 2] =
        (Scheduler::first() / across * kClusterSize + blockIdx.x % kClusterSize) * 4 * kConsumers + warp;
    place.inner() = Scheduler::first() % across * kTileColumns;
    folds.store(place, parameters.loop);
  }
}

inline void synchronize_cluster() {
  if constexpr (kClusterSize > 1) {
    arrive_in_cluster();
    wait_in_cluster();
  } else {
    __syncthreads();
  }
}

FP_KERNEL(parameters, maps) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<sizeof(Shared)>());
  const int warp = from_first_lane(threadIdx.x / kWarp);
  if (threadIdx.x == 0) {
    for (const TensorMap& map : maps.at) prefetch(map);
    shared.ring.initialize(1, 4 * (kConfig.is_ping_pong ? 1 : kConsumers));
    Mbarrier::fence_initialization();
  }
  synchronize_cluster();
  follow_previous_kernel();
  if (warp / 4 == kConsumers) {
    shrink_registers<24>();
    if (threadIdx.x == kConsumers * kWarpgroup) produce(shared, parameters, maps);
  } else {
    grow_registers<240>();
    consume(shared, warp, parameters);
  }
  // The other blocks may still be signalling this one's barriers.
  if constexpr (kClusterSize > 1) synchronize_cluster();
}
