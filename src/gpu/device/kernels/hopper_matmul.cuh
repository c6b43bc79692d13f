// Matmul on Hopper.
#include "kernels/hopper/batched_tiles.cuh"

inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters) {
  constexpr int kDims = kMatrixAxes + 2;
  TmaCoordinates a = {0, static_cast<s32>(corner.at[kRank - 2])};
  TmaCoordinates b = {0, static_cast<s32>(corner.inner())};
#pragma unroll
  for (int axis = 0; axis < kMatrixAxes; ++axis) {
    a[kDims - 1 - axis] = static_cast<s32>(corner.at[axis] * parameters.a_steps[axis]);
    b[kDims - 1 - axis] = static_cast<s32>(corner.at[axis] * parameters.b_steps[axis]);
  }
  producer.fill<kDims>(parameters.stages, b, [&](TileOfA& tile, const TensorMap& map, s32 k, Mbarrier full) {
    a[0] = k;
    load_operand<kConfig.a.along_k, kDims>(tile, map, a, full);
  });
}
