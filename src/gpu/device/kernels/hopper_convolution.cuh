// A convolution on Hopper's matmul kernel. A tile's rows are the same pixel of many images, or pixels of one
// row, so that what they meet of one tap is a plain box of the data. TMA fills in zeros for the padding.
// The loop's dimensions before the last are the data's too; the batch among them is an axis with one tap.
#include "kernels/hopper/convolution.cuh"

constexpr int kAxes = kRank - 1;

inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters) {
  load_taps<kAxes>(producer, static_cast<s32>(corner.inner()), parameters, [&](const auto& in_kernel) {
    TmaCoordinates at = {};
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      at[kAxes - axis] = static_cast<s32>(corner.at[axis]) * static_cast<s32>(parameters.strides[axis]) +
                         in_kernel.at[axis] * static_cast<s32>(parameters.dilations[axis]) -
                         static_cast<s32>(parameters.padding[axis]);
    }
    return [at](TileOfA& tile, const TensorMap& map, s32 channel, Mbarrier full) {
      tma_load_tile<kRank>(tile, map, {channel, at[1], at[2], at[3], at[4]}, full);
    };
  });
}
