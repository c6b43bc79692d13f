// Attention and its gradients without tensor cores. A block keeps a few runs of 64 columns of the result.
#include "kernels/attention/scalar_products.cuh"

static_assert(kWidth == kQuad);
using Accumulator = T[kConfig.own][kConfig.runs][kWidth];

// With kSkipsZeros, lines that have no weight may hold anything.
template <bool kSkipsZeros>
void add_slice(const Shared& shared, int first_quad, Accumulator& accumulator) {
#pragma unroll 1
  for (int quad = 0; quad < kSlice / kQuad; ++quad) {
#pragma unroll
    for (int down = 0; down < kConfig.own; ++down) {
      const Quad left = shared.weights.quads[own_line(down)][first_quad + quad];
#pragma unroll
      for (int index = 0; index < kQuad * kConfig.runs; ++index) {
        const T weight = left.at[index / kConfig.runs];
        const Quad right =
            shared.weighted.quads[quad * kQuad + index / kConfig.runs][walked_line(index % kConfig.runs)];
#pragma unroll
        for (int element = 0; element < kWidth; ++element) {
          T& sum = accumulator[down][index % kConfig.runs][element];
          if (!kSkipsZeros || weight != 0) sum = fma(weight, right.at[element], sum);
        }
      }
    }
  }
}

// The last barriers of `multiply_lines` lie between this and the weights' earlier readers.
template <Tensor kTensor>
void add_weighted(const Task& task, Shared& shared, const Walk& walk, const Products& weights,
                  Accumulator& accumulator) {
  Fetched<kTensor, !kOwnsKeys, kSlice, kColumns> weighted;
  const auto fetch = [&](int line) {
    weighted.fetch(task, walk.first + line, walk.end, task.chunk * kColumns,
                   task.parameters.loop.row_length.value);
  };
#pragma unroll
  for (int down = 0; down < kConfig.own; ++down) {
#pragma unroll
    for (int across = 0; across < kConfig.walked; ++across)
      shared.weights.at(own_line(down), walked_line(across)) = weights[down][across];
  }
  fetch(0);
  for (int line = 0; line < kWalked && walk.first + line < walk.end; line += kSlice) {
    __syncthreads();
    weighted.publish(shared.weighted);
    __syncthreads();
    if (line + kSlice < kWalked) fetch(line + kSlice);
    if ((kHasBand || kConfig.mask) && walk.is_partial()) {
      add_slice<true>(shared, line / kQuad, accumulator);
    } else {
      add_slice<false>(shared, line / kQuad, accumulator);
    }
  }
}

// Makes one row's scores weights, and its output so far relative to the same maximum.
inline void weigh(const Task& task, const Walk& walk, LineScores& scores, RowSums& sums,
                  T (&accumulator)[kConfig.runs][kWidth]) {
  T highest = sums.maximum;
#pragma unroll
  for (const T score : scores.values) highest = fmax(highest, score);
  highest = max_across<kSide>(highest);
  const T correction = weight_of(sums.maximum, offset_for(highest));
  sums.maximum = highest;
  sums.total *= correction;
#pragma unroll
  for (int across = 0; across < kConfig.walked; ++across) {
    T& weight = scores.values[across];
    sums.total += weight = weight_of(weight, offset_for(highest));
    if (!scores.is_kept[across]) weight = 0;
    if constexpr (kConfig.value_scales_vary) {
      const int key = walk.first + walked_line(across);
      if (weight != 0 && key < walk.end) weight *= *task.line<kConfig.value_scales, true>(key);
    }
  }
#pragma unroll
  for (int index = 0; index < kConfig.runs * kWidth; ++index)
    accumulator[index / kWidth][index % kWidth] *= correction;
}

FP_KERNEL(parameters) {
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory<kSharedBytes>());
  follow_previous_kernel(parameters.loop);
  const Task task(parameters);
  if (task.is_idle()) return;
  if (threadIdx.x < kWarp) task.check_pages();
  Accumulator accumulator = {};
  RowSums sums[kConfig.own];

  for (Walk walk = Walk::of(task); walk.has_step(); walk.advance(task)) {
    Products weights = {};
    Products diff_scores = {};
    multiply_step(task, shared, walk, weights, diff_scores);
#pragma unroll
    for (int down = 0; down < kConfig.own; ++down) {
      LineScores scores(task, shared, walk, down, weights[down]);
      if constexpr (kPass == Pass::forward) {
        weigh(task, walk, scores, sums[down], accumulator[down]);
      } else {
        scores.differentiate(task, walk, down, diff_scores[down], sums[down]);
      }
#pragma unroll
      for (int across = 0; across < kConfig.walked; ++across) {
        weights[down][across] =
            kNeedsDiffScores ? diff_scores[down][across] * scores.cap_slopes[across] : scores.values[across];
      }
    }
    constexpr Tensor kWeighted = kAccumulatesV ? (kOwnsKeys ? kConfig.diff_dst : kConfig.value)
                                 : kOwnsKeys   ? kConfig.query
                                               : kConfig.key;
    add_weighted<kWeighted>(task, shared, walk, weights, accumulator);
  }

  // The results wait in the thread's own quads of shared memory, so that the epilogue is compiled once.
  T scales[kConfig.own];
#pragma unroll
  for (int down = 0; down < kConfig.own; ++down) {
    const int own = task.tile * kOwn + own_line(down);
    RowSums& of_row = sums[down];
    if (kPass == Pass::forward || (kAddsMask && !kOwnsKeys)) of_row.total = sum_across<kSide>(of_row.total);
    of_row.slope_term = kConfig.slope_terms ? sum_across<kSide>(of_row.slope_term) : 0;
    scales[down] = kOwnsKeys ? close_key(task, own, kAccumulatesV)
                             : close_row(task, own, of_row, threadIdx.x % kSide == 0);
  }
  __syncthreads();
  Quad* results = reinterpret_cast<Quad*>(&shared) + threadIdx.x;
  static_assert(kConfig.own * kConfig.runs * kThreads * sizeof(Quad) <= kSharedBytes);
#pragma unroll
  for (int index = 0; index < kConfig.own * kConfig.runs; ++index) {
#pragma unroll
    for (int element = 0; element < kWidth; ++element)
      results[index * kThreads].at[element] = scaled_or_zero(
          accumulator[index / kConfig.runs][index % kConfig.runs][element], scales[index / kConfig.runs]);
  }
#pragma unroll 1
  for (int index = 0; index < kConfig.own * kConfig.runs; ++index) {
    deliver(task, task.tile * kOwn + own_line(index / kConfig.runs),
            task.chunk * kColumns + walked_line(index % kConfig.runs) * kWidth, results[index * kThreads].at);
  }
}
