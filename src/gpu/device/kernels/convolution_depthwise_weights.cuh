// A depthwise convolution's weights gradient. A thread keeps the gradient of its open rows in registers, adds
// up some strips, and stores one part of the sum for every tap. The parts are dst's inner dimension,
// and the loop counts them in place of a row's pixels.
#include "kernels/convolution/strip.cuh"

using TapAccumulators = Accumulator[kConfig.kernel_y][kConfig.kernel_x][kWidth];

inline void add_strip(TapAccumulators& accumulators, const Parameters& parameters, const Place& corner) {
  const Geometry& geometry = parameters.geometry;
  Strip strip(parameters, corner);
  decltype(load_other(nullptr, geometry)) fetched[kColumns] = {};
  const auto fetch = [&](Index row) {
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      if (row >= strip.rows || column >= strip.columns) continue;
      Place place = corner;
      place.at[kY] += row;
      place.at[kX] += column;
      fetched[column] = load_other(
          parameters.loop.address<kConfig.other>() + place.offset(geometry.other_strides), geometry);
    }
  };
  fetch(0);

  Accumulator gradients[kOpen][kColumns][kWidth] = {};
#pragma unroll 1
  for (Index step = 0; step < strip.steps(); ++step) {
    StepValues values;
    strip.advance(values, {});
#pragma unroll
    for (int index = 0; index < kColumns * kWidth; ++index) {
      const int column = index / kWidth;
      const int element = index % kWidth;
#pragma unroll
      for (int age = kOpen - 1; age > 0; --age)
        gradients[age][column][element] = gradients[age - 1][column][element];
      gradients[0][column][element] = to<Accumulator>(fetched[column][element]);
    }
    fetch(step + 1);
#pragma unroll
    for (int age = 0; age < kOpen; ++age) {
      // A gradient of zero would not do for pixels outside the strip, since the data may be infinite.
      if (step < age || step - age >= strip.rows) continue;
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        if (column >= strip.columns) break;
        for_each_product(values, age, column, [&](int tap_y, int tap_x, int element, Accumulator value) {
          accumulators[tap_y][tap_x][element] += value * gradients[age][column][element];
        });
      }
    }
  }
}

FP_KERNEL(parameters) {
  if (thread_number() >= parameters.threads) return;
  Place corner = place_of_thread(parameters.loop);
  const Index part = corner.at[kX];

  follow_previous_kernel(parameters.loop);
  TapAccumulators accumulators = {};
  for (Index strip = part; strip < parameters.strips; strip += parameters.parts) {
    const auto in_grid = Coordinates<3>::of(strip, parameters.strip_grid);
    corner.at[kOuter] = in_grid.at[0];
    corner.at[kY] = in_grid.at[1] * parameters.strip_rows;
    corner.at[kX] = in_grid.at[2] * kColumns;
    add_strip(accumulators, parameters, corner);
  }
#pragma unroll
  for (int tap = 0; tap < kConfig.kernel_y * kConfig.kernel_x; ++tap) {
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
      const Place place{{corner.at[kGroup] + element, corner.at[kInner], 0, tap / kConfig.kernel_x,
                         tap % kConfig.kernel_x, part}};
      *parameters.loop.address<kTensorAt[0]>(place) =
          accumulators[tap / kConfig.kernel_x][tap % kConfig.kernel_x][element];
    }
  }
}
