// The tiles of a batch of matrices, which the loop counts. The blocks of a cluster take them one above the
// other.
#pragma once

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
