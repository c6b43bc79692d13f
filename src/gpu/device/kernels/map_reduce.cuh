// A map that also folds some outputs along one axis. A thread stays at one index of all the other axes, which
// the loop counts, and shares the folded one with the other lanes of its block. Blocks split that into parts.
//   along_rows: the folded axis is the inner one, and neighbouring threads are lanes.
//   Otherwise: it is the one before, and neighbouring threads have neighbouring runs.
#include "expression/folds.cuh"

constexpr bool kAlongRows = kConfig.along_rows;
constexpr int kFoldedAxis = kRank - (kAlongRows ? 1 : 2);

template <Tensor kOutput>
struct Total {
  using Folder = FolderOf<kOutput>;
  T values[kAlongRows ? 1 : kWidth];

  Total() {
#pragma unroll
    for (T& value : values) value = Folder::identity();
  }

  void add(const Packed<T, kWidth>& run, int valid) {
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
      T& value = values[kAlongRows ? 0 : element];
      if (!kAlongRows || element < valid) value = Folder::combine(value, run[element]);
    }
  }

  void store(const Loop& loop, const Run& run, int fast_threads, bool stores) {
    fold_lanes<Folder, kOutput.number>(values, kAlongRows ? 1 : fast_threads,
                                       kAlongRows ? fast_threads : kThreads, stores);
    auto* const first = loop.address<kOutput>(run.place);
#pragma unroll
    for (int element = 0; element < (kAlongRows ? 1 : kWidth); ++element) {
      if (stores && element < run.valid)
        first[element * loop.strides[kOutput.number][kRank - 1]] = to<TypeOf<kOutput.type>>(values[element]);
    }
  }
};

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  const int shift = parameters.fast_threads_shift;
  const int fast = static_cast<int>(threadIdx.x) & ((1 << shift) - 1);
  const int slow = static_cast<int>(threadIdx.x) >> shift;
  const int lane = kAlongRows ? fast : slow;
  const int lanes = kAlongRows ? 1 << shift : kThreads >> shift;
  auto part = static_cast<Index>(blockIdx.x);
  const Index own =
      take_remainder(part, parameters.blocks_per_part) * (kThreads / lanes) + (kAlongRows ? slow : fast);
  const bool exists = own < parameters.lines;
  Run start = run_in_row(exists ? own : 0, loop);

#define FP_TOTAL(number) Total<kTensorAt[number]> total##number;
  FP_FOLDED(FP_TOTAL)
  follow_previous_kernel(parameters.loop);
  const Index begin = part * parameters.steps_per_part;
  const Index end = exists ? begin + smaller<Index>(parameters.steps_per_part, parameters.steps - begin) : 0;
#pragma unroll 1
  for (Index first = begin + lane; first < end; first += lanes * kConfig.unroll) {
    Run runs[kConfig.unroll];
    Inputs inputs[kConfig.unroll];
#pragma unroll
    for (int step = 0; step < kConfig.unroll; ++step) {
      if (first + step * lanes >= end) break;
      Run& run = runs[step] = start;
      run.place.at[kFoldedAxis] = (first + step * lanes) * (kAlongRows ? kWidth : 1);
      if (kAlongRows && kWidth > 1) run.valid = valid_in_run(loop.row_length - run.place.inner());
      inputs[step].load(loop, run);
    }
#pragma unroll
    for (int step = 0; step < kConfig.unroll; ++step) {
      if (first + step * lanes >= end) break;
      const Outputs outputs = compute_run(loop, inputs[step], NoResult{});
      if constexpr (!kTensorAt[0].is_index) store_run<kTensorAt[0]>(loop, runs[step], outputs.dst);
      outputs.store_further(loop, runs[step]);
#define FP_ADD(number) total##number.add(outputs.x##number, runs[step].valid);
      FP_FOLDED(FP_ADD)
    }
  }
  start.place.at[kFoldedAxis] = part;
#define FP_STORE_TOTAL(number) total##number.store(loop, start, 1 << shift, exists && lane == 0);
  FP_FOLDED(FP_STORE_TOTAL)
}
