// The tensors of softmax and normalization. Weights and statistics are loaded once for a row, if they can be.
#pragma once

#include "kernels/rows/prologue.cuh"

using Source = Operand<kConfig.src>;
using DiffDst = Operand<kConfig.diff_dst>;
using DiffWeights = Operand<kConfig.diff_weights>;
using DiffBias = Operand<kConfig.diff_bias>;
using MeanOutput = Operand<kConfig.mean, !kConfig.reads_statistics>;
using VarianceOutput = Operand<kConfig.variance, !kConfig.reads_statistics>;
using States = Operand<kConfig.states>;

inline T inverse_deviation_of(T variance, const Parameters& parameters) {
  return rsqrt(variance + constant<T>(parameters.epsilon));
}

// What the forward pass saved, and the weights.
template <bool kOfRun>
struct Surroundings {
  Operand<kConfig.weights, kConfig.weights_vary == kOfRun> weights;
  Operand<kConfig.mean, kConfig.reads_statistics && kConfig.statistics_vary == kOfRun> mean;
  Operand<kConfig.variance, kConfig.reads_statistics && kConfig.statistics_vary == kOfRun> variance;

  void for_each(const auto& visit) { visit(weights), visit(mean), visit(variance); }
};

struct Known {
  T weight;
  T mean;
  T inverse_deviation;

  template <bool kOfRun>
  static Known from(const Surroundings<kOfRun>& loaded, int element, const Parameters& parameters) {
    return {loaded.weights.at(element, 1), loaded.mean.at(element),
            inverse_deviation_of(loaded.variance.at(element), parameters)};
  }
};

struct KnownRows {
  Known of[kOwnRows];

  explicit KnownRows(const Rows& rows) {
    Surroundings<false> loaded;
    loaded.for_each([&](auto& operand) { operand.load(rows, rows.start); });
    loaded.for_each([&](auto& operand) { operand.complete(rows, rows.start); });
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) of[row] = Known::from(loaded, row, rows.parameters);
  }
};

struct Element {
  T x;
  T g;       // diff_dst
  T weight;  // 1 where it is the same for the whole row
  T mean;
  T inverse_deviation;

  T normalized() const { return (x - mean) * inverse_deviation; }
};

struct Values {
  Source src;
  DiffDst diff_dst;
  Surroundings<true> surroundings;
  Prologue prologue;

  void for_each(const auto& visit) {
    visit(src), visit(diff_dst), surroundings.for_each(visit), prologue.for_each(visit);
  }

  template <int kCount>
  void run_prologue(const Rows& rows, const Position& at) {
    DiffDst::kExists ? prologue.run<kCount>(rows, at, diff_dst) : prologue.run<kCount>(rows, at, src);
  }

  Element at(int element, const Known& row, const Parameters& parameters) const {
    Known own = row;
    if constexpr (kConfig.statistics_vary) own = Known::from(surroundings, element, parameters);
    return {DiffDst::kExists ? src.at(element) : prologue.at(src, element),
            DiffDst::kExists ? prologue.at(diff_dst, element) : 0, surroundings.weights.at(element, 1),
            own.mean, own.inverse_deviation};
  }
};

constexpr int kMostEdgesInLine = 2 * (kConfig.margin + kWidth - 1);
constexpr int kEdges = !kConfig.is_ragged ? 0
                       : kValueRank == 1  ? (kMostEdgesInLine + kLanes - 1) / kLanes
                                          : kConfig.runs;

// The runs that a thread holds at a time, and after them its edges. A block's make one chunk of each row.
struct Chunk {
  static constexpr int kSteps = kConfig.runs + kEdges;

  const Rows& rows;
  Index number;
  Values values[kSteps] = {};

  static constexpr int width_of(int step) { return !kConfig.is_ragged || step < kConfig.runs ? kWidth : 1; }

  static Position position(const Rows& rows, Index number, int step) {
    const Index first = number * (kConfig.runs * kLanes) + own_lane();
    if constexpr (kConfig.is_ragged) {
      // The first chunk of a single line has all its edges.
      if (step >= kConfig.runs)
        return kValueRank == 1 && number > 0 ? Position{} : rows.edge(first, step - kConfig.runs);
    }
    return rows.run(first, step);
  }

  Position position(int step) const { return position(rows, number, step); }

  Chunk(const Rows& rows, Index number) : rows(rows), number(number) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Position at = position(step);
      if (!at.exists) continue;
      if (width_of(step) == kWidth) {
        values[step].for_each([&](auto& operand) { operand.load(rows, at); });
      } else {
        values[step].for_each([&](auto& operand) { operand.load_edge(rows, at); });
      }
    }
  }

  // Before any value is used.
  void complete() {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Position at = position(step);
      if (!at.exists) continue;
      if (step < kConfig.runs) {
        values[step].for_each([&](auto& operand) { operand.complete(rows, at); });
        values[step].run_prologue<kWidth>(rows, at);
      } else {
        values[step].run_prologue<1>(rows, at);
      }
    }
  }

  Element at(int step, int index, const KnownRows& known) const {
    return values[step].at(index, known.of[kAlongRows ? 0 : index], rows.parameters);
  }

  // How many values the thread holds of each of its rows.
  template <int kCounted = kSteps>
  int count() const {
    int total = 0;
#pragma unroll
    for (int step = 0; step < kCounted; ++step)
      total += !position(step).exists ? 0 : kAlongRows ? width_of(step) : 1;
    return total;
  }

  // Calls visit(element, row), where `row` counts the thread's own.
  template <int kVisited = kSteps, class Visit>
  void for_each(const KnownRows& known, const Visit& visit) {
#pragma unroll
    for (int step = 0; step < kVisited; ++step) {
      if (position(step).exists) {
#pragma unroll
        for (int index = 0; index < kWidth; ++index) {
          if (index < width_of(step)) visit(at(step, index, known), kAlongRows ? 0 : index);
        }
      }
      if constexpr (kConfig.unpacks_again) {
        if (step >= kConfig.runs) continue;
        values[step].src.forget_unpacked(static_cast<u32>(rows.parameters.zero));
        values[step].diff_dst.forget_unpacked(static_cast<u32>(rows.parameters.zero));
      }
    }
  }
};
