// Adds up the products that each pixel's taps have made with the data. The data's strides lead to a
// position's products, and the other operand's to those of a line and a tap. The loop counts the groups, the
// batch, the runs of lines, and the pixels.
#include "kernels/convolution/geometry.cuh"

struct Gather {
  const Geometry& geometry;
  const Result* products;
  int valid;
  Window windows[3];
  Accumulator accumulators[kWidth];

  template <int kAxis>
  void add(Offset offset, bool exists) {
    if constexpr (kAxis == 3) {
#pragma unroll
      for (int element = 0; element < kWidth; ++element) {
        const auto index = static_cast<Index>(offset + times(element, geometry.other_strides[kOuter]));
        accumulators[element] += exists && element < valid ? products[index] : 0;
      }
    } else {
      const Axis& axis = geometry.axes[kAxis];
      const Window& window = windows[kAxis];
      constexpr int kUnroll = kAxis == 2 ? 4 : 1;
#pragma unroll kUnroll
      for (Index tap = 0; tap < window.taps; ++tap) {
        const Offset position = window.start + times(tap, axis.tap_step);
        add<kAxis + 1>(offset + times(position, geometry.data_strides[kSpatial + kAxis]) +
                           times(window.in_kernel(axis, tap), geometry.other_strides[kSpatial + kAxis]),
                       exists && position < static_cast<Offset>(axis.data_size));
      }
    }
  }
};

FP_KERNEL(parameters) {
  if (thread_number() >= parameters.threads) return;
  const Geometry& geometry = parameters.geometry;
  const Loop& loop = parameters.loop;
  const Place counted = Place::of(thread_number(), loop.dims);
  const Index* at = counted.at;
  Run run{{{at[0], at[1], at[3], at[4], at[5], at[2] * kWidth}}};
  run.valid = valid_in_run(loop.row_length - run.place.inner());

  follow_previous_kernel(parameters.loop);
  Gather gather{geometry, loop.address<kConfig.data>(), run.valid};
#pragma unroll
  for (int axis = kConfig.first_axis; axis < 3; ++axis)
    gather.windows[axis] = Window::of(geometry.axes[axis], run.place.at[kSpatial + axis]);
  gather.add<kConfig.first_axis>(static_cast<Offset>(run.place.offset<kSpatial>(geometry.data_strides)) +
                                     times(run.place.inner(), geometry.other_strides[kOuter]),
                                 true);
  finish_run(loop, run, [&](int element) { return static_cast<Result>(gather.accumulators[element]); });
}
