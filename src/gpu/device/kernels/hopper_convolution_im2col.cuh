// A convolution on Hopper's matmul kernel, as matrices of all pixels by the lines: one for each bundle of
// groups and each phase. TMA steps from window to window itself, from one row and image into the next, and
// fills in zeros for the padding. gpu/convolution/stacked_gemm.hpp explains bundles and phases.
#include "kernels/hopper/convolution.cuh"

constexpr int kAxes = kConfig.im2col_axes;

// What one row of the result meets.
struct Window {
  s32 image, first_channel;
  s32 start[kAxes];
  s32 shift[kAxes] = {};  // its phase's, which TMA must add to the taps
  s32 matrix;             // of the weights

  Window(const Place& place, const Parameters& parameters) {
    const auto pixel = Coordinates<kAxes + 1>::of(place.at[kRank - 2], parameters.pixels);
    image = static_cast<s32>(pixel.at[0]);
    matrix = kConfig.has_groups ? static_cast<s32>(place.at[0]) : 0;
    first_channel = matrix * static_cast<s32>(parameters.bundle_channels);
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      start[axis] = static_cast<s32>(pixel.at[axis + 1]) * static_cast<s32>(parameters.strides[axis]) -
                    static_cast<s32>(parameters.padding[axis]);
      if constexpr (kConfig.has_phases) {
        shift[axis] = static_cast<s32>(place.at[kMatrixAxes - kAxes + axis] + parameters.phase_shifts[axis]);
        matrix = matrix * static_cast<s32>(parameters.phases[axis]) +
                 take_remainder(shift[axis], parameters.phases[axis]);
      }
    }
  }

  s32 offset(int axis, s32 tap, const Parameters& parameters) const {
    return tap * static_cast<s32>(parameters.dilations[axis]) + shift[axis];
  }
  s32 line(const Place& place, const Parameters& parameters) const {
    return matrix * static_cast<s32>(parameters.loop.row_length) + static_cast<s32>(place.inner());
  }
};

inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters) {
  const Window window(corner, parameters);
  load_taps<kAxes>(producer, window.line(corner, parameters), parameters, [&](const auto& in_kernel) {
    u16 in_window[3] = {};
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis)
      in_window[kAxes - 1 - axis] = window.offset(axis, in_kernel.at[axis], parameters);
    return [&, in_window](TileOfA& tile, const TensorMap& map, s32 channel, Mbarrier full) {
      TmaCoordinates at = {window.first_channel + channel};
#pragma unroll
      for (int axis = 0; axis < kAxes; ++axis) at[kAxes - axis] = window.start[axis];
      at[kAxes + 1] = window.image;
      tma_load_im2col<kAxes + 2>(&tile, map, at, in_window, full);
    };
  });
}

inline Result recompute(const Place& place, const Parameters& parameters) {
  const Window window(place, parameters);
  const s32 taps = static_cast<s32>(parameters.stages) / static_cast<s32>(parameters.stages_per_tap);
  const s64 first = divide(place.inner(), parameters.group_lines) * parameters.group_channels.value;
  const auto* weights = parameters.loop.address<kConfig.b.tensor, TypeOf<kConfig.b.type>>() + first +
                        s64{window.line(place, parameters)} * taps * parameters.tap_pitch.value;
  const auto* data = parameters.loop.address<kConfig.a.tensor, TypeOf<kConfig.a.type>>() + first +
                     window.first_channel + window.image * parameters.data_strides[0].value;
  Result sum = 0;
#pragma unroll 1
  for (s32 tap = 0; tap < taps && sum == sum; ++tap, weights += parameters.tap_pitch.value) {
    const auto in_kernel = Coordinates<kAxes, s32>::of(tap, parameters.kernel);
    s64 offset = 0;
    bool exists = true;
#pragma unroll
    for (int axis = 0; axis < kAxes; ++axis) {
      const s32 position = window.start[axis] + window.offset(axis, in_kernel.at[axis], parameters);
      exists &= position >= 0 && position < parameters.data_dims[axis + 1].value;
      offset += position * parameters.data_strides[axis + 1].value;
    }
#pragma unroll 1
    for (s32 channel = 0; exists && channel < parameters.group_channels; ++channel)
      sum += to<Result>(data[offset + channel]) * to<Result>(weights[channel]);
  }
  return sum;
}
