// How a producer thread fills a tile with TMA.
#pragma once

#include "mma/swizzled_tile.cuh"
#include "ptx/cluster.cuh"
#include "ptx/tma.cuh"

// The map's box is one slab. In a cluster of kClusterSize it is a share of the slab's lines, which must be
// the map's second dimension: each block loads its share for all. Otherwise a box of fewer lines goes to
// those from `first_line` on, a multiple of 8.
template <int kDims, int kClusterSize = 1, class Type, int kLines, int kLength>
void tma_load_tile(SwizzledTile<Type, kLines, kLength>& tile, const TensorMap& map, const TmaCoordinates& at,
                   Mbarrier full, int first_line = 0) {
  const int line = kClusterSize > 1 ? rank_in_cluster() * (kLines / kClusterSize) : 0;
#pragma unroll
  for (int slab = 0; slab < tile.kSlabs; ++slab) {
    tma_load<kDims, kClusterSize>(tile.at[slab][first_line + line], map,
                                  {at[0] + slab * tile.kSlabLength, at[1] + line, at[2], at[3], at[4]}, full);
  }
}
