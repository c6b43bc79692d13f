// Attention's scores without tensor cores, on any types, strides and depths. The threads form a square of 16
// x 16, and each has some own lines against some walked ones. The products go through shared memory in
// slices.
#pragma once

#include "kernels/attention/results.cuh"
#include "kernels/attention/steps.cuh"

constexpr int kOwn = kSide * kConfig.own;
constexpr int kWalked = kSide * kConfig.walked;
constexpr int kQuad = 4;
constexpr int kColumns = kSide * kQuad * kConfig.runs;
using Walk = Steps<kOwn, kWalked>;
constexpr int kRows = kOwnsKeys ? kWalked : kOwn;
constexpr int kKeyWords = ((kOwnsKeys ? kOwn : kWalked) + 31) / 32;

struct alignas(16) Quad {
  T at[kQuad];
};

// The padding puts the quads of eight neighbouring lines in different banks.
template <int kLines, int kLength>
struct Matrix {
  Quad quads[kLines][kLength / kQuad + 1];

  T& at(int line, int column) { return quads[line][column / kQuad].at[column % kQuad]; }
};

struct Shared {
  Matrix<kOwn, kWalked> weights;
  union {
    struct {
      Matrix<kOwn, kSlice> own;
      Matrix<kWalked, kSlice> walked;
    } operands;
    Matrix<kSlice, kColumns> weighted;
  };
  u32 kept[kConfig.has_dropout ? kRows * kKeyWords : 1];
};
static_assert(sizeof(Shared) <= kSharedBytes);

// A part of a tensor on its way from memory, as it is, so that nothing waits for it yet. What lies past `end`
// or the depth is 0.
template <Tensor kTensor, bool kOfKeys, int kLines, int kLength>
struct Fetched {
  using Type = TypeOf<kTensor.type>;
  static constexpr int kLoads = kLines * kLength / kThreads;
  Type values[kLoads];

  static int line_of(int load) { return load * (kThreads / kLength) + threadIdx.x / kLength; }

  void fetch(const Task& task, int first, int end, int first_column, s64 depth) {
    const int column = first_column + threadIdx.x % kLength;
    const Type* top =
        task.lines<kTensor, kOfKeys>() + (column < depth ? column : 0) * task.stride<kTensor>(3);
    const int line = first + line_of(0);
    const int lines_left = column < depth ? end - line : 0;
    constexpr int kStep = kThreads / kLength;
    if constexpr (kOfKeys ? !kConfig.page_table : !kConfig.is_grouped) {
      const s64 step = s64{task.stride<kTensor>(2)} * kStep;
      top += s64{task.stride<kTensor>(2)} * line;
#pragma unroll
      for (int load = 0; load < kLoads; ++load, top += step)
        values[load] = load * kStep < lines_left ? *top : Type{};
    } else {
#pragma unroll
      for (int load = 0; load < kLoads; ++load)
        values[load] = load * kStep < lines_left
                           ? top[task.offset_of_line<kTensor, kOfKeys>(line + load * kStep)]
                           : Type{};
    }
  }
  void publish(Matrix<kLines, kLength>& matrix) const {
#pragma unroll
    for (int load = 0; load < kLoads; ++load)
      matrix.at(line_of(load), threadIdx.x % kLength) = to<T>(values[load]);
  }
};

inline int own_line(int index) { return threadIdx.x / kSide * kConfig.own + index; }
inline int walked_line(int index) { return index * kSide + threadIdx.x % kSide; }

using Products = T[kConfig.own][kConfig.walked];

// The product of two tensors, of which one has rows and the other keys.
template <Tensor kOfRows, Tensor kOfKeys>
void multiply_lines(const Task& task, Shared& shared, int first, int end, s64 depth, Products& products) {
  Fetched<kOwnsKeys ? kOfKeys : kOfRows, kOwnsKeys, kOwn, kSlice> own;
  Fetched<kOwnsKeys ? kOfRows : kOfKeys, !kOwnsKeys, kWalked, kSlice> walked;
  const auto fetch = [&](int column) {
    own.fetch(task, task.tile * kOwn, kOwnsKeys ? task.length : task.rows(), column, depth);
    walked.fetch(task, first, end, column, depth);
  };
  fetch(0);
  for (int column = 0; column < depth; column += kSlice) {
    __syncthreads();
    own.publish(shared.operands.own);
    walked.publish(shared.operands.walked);
    __syncthreads();
    if (column + kSlice < depth) fetch(column + kSlice);
#pragma unroll 2
    for (int quad = 0; quad < kSlice / kQuad; ++quad) {
#pragma unroll
      for (int across = 0; across < kConfig.walked; ++across) {
        const Quad right = shared.operands.walked.quads[walked_line(across)][quad];
#pragma unroll
        for (int down = 0; down < kConfig.own; ++down) {
          const Quad left = shared.operands.own.quads[own_line(down)][quad];
#pragma unroll
          for (int step = 0; step < kQuad; ++step) products[down][across] += left.at[step] * right.at[step];
        }
      }
    }
  }
}

// One step, for one of a thread's own lines.
struct LineScores {
  T values[kConfig.walked];
  T cap_slopes[kConfig.walked];
  T distances[kConfig.walked];
  bool is_kept[kConfig.walked];

  // Hidden ones are -inf.
  LineScores(const Task& task, const Shared& shared, const Walk& walk, int down,
             const T (&products)[kConfig.walked]) {
    const int own = task.tile * kOwn + own_line(down);
    const Sight sight = task.sight_of(own);
#pragma unroll
    for (int across = 0; across < kConfig.walked; ++across) {
      const int walked = walk.first + walked_line(across);
      const int row = kOwnsKeys ? walked : own;
      const int key = kOwnsKeys ? own : walked;
      const bool meet = sight.has(walked) && (!kConfig.mask || row < task.rows());
      T product = products[across];
      if constexpr (kConfig.key_scales) product *= meet ? *task.line<kConfig.key_scales, true>(key) : 0;
      const Score score = score_of(task.parameters, product);
      const Bias bias(task, row, key);
      T value = bias.added_to(score.value, 0);
      if (meet && (walk.mask_hides() || walk.mask_adds())) value = masked(value, 1, mask_at(task, row, key));
      values[across] = meet ? value : minus_infinity();
      cap_slopes[across] = score.cap_slope;
      distances[across] = bias.distance(0);
      const int row_line = kOwnsKeys ? walked_line(across) : own_line(down);
      const int key_line = kOwnsKeys ? own_line(down) : walked_line(across);
      is_kept[across] = !kConfig.has_dropout ||
                        (shared.kept[row_line * kKeyWords + key_line / 32] >> key_line % 32 & 1) != 0;
    }
  }

  // For the gradient: the values become weights, and the products of diff_dst and the values diff_scores.
  void differentiate(const Task& task, const Walk& walk, int down, T (&diff_scores)[kConfig.walked],
                     RowSums& sums) {
#pragma unroll
    for (int across = 0; across < kConfig.walked; ++across) {
      const int row = kOwnsKeys ? walk.first + walked_line(across) : task.tile * kOwn + own_line(down);
      const RowStatistics of_row = task.statistics()[smaller(row, task.rows() - 1)];
      const bool is_hidden = kMayHide && values[across] == minus_infinity();
      const T weight = is_hidden ? 0 : corrected(weight_of(values[across], of_row.offset), of_row);
      const T diff_weight = is_kept[across] ? diff_scores[across] * keep_scale(task.parameters) : 0;
      diff_scores[across] = is_hidden ? 0 : weight * (diff_weight - of_row.delta);
      values[across] = is_kept[across] ? weight : 0;
      sums.total += weight;
      sums.slope_term += diff_scores[across] * distances[across];
    }
  }
};

// The products of queries and keys, and of diff_dst and the values. Their barriers also publish dropout's
// bits.
inline void multiply_step(const Task& task, Shared& shared, const Walk& walk, Products& products,
                          Products& diff_weights) {
  if constexpr (kConfig.has_dropout) {
    const int first_row = kOwnsKeys ? walk.first : task.tile * kOwn;
    const int first_key = kOwnsKeys ? task.tile * kOwn : walk.first;
#pragma unroll 1
    for (int word = threadIdx.x; word < kRows * kKeyWords; word += kThreads)
      shared.kept[word] = kept_keys(task, first_row + word / kKeyWords, first_key + word % kKeyWords * 32);
  }
  const Parameters& parameters = task.parameters;
  multiply_lines<kConfig.query, kConfig.key>(task, shared, walk.first, walk.end, parameters.depth.value,
                                             products);
  if constexpr (kNeedsDiffScores)
    multiply_lines<kConfig.diff_dst, kConfig.value>(task, shared, walk.first, walk.end,
                                                    parameters.value_depth.value, diff_weights);
}
