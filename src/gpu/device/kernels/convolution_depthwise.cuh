// A convolution with one or a few summed channels in a group. A thread keeps its weights and the accumulators
// of its open rows in registers. The loop counts pixels in strips.
#include "kernels/convolution/strip.cuh"

struct Weights {
  Accumulator at[kConfig.kernel_y][kConfig.kernel_x][kValues];

  Weights(const Geometry& geometry, const Loop& loop, const Place& corner) {
    const OtherZeroPoints zero_points(loop);
#pragma unroll
    for (int index = 0; index < kConfig.kernel_y * kConfig.kernel_x * kChannels; ++index) {
      const int y = index / kChannels / kConfig.kernel_x;
      const int x = index / kChannels % kConfig.kernel_x;
      const int channel = index % kChannels;
      const Place place{{corner.at[kGroup], corner.at[kInner], 0, y, x, channel}};
      const auto run =
          load_other(loop.address<kConfig.other>() + place.offset(geometry.other_strides), geometry);
#pragma unroll
      for (int element = 0; element < kWidth; ++element)
        at[y][x][channel + element] =
            shifted(run[element], zero_points.at(corner.at[kGroup] + element, corner.at[kInner]));
    }
  }
};

FP_KERNEL(parameters) {
  if (thread_number() >= parameters.threads) return;
  const Loop& loop = parameters.loop;
  Place corner = place_of_thread(loop);
  corner.at[kY] *= parameters.strip_rows;
  corner.at[kX] *= kColumns;

  follow_previous_kernel(parameters.loop);
  Strip strip(parameters, corner);
  const Weights weights(parameters.geometry, loop, corner);
  Accumulator zero_points[kValues];
#pragma unroll
  for (int element = 0; element < kValues; ++element) {
    zero_points[element] = DataZeroPoints(loop).at(corner.at[kGroup] + element / kChannels, corner.at[kOuter],
                                                   element % kChannels);
  }
  Inputs kept{};
  kept.load<Which::repeating>(loop, run_at(corner));

  Accumulator accumulators[kOpen][kColumns][kWidth] = {};
#pragma unroll 1
  for (Index step = 0; step < strip.steps(); ++step) {
    StepValues values;
    strip.advance(values, zero_points);
    const int finished = step >= kOpen - 1 ? strip.columns : 0;
    Run runs[kColumns];
    Inputs inputs[kColumns];
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      runs[column] = run_at(corner);
      runs[column].place.at[kY] += step - (kOpen - 1);
      runs[column].place.at[kX] += column;
      inputs[column] = kept;
      if (column < finished) inputs[column].load<Which::changing>(loop, runs[column]);
    }
    // Oldest first, so that each row's first product also moves its accumulators to their new registers.
#pragma unroll
    for (int age = kOpen - 1; age >= 0; --age) {
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
#pragma unroll
        for (int element = 0; element < kWidth; ++element)
          accumulators[age][column][element] =
              age == 0 ? 0 : accumulators[age == 0 ? 0 : age - 1][column][element];
        for_each_product(values, age, column, [&](int tap_y, int tap_x, int element, Accumulator value) {
          accumulators[age][column][element / kChannels] += value * weights.at[tap_y][tap_x][element];
        });
      }
    }
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      const Outputs outputs = compute_run(loop, inputs[column], [&](int element) {
        return static_cast<Result>(accumulators[kOpen - 1][column][element]);
      });
      if (column < finished) outputs.store(loop, runs[column]);
    }
  }
}
