// The walk of a depthwise kernel's thread: down a strip of kColumns pixels, reading each row of data once. A
// step reads the rows that a stride passes over, which belong to kOpen rows of pixels: the newest meets them
// with its first taps, and the oldest with its last. The kernel's sizes and strides are known at compile
// time.
#pragma once

#include "kernels/convolution/groups.cuh"

constexpr int kColumns = kConfig.columns;
constexpr int kSpan = (kColumns - 1) * kConfig.stride_x + kConfig.kernel_x;
constexpr int kOpen = (kConfig.kernel_y + kConfig.stride_y - 1) / kConfig.stride_y;
constexpr int kStepRows = kConfig.stride_y < kConfig.kernel_y ? kConfig.stride_y : kConfig.kernel_y;
// Registers hold too few loads to keep the memory busy, so this many further steps are on their way into L2.
constexpr int kStepsAhead = (4 + kStepRows - 1) / kStepRows;

// A position has a value for each group of the run, or for each summed channel of one group.
constexpr int kChannels = kConfig.channels;
constexpr int kValues = kWidth * kChannels;
using StepValues = Accumulator[kStepRows][kSpan][kValues];

struct Strip {
  const Geometry& geometry;
  const Data* data;
  Offset image;
  Index rows;  // of pixels
  int columns;
  Offset y;  // in the data, of the step that has been fetched
  Offset y_limit;
  Offset x;
  Either<kConfig.reads_vectors, Packed<Data, kValues>, Spread<Data, kValues>> fetched[kStepRows][kSpan];

  // `corner` is its first pixel.
  Strip(const Parameters& parameters, const Place& corner)
      : geometry(parameters.geometry),
        data(parameters.loop.address<kConfig.data>()),
        image(corner.offset<kSpatial>(geometry.data_strides)),
        rows(smaller<Index>(parameters.strip_rows, geometry.axes[1].pixels - corner.at[kY])),
        columns(valid_in_run(geometry.axes[2].pixels - corner.at[kX], kColumns)),
        y(Window::of(geometry.axes[1], corner.at[kY]).start),
        y_limit(clamp<Index>(static_cast<Index>(y) + (rows - 1) * kConfig.stride_y + kConfig.kernel_y, 0,
                             geometry.axes[1].data_size)),
        x(Window::of(geometry.axes[2], corner.at[kX]).start) {
    fetch();
#pragma unroll
    for (int ahead = 1; ahead <= kStepsAhead; ++ahead) prefetch(ahead);
  }

  Index steps() const { return rows + kOpen - 1; }
  bool has(int row, int column) const {
    return y + row < y_limit && x + column < static_cast<Offset>(geometry.axes[2].data_size);
  }

  const Data* address(int row, int column) const {
    const Offset first =
        image + times(y + row, geometry.data_strides[kY]) + times(x, geometry.data_strides[kX]);
    return data + static_cast<Index>(first + times(column, geometry.data_strides[kX]));
  }

  template <class Values>
  void load(Values& run, const Data* first) const {
    if constexpr (kConfig.reads_vectors) {
      run = Values::load_whole(first);
    } else {
      run =
          Values::load(first, kValues, [&](int channel) { return channel * geometry.data_strides[kInner]; });
    }
  }

  void fetch() {
#pragma unroll
    for (int row = 0; row < kStepRows; ++row) {
#pragma unroll
      for (int column = 0; column < kSpan; ++column) {
        fetched[row][column] = {};
        if (has(row, column)) load(fetched[row][column], address(row, column));
      }
    }
  }

  // The columns at the sides are left to the neighbouring strips. With channels first, one stands for all.
  void prefetch(int ahead) const {
    constexpr int kOwn = kConfig.channels_first                ? 1
                         : kColumns * kConfig.stride_x < kSpan ? kColumns * kConfig.stride_x
                                                               : kSpan;
#pragma unroll
    for (int row = ahead * kConfig.stride_y; row < ahead * kConfig.stride_y + kStepRows; ++row) {
#pragma unroll
      for (int column = (kSpan - kOwn + 1) / 2; column < (kSpan + kOwn + 1) / 2; ++column) {
        if (has(row, column)) prefetch_to_l2(address(row, column));
      }
    }
  }

  // Gives this step's values, and starts the next one's on their way.
  void advance(StepValues& values, const Accumulator (&zero_points)[kValues]) {
#pragma unroll
    for (int row = 0; row < kStepRows; ++row) {
#pragma unroll
      for (int column = 0; column < kSpan; ++column) {
        const bool shifts = kConfig.data_zero_point && has(row, column);
#pragma unroll
        for (int element = 0; element < kValues; ++element)
          values[row][column][element] =
              shifted(fetched[row][column][element], shifts ? zero_points[element] : 0);
      }
    }
    y += kConfig.stride_y;
    fetch();
    prefetch(kStepsAhead);
  }
};

// Calls `use(tap_y, tap_x, element, value)` for what a pixel of an open row meets in this step. Age 0 is the
// newest.
template <class Use>
void for_each_product(const StepValues& values, int age, int column, const Use& use) {
#pragma unroll
  for (int row = 0; row < kStepRows; ++row) {
    if (age * kConfig.stride_y + row >= kConfig.kernel_y) break;
#pragma unroll
    for (int tap = 0; tap < kConfig.kernel_x; ++tap) {
#pragma unroll
      for (int element = 0; element < kValues; ++element)
        use(age * kConfig.stride_y + row, tap, element,
            values[row][column * kConfig.stride_x + tap][element]);
    }
  }
}
