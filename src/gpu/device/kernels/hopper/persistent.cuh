// The persistent, warp-specialized kernel behind Hopper's matmul and convolutions. One thread loads stages
// with TMA, and two warpgroups multiply them and run the epilogue.
//
// A kernel on it defines the functions that are declared here: the first two, and the others if it needs
// them.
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
  [[no_unique_address]] SharedScales scales;
  Band bands[4 * kConsumers];  // If it permutes, the launch leaves no room for them.
};
static_assert(sizeof(Shared::stages) + sizeof(Ring) + (kConfig.has_scales ? sizeof(ScaleRing) : 0) +
                  (kConfig.permutes ? 0 : sizeof(Shared::bands)) <=
              kSharedBytes);

// For a ragged kernel. A whole warp calls it.
TileDepth ragged_depth(Index tile, const Parameters& parameters);

// The other warps of the producer's warpgroup do what TMA cannot: they bring scales or gathered lines, and
// check ends.
constexpr int kHelpers = kWarpgroup - kWarp;
constexpr int kGatherers = kConfig.gathered == Gathered::none ? 0 : kStageDepth;
void help(Shared& shared, int helper, const Parameters& parameters);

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
  const int usual_stages = parameters.stages;
  const Index tiles = parameters.tiles;
  const auto depth_of = [&](Index tile) -> TileDepth {
    if constexpr (kConfig.is_ragged) return ragged_depth(smaller(tile, tiles - 1), parameters);
    return {usual_stages};
  };
  const int group = warp / 4;
  const int first_slab = kConfig.is_ping_pong ? 0 : group * kConfig.slabs;
  const PingPong<kConfig.is_ping_pong ? kConsumers : 1> ping_pong{group};
  RingPosition<kStages> at;
  Scales scales(shared.scales, first_slab * kSlabRows + warp % 4 * 16 + accumulator_row(0));
  const auto skip = [&](int stages) {
    at.skip(stages);
    scales.skip(stages);
  };
  Index tile = Scheduler::first();
  if (kConfig.is_ping_pong && group == 1) {
    tile += Scheduler::step();
    skip(depth_of(Scheduler::first()).stages);
  }
  Accumulator accumulator;
  Folds folds;
  for (; tile < tiles; tile += (kConfig.is_ping_pong ? kConsumers : 1) * Scheduler::step()) {
    const TileDepth depth = depth_of(tile);
    const int skipped = kConfig.is_ping_pong ? depth_of(tile + Scheduler::step()).stages : 0;
    WarpTile part{corner_of(tile, parameters), parameters.rows};
    part.corner.at[kRank - 2] += first_slab * kSlabRows + threadIdx.x % kWarpgroup / 32 * 16;

    BandInputs inputs;
    if (kConfig.loads_ahead && !kConfig.promotes) inputs.load(part, 0, parameters.loop);

    const int passes_at = tile + Scheduler::step() < tiles ? depth.stages - 1 : -1;
    // Any earlier, and the operands streaming through L2 might push the inputs out again.
    const int prefetches_at = max(depth.stages - (kConfig.is_ping_pong ? 2 : 4), 0);
    if (tile != Scheduler::first()) ping_pong.wait();
    multiply_tile(accumulator, shared.stages, shared.ring, at, scales, first_slab, depth, parameters,
                  [&](int stage) {
                    if (stage == passes_at) ping_pong.pass();
                    if (stage == prefetches_at) prefetch_inputs(part, parameters.loop);
                  });
    if (kConfig.is_ping_pong) skip(skipped);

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
    constexpr int kReadingWarps = 4 * (kConfig.is_ping_pong ? 1 : kConsumers);
    shared.ring.initialize(1 + kGatherers, kReadingWarps);
    shared.scales.initialize(kHelpers, kReadingWarps);
    Mbarrier::fence_initialization();
  }
  synchronize_cluster();
  follow_previous_kernel(parameters.loop);
  if (warp / 4 == kConsumers) {
    shrink_registers<kConfig.producer_registers()>();
    if (threadIdx.x == kConsumers * kWarpgroup) produce(shared, parameters, maps);
    if constexpr (kConfig.has_scales || kConfig.is_ragged) {
      if (warp % 4 > 0) help(shared, threadIdx.x % kWarpgroup - kWarp, parameters);
    }
  } else {
    grow_registers<kConfig.consumer_registers()>();
    consume(shared, warp, parameters);
  }
  // The other blocks may still be signalling this one's barriers.
  if constexpr (kClusterSize > 1) synchronize_cluster();
}
