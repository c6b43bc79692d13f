// Matmul on Hopper. The blocks of a cluster take tiles one above the other. The loop counts the batch.
#include "kernels/hopper/persistent.cuh"
#include "scheduler/tile_order.cuh"

inline Place corner_of(Index tile, const Parameters& parameters) {
  const auto [at] =
      locate_in_groups(take_remainder(tile, parameters.tiles_per_matrix), parameters.tiles_per_group,
                       parameters.group_height, parameters.tiles_down);
  Place corner = Place::of(tile, parameters.loop.dims);
  corner.at[kRank - 2] = (kClusterSize > 1 ? at[0] * kClusterSize + rank_in_cluster() : at[0]) * kTileRows;
  corner.inner() = at[1] * kTileColumns;
  return corner;
}

inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters) {
  TmaCoordinates a = {0, static_cast<s32>(corner.at[kRank - 2])};
  TmaCoordinates b = {0, static_cast<s32>(corner.inner())};
#pragma unroll
  for (int axis = 0; axis < kRank - 2; ++axis) {
    a[kRank - 1 - axis] = static_cast<s32>(corner.at[axis] * parameters.a_steps[axis]);
    b[kRank - 1 - axis] = static_cast<s32>(corner.at[axis] * parameters.b_steps[axis]);
  }
  producer.fill<kRank>(parameters.stages, b, [&](TileOfA& tile, const TensorMap& map, s32 k, Mbarrier full) {
    a[0] = k;
    load_operand<kConfig.a.along_k, kRank>(tile, map, a, full);
  });
}
