// What Hopper's two convolution kernels share. The weights are one matrix, with the taps along K.
#pragma once

#include "kernels/hopper/persistent.cuh"

// Tiles go across, then from one matrix to the next, so that those in flight share their data in L2.
inline Place corner_of(Index tile, const Parameters& parameters) {
  Place corner{};
  corner.inner() = take_remainder(tile, parameters.tiles_across) * kTileColumns;
  if constexpr (kMatrixAxes > 0) {
    Index matrix = take_remainder(tile, parameters.matrices);
#pragma unroll
    for (int axis = kMatrixAxes - 1; axis > 0; --axis)
      corner.at[axis] = take_remainder(matrix, parameters.loop.dims[axis]);
    corner.at[0] = matrix;
  }
  corner.at[kRank - 2] = tile * kTileRows;
  return corner;
}

// loader_of(in_kernel) gives what Producer::fill needs to load one tap's data.
template <int kAxes>
void load_taps(Producer& producer, s32 line, const Parameters& parameters, const auto& loader_of) {
  const int per_tap = parameters.stages_per_tap;
#pragma unroll 1
  for (s32 tap = 0; tap * per_tap < static_cast<int>(parameters.stages); ++tap) {
    producer.fill<2>(per_tap, {tap * static_cast<s32>(parameters.tap_pitch), line},
                     loader_of(Coordinates<kAxes, s32>::of(tap, parameters.kernel)));
  }
}
