// Each thread walks over the taps and channels of its own results. That suits groups too small to fill a
// tile. It has kLines lines, which share the data's loads, of kPixels pixels, which share the weights'. Those
// pixels lie far apart in a row, and meet the same taps; its neighbours have the ones between.
#include "kernels/convolution/groups.cuh"

constexpr int kPixels = kConfig.pixels;
constexpr int kLines = kConfig.lines;

struct Walk {
  const Geometry& geometry;
  const Data* data;
  const Other* weights[kLines];  // lines past the end repeat the last
  Offset window_spacing;
  Index group, image;
  DataZeroPoints data_zero_points;
  Accumulator weights_zero_points[kLines][kWidth];
  Window windows[3];
  Accumulator accumulators[kPixels][kLines][kWidth];

  // `x` is where the first pixel meets this tap.
  void add_tap(Offset in_data, Offset in_weights, Offset x) {
    constexpr int kUnroll = kPixels * kLines == 1 ? 4 : 1;
#pragma unroll kUnroll
    for (Index channel = 0; channel < (kConfig.has_one_channel ? 1 : Index{geometry.channels}); ++channel) {
      Accumulator others[kLines][kWidth];
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        const auto run = load_other(
            weights[line] + static_cast<Index>(in_weights + times(channel, geometry.other_strides[kInner])),
            geometry);
#pragma unroll
        for (int element = 0; element < kWidth; ++element)
          others[line][element] = shifted(run[element], weights_zero_points[line][element]);
      }
      Accumulator zero_points[kWidth];
#pragma unroll
      for (int element = 0; element < kWidth; ++element)
        zero_points[element] = data_zero_points.at(group + element, image, channel);
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        const Offset position = x + pixel * window_spacing;
        const bool exists = position < static_cast<Offset>(geometry.axes[2].data_size);
        Packed<Data, kWidth> run{};
        if (exists) {
          run = Packed<Data, kWidth>::load_whole(
              data + static_cast<Index>(in_data + times(position, geometry.data_strides[kX]) +
                                        times(channel, geometry.data_strides[kInner])));
        }
#pragma unroll
        for (int index = 0; index < kLines * kWidth; ++index) {
          accumulators[pixel][index / kWidth][index % kWidth] +=
              shifted(run[index % kWidth],
                      kConfig.data_zero_point && exists ? zero_points[index % kWidth] : 0) *
              others[index / kWidth][index % kWidth];
        }
      }
    }
  }

  template <int kAxis>
  void add(Offset in_data, Offset in_weights) {
    const Axis& axis = geometry.axes[kAxis];
    const Window& window = windows[kAxis];
    constexpr int kUnroll = kAxis == 2 && kConfig.has_one_channel && kWidth == 1 ? 4 : 1;
#pragma unroll kUnroll
    for (Index tap = 0; tap < window.taps; ++tap) {
      const Offset position = window.start + times(tap, axis.tap_step);
      const Offset of_tap =
          in_weights + times(window.in_kernel(axis, tap), geometry.other_strides[kSpatial + kAxis]);
      const bool exists = position < static_cast<Offset>(axis.data_size);
      if constexpr (kAxis == 2) {
        if (exists || kPixels > 1) add_tap(in_data, of_tap, position);
      } else if (exists) {
        add<kAxis + 1>(in_data + times(position, geometry.data_strides[kSpatial + kAxis]), of_tap);
      }
    }
  }
};

FP_KERNEL(parameters) {
  if (thread_number() >= parameters.threads) return;
  const Geometry& geometry = parameters.geometry;
  const Loop& loop = parameters.loop;
  Place first = place_of_thread(loop);
  first.at[kInner] *= kLines;
  const int lines = valid_in_run(parameters.lines - first.at[kInner], kLines);

  follow_previous_kernel(parameters.loop);
  Walk walk{.geometry = geometry,
            .data = loop.address<kConfig.data>(),
            .window_spacing = static_cast<Offset>(parameters.window_spacing),
            .group = first.at[kGroup],
            .image = first.at[kOuter],
            .data_zero_points = DataZeroPoints(loop)};
  const OtherZeroPoints zero_points(loop);
#pragma unroll
  for (int line = 0; line < kLines; ++line) {
    const Index own = first.at[kInner] + smaller(line, lines - 1);
    walk.weights[line] = loop.address<kConfig.other>() + own * geometry.other_strides[kOuter];
#pragma unroll
    for (int element = 0; element < kWidth; ++element)
      walk.weights_zero_points[line][element] = zero_points.at(walk.group + element, own);
  }
#pragma unroll
  for (int axis = kConfig.first_axis; axis < 3; ++axis)
    walk.windows[axis] = Window::of(geometry.axes[axis], first.at[kSpatial + axis]);
  Inputs inputs;
  if constexpr (kPixels * kLines == 1) inputs.load(loop, run_at(first));
  walk.add<kConfig.first_axis>(times(first.at[kGroup], geometry.data_strides[kGroup]) +
                                   times(first.at[kOuter], geometry.data_strides[kOuter]),
                               times(first.at[kGroup], geometry.other_strides[kGroup]));
#pragma unroll
  for (int index = 0; index < kPixels * kLines; ++index) {
    Place place = first;
    place.at[kX] += index / kLines * parameters.pixel_spacing;
    place.at[kInner] += index % kLines;
    if (place.at[kX] >= geometry.axes[2].pixels || index % kLines >= lines) continue;
    if constexpr (kPixels * kLines > 1) inputs.load(loop, run_at(place));
    finish_run(loop, run_at(place), inputs, [&](int element) {
      return static_cast<Result>(walk.accumulators[index / kLines][index % kLines][element]);
    });
  }
}
