// The widening kernel's copies by TMA. gpu/quantized/widening_maps.cpp lays the maps out.
#pragma once

#include "expression/tensor_maps.cuh"
#include "kernels/widening/stages.cuh"

constexpr bool kUsesTma = kConfig.maps.has_src || kConfig.maps.has_weights;

const TensorMap& map_of_weights(const auto& maps) {
  return maps[has_second_factor() ? kConfig.maps.up : kConfig.maps.weights];
}

void prefetch_maps(const auto& maps) {
  if constexpr (kConfig.maps.has_weights) prefetch(map_of_weights(maps));
  if constexpr (kConfig.maps.has_src) prefetch(maps[kConfig.maps.src]);
}

constexpr int kWeightsDims = kConfig.is_along_k ? 5 : 3;

// Calls visit(offset in the tile, coordinates) for each box of a stage's weights.
void for_each_box(const Sources& from, Index term, s32 depth, const Parameters& parameters,
                  const auto& visit) {
  const auto bytes_in = [](s32 elements) { return elements / 2 * (kBitsOf<Weight> / 4); };
  const auto column = static_cast<s32>(from.tile.first_column);
  const auto matrix = static_cast<s32>(divide(from.matrix.elements + term * parameters.weights_term_stride,
                                              parameters.maps.weights_matrix_stride));
  if constexpr (kConfig.is_along_k) {
    visit(0, TmaCoordinates{bytes_in(depth), 0, 0, column / kWarp, matrix});
  } else {
#pragma unroll
    for (int byte = 0; byte < WeightsTile::kLineBytes; byte += WeightsTile::kPitch)
      visit(byte * WeightsTile::kLines, TmaCoordinates{bytes_in(column) + byte, depth, matrix});
  }
}

// For a block's first stages: it keeps memory busy while the previous kernel ends.
void prefetch_weights(const Sources& from, Index stage, const Parameters& parameters, const auto& maps) {
  if constexpr (kConfig.maps.has_weights) {
    const auto depth = static_cast<s32>(take_remainder(stage, parameters.stages_per_term) * kDepth);
    for_each_box(from, stage, depth, parameters, [&](int /*offset*/, const TmaCoordinates& at) {
      tma_prefetch<kWeightsDims>(map_of_weights(maps), at);
    });
  }
}

// One thread fills a stage, and arrives. The maps count bytes, and give zeros past every edge.
void load_by_tma(Shared& shared, int stage, const Sources& from, Index term, Index k, Mbarrier full,
                 const Parameters& parameters, const auto& maps) {
  if (from.tile.rows == 0) return full.arrive();
  if constexpr (kUsesTma) {
    full.arrive_and_expect((kConfig.maps.has_weights ? sizeof(WeightsTile) : 0) +
                           (kConfig.maps.has_src ? sizeof shared.src[0] : 0));
  }
  const auto depth = static_cast<s32>(from.tile.is_past_ends ? parameters.stages_per_term * kDepth : k);
  if constexpr (kConfig.maps.has_weights) {
    for_each_box(from, term, depth, parameters, [&](int offset, const TmaCoordinates& at) {
      tma_load<kWeightsDims>(shared.weights[stage].bytes + offset, map_of_weights(maps), at, full);
    });
  }
  if constexpr (kConfig.maps.has_src) {
#pragma unroll
    for (int index = 0; index < kConfig.terms * SrcTile::kSlabs; ++index) {
      const int own_term = index / SrcTile::kSlabs;
      const int slab = index % SrcTile::kSlabs;
      const auto matrix = static_cast<s32>(
          divide(from.src.matrix + own_term * parameters.src_term_stride, parameters.maps.src_matrix_stride));
      tma_load<3>(shared.src[stage][own_term].at[slab], maps[kConfig.maps.src],
                  {depth * int{sizeof(Src)} + slab * kSwizzleBytes, from.src.row, matrix}, full);
    }
  }
}
