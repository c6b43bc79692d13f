// Takes the accumulators of Hopper's attention to memory, straight from the registers.
#pragma once

#include "kernels/attention/hopper_consumer.cuh"

// Two neighbouring lanes swap halves of 16 columns, so that each has a run of 4.
inline int run_column(int run) { return 16 * run + threadIdx.x % 2 * 8 + (threadIdx.x & 2) * 2; }

template <int kLength>
void gather_runs(const Accumulator<kLength>& accumulator, int line, f32 scale,
                 f32 (&runs)[kLength / 16][kWidth]) {
  const bool is_odd = threadIdx.x % 2 != 0;
#pragma unroll
  for (int index = 0; index < kLength / 8; ++index) {
    const f32 left = accumulator(line, index / 2 * 4 + index % 2) * scale;
    const f32 right = accumulator(line, index / 2 * 4 + index % 2 + 2) * scale;
    const f32 received = shuffle_across(is_odd ? left : right, 1);
    runs[index / 2][index % 2] = is_odd ? received : left;
    runs[index / 2][index % 2 + 2] = is_odd ? right : received;
  }
  if (!in_any_lane(clears(scale))) return;
#pragma unroll
  for (int index = 0; index < kLength / 4; ++index)
    runs[index / kWidth][index % kWidth] = clears(scale) ? 0 : runs[index / kWidth][index % kWidth];
}

// Takes one line's runs to the epilogue or the partial sums, or else to diff_value.
template <bool kToDiffValue, int kRuns>
void finish_line(const Task& task, int own, const f32 (&runs)[kRuns][kWidth]) {
  // Loads do not pass stores, so those of many runs go first.
  constexpr int kAtOnce = sizeof(Inputs) > kConfig.input_bytes ? 1 : kConfig.input_bytes / sizeof(Inputs);
  const Loop& loop = task.parameters.loop;
  const int columns = kToDiffValue ? task.parameters.value_depth : loop.row_length;
  const auto exists = [&](int run) { return run < kRuns - 1 || (run < kRuns && run_column(run) < columns); };
  const auto run_at = [&](int run) {
    return Run{.place = place_of(task, own, run_column(run)), .valid = kWidth};
  };
#pragma unroll
  for (int begin = 0; begin < kRuns; begin += kAtOnce) {
    Inputs inputs[kAtOnce < kRuns ? kAtOnce : kRuns];
#pragma unroll
    for (int run = begin; run < begin + kAtOnce && run < kRuns; ++run) {
      if (exists(run)) inputs[run - begin].load(loop, run_at(run));
    }
#pragma unroll
    for (int run = begin; run < begin + kAtOnce && run < kRuns; ++run) {
      if (!exists(run)) continue;
      if constexpr (kToDiffValue) {
        store_diff_value(task, own, run_column(run), runs[run]);
      } else if constexpr (kConfig.partials) {
        deliver(task, own, run_column(run), runs[run]);
      } else {
        finish_run(loop, run_at(run), inputs[run - begin], [&](int element) { return runs[run][element]; });
      }
    }
  }
}

template <bool kToDiffValue, int kLength, class ScaleOf>
void finish_task(const Task& task, const Accumulator<kLength>& accumulator, const ScaleOf& scale_of) {
  f32 scales[kLinesEach];
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) scales[line] = scale_of(line);
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) {
    f32 runs[kLength / 16][kWidth];
    gather_runs(accumulator, line, scales[line], runs);
    const int own = own_number(task, line);
    if (is_used(line) && own < task.own_lines()) finish_line<kToDiffValue>(task, own, runs);
  }
}
