// Wide kernels over few channels. The loop counts segments of the result's rows, each of one line. For each
// row of the kernel, a block brings its segments' data and weights into shared memory. A thread then slides
// the taps over neighbouring pixels, so that one read serves all of them.
#include "kernels/convolution/groups.cuh"

constexpr int kPixels = kConfig.pixels;
constexpr int kLanes = kConfig.lanes;
constexpr int kSegments = kThreads / kLanes;
constexpr int kChunk = 16;  // of taps
constexpr int kOverlap = (kPixels - 1) * kConfig.stride;

struct Shared {
  alignas(16) Accumulator weights[kSegments][kConfig.weights_pitch()];
  Accumulator data[kSegments][kConfig.data_pitch()];  // and at last the results
};

// One row of taps, and what a segment meets of it.
struct Row {
  Offset in_data, in_weights;
  Offset left, width;  // The width is 0 in the padding.
  Accumulator data_zero_point, weights_zero_point;
};

// No load is in a branch, so that all of a turn's are on their way at once.
inline void stage(Accumulator* data, Accumulator* weights, int lane, const Row& row,
                  const Parameters& parameters) {
  constexpr int kSpan = kConfig.span();
  constexpr int kAtOnce = kSpan < 20 * kLanes ? (kSpan + kLanes - 1) / kLanes : 16;
  const Loop& loop = parameters.loop;
#pragma unroll 1
  for (int turn = 0; turn < kSpan; turn += kAtOnce * kLanes) {
    Data values[kAtOnce];
    Other taps[kAtOnce];
#pragma unroll
    for (int index = 0; index < kAtOnce; ++index) {
      const int at = turn + index * kLanes + lane;
      const Offset offset = row.in_data + times(row.left + at, parameters.geometry.data_strides[kX]);
      values[index] =
          loop.address<kConfig.data>()[static_cast<Index>(row.left + at < row.width ? offset : 0)];
      if (index * kLanes >= kConfig.taps) continue;
      const Offset tap = times(smaller(at, kConfig.taps - 1), parameters.geometry.other_strides[kX]);
      taps[index] = loop.address<kConfig.other>()[static_cast<Index>(row.in_weights + tap)];
    }
#pragma unroll
    for (int index = 0; index < kAtOnce; ++index) {
      const int at = turn + index * kLanes + lane;
      if (at < kSpan) data[at] = row.left + at < row.width ? shifted(values[index], row.data_zero_point) : 0;
      if (index * kLanes < kConfig.taps && at < kConfig.taps)
        weights[at] = shifted(taps[index], row.weights_zero_point);
    }
  }
}

template <int kTaps>
void slide(Accumulator (&sums)[kPixels], Accumulator (&window)[kOverlap + kChunk], const Accumulator* data,
           const Accumulator* weights) {
#pragma unroll
  for (int index = 0; index < kTaps; ++index) window[kOverlap + index] = data[kOverlap + index];
#pragma unroll
  for (int index = 0; index < kTaps * kPixels; ++index)
    sums[index % kPixels] +=
        window[index % kPixels * kConfig.stride + index / kPixels] * weights[index / kPixels];
#pragma unroll
  for (int index = 0; index < kOverlap; ++index) window[index] = window[kTaps + index];
}

inline void add_row(Accumulator (&sums)[kPixels], const Accumulator* data, const Accumulator* weights) {
  Accumulator window[kOverlap + kChunk];
#pragma unroll
  for (int index = 0; index < kOverlap; ++index) window[index] = data[index];
  int tap = 0;
#pragma unroll 1
  for (; tap + kChunk <= kConfig.taps; tap += kChunk) slide<kChunk>(sums, window, data + tap, weights + tap);
  slide<kConfig.taps % kChunk>(sums, window, data + tap, weights + tap);
}

FP_KERNEL(parameters) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<sizeof(Shared)>());
  const Geometry& geometry = parameters.geometry;
  const Loop& loop = parameters.loop;
  // A thread moves values for one segment, so that neighbours meet neighbours, and may compute for another.
  const int computed = threadIdx.x / kLanes;
  const int first_pixel = threadIdx.x % kLanes * kPixels;
  const int moved = kConfig.channels_first ? computed : threadIdx.x % kSegments;
  const int lane = kConfig.channels_first ? threadIdx.x % kLanes : threadIdx.x / kSegments;
  const Index number = static_cast<Index>(blockIdx.x) * kSegments + moved;
  Place place = place_of_thread(loop, smaller<Index>(number, parameters.threads - 1));
  place.at[kX] *= kConfig.segment();

  follow_previous_kernel(parameters.loop);
  Inputs kept{};
  kept.load<Which::repeating>(loop, run_at(place));
  const Offset left = Window::of(geometry.axes[2], place.at[kX]).start;
  Accumulator sums[kPixels] = {};
#pragma unroll 1
  for (Index row = 0; row < geometry.channels * geometry.axes[0].kernel * geometry.axes[1].kernel; ++row) {
    Offset in_data = times(place.at[kGroup], geometry.data_strides[kGroup]) +
                     times(place.at[kOuter], geometry.data_strides[kOuter]);
    Offset in_weights = times(place.at[kGroup], geometry.other_strides[kGroup]) +
                        times(place.at[kInner], geometry.other_strides[kOuter]);
    Offset width = geometry.axes[2].data_size;
    Index rest = row;
#pragma unroll
    for (int axis = 1; axis >= kConfig.first_axis; --axis) {
      const Axis& along = geometry.axes[axis];
      const Index tap = take_remainder(rest, along.taps[0]);
      const Offset position = Window::of(along, place.at[kSpatial + axis]).start + times(tap, along.tap_step);
      if (position >= static_cast<Offset>(along.data_size)) width = 0;
      in_data += times(position, geometry.data_strides[kSpatial + axis]);
      in_weights += times(tap, geometry.other_strides[kSpatial + axis]);
    }
    in_data += times(rest, geometry.data_strides[kInner]);
    in_weights += times(rest, geometry.other_strides[kInner]);
    stage(
        shared.data[moved], shared.weights[moved], lane,
        {in_data, in_weights, left, width, DataZeroPoints(loop).at(place.at[kGroup], place.at[kOuter], rest),
         OtherZeroPoints(loop).at(place.at[kGroup], place.at[kInner])},
        parameters);
    __syncthreads();
    add_row(sums, shared.data[computed] + first_pixel * kConfig.stride, shared.weights[computed]);
    __syncthreads();
  }
#pragma unroll
  for (int index = 0; index < kPixels; ++index) shared.data[computed][first_pixel + index] = sums[index];
  __syncthreads();
  if (number >= parameters.threads) return;
  const Index remaining = geometry.axes[2].pixels - place.at[kX];
#pragma unroll kConfig.finished_at_once
  for (int index = 0; index < kPixels; ++index) {
    const int pixel = index * kLanes + lane;
    if (pixel >= remaining) break;
    Run run = run_at(place);
    run.place.at[kX] += pixel;
    Inputs inputs = kept;
    inputs.load<Which::changing>(loop, run);
    finish_run(loop, run, inputs, [&](int) { return static_cast<Result>(shared.data[moved][pixel]); });
  }
}
