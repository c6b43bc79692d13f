// How a producer warp brings a tile's scales, zero points and sums into its stages, as f32. They may have any
// type and strides, so they pass through its registers. Under load, memory takes as long to answer as several
// stages last, so it loads those of its next stages too, if it has the registers.
#pragma once

#include "kernels/widening/fragments.cuh"

template <bool kExists, int kLines>
constexpr int kEachLane = kExists ? (kLines + kWarp - 1) / kWarp : 0;

// One kind of factor, for the next kQueued spans of a warp.
template <bool kExists, int kLines, int kQueued>
class FactorQueue {
 public:
  // Lines past the edge read the last.
  void load(int lines, const auto& k_of, const auto& value_of) {
    if constexpr (kExists) {
#pragma unroll
      for (int index = 0; index < kQueued * kEach; ++index)
        values_[index] = value_of(smaller(line_of(index), lines - 1), k_of(index / kEach));
    }
  }

  // Spans past `depth` get zeros.
  template <bool kAreZeroPoints = false>
  void move_to(Factors<kExists, kLines>& factors, int first_span, int depth) {
    constexpr int kMoved = smaller(kQueued, kSpans) * kEach;
    if constexpr (kExists) {
#pragma unroll
      for (int index = 0; index < kMoved; ++index) {
        const int span = first_span + index / kEach;
        f32 value = span * kSpan < depth ? values_[index] : 0;
        if constexpr (kAreZeroPoints)
          value = kSubtracts ? bits_as<f32>(Widener::addend_for(value)) : value * Widener::kUnit;
        if (kLines % kWarp == 0 || line_of(index) < kLines) factors.at[span][line_of(index)] = value;
      }
#pragma unroll
      for (int index = kMoved; index < kQueued * kEach; ++index) values_[index - kMoved] = values_[index];
    }
  }

 private:
  static constexpr int kEach = kEachLane<true, kLines>;
  static int line_of(int index) { return index % kEach * kWarp + threadIdx.x % kWarp; }

  f32 values_[kQueued * kEach];
};

// For a warp that has every kTurns-th stage of one tile.
template <int kTurns>
class FactorLoader {
 public:
  FactorLoader(const Sources& from, const Parameters& parameters)
      : from_(from), parameters_(parameters), loop_(parameters.loop) {}

  void fill(StageFactors& factors, Index k, int depth) {
#pragma unroll 1
    for (int span = 0; span < kSpans; span += kQueued) {
      // K starts anew with each of the weights' terms.
      if (kQueued <= kSpans || stages_ == 0 || k != next_k_) {
        load(k + span * kSpan, factors, span, depth);
        stages_ = kQueued / kSpans;
      }
      if constexpr (!kGoesInTwo) scales_.move_to(factors.scales, span, depth);
      zero_points_.template move_to<true>(factors.zero_points, span, depth);
      src_scales_.move_to(factors.src_scales, span, depth);
      sums_.move_to(factors.sums, span, depth);
    }
    --stages_;
    next_k_ = k + kTurns * kDepth;
  }

 private:
  static constexpr bool kHasScales = static_cast<bool>(kConfig.weights.scales);
  static constexpr bool kHasZeroPoints = static_cast<bool>(kConfig.weights.zero_points);
  static constexpr bool kHasSrcScales = static_cast<bool>(kConfig.src.scales);
  static constexpr bool kHasSums = static_cast<bool>(kConfig.sums);

  static constexpr int kEachSpan = kEachLane<kHasScales, kTileColumns> +
                                   kEachLane<kHasZeroPoints, kTileColumns> +
                                   kEachLane<kHasSrcScales, kTileRows> + kEachLane<kHasSums, kTileRows>;
  static constexpr int kFitting = (kMovesRegisters ? (kTileRows > 64 ? 8 : 16) : 40) / larger(kEachSpan, 1);
  static constexpr int kQueued = kFitting >= 8 ? 8 : kFitting >= 4 ? 4 : kFitting >= 2 ? 2 : 1;
  static constexpr bool kGoesInTwo = kFitting == 0;  // the scales first

  template <Tensor kFirst, Tensor kSecond>
  f32 of_column(int line, Index k, Index matrix, Index k_stride) const {
    const Index group = divide(from_.tile.first_column + line, parameters_.weights.groups[kRank - 1]);
    return element_at<f32>(of_factor<kFirst, kSecond>(loop_),
                           matrix + group * loop_.strides[kFirst.number][kRank - 1] +
                               divide(k, parameters_.weights.k_group) * k_stride);
  }

  void load(Index first, StageFactors& factors, int first_span, int depth) {
    // Spans past the edge read the last.
    const auto k_of = [&](int span) {
      const int ahead = span / kSpans * kTurns * kDepth + span % kSpans * kSpan;
      return first + smaller<Index>(ahead, parameters_.k - 1 - first);
    };
    const int columns = from_.valid_columns(loop_);
    scales_.load(columns, k_of, [&](int line, Index k) {
      return of_column<kConfig.weights.scales, kConfig.up.scales>(line, k, from_.matrix.scales,
                                                                  parameters_.weights.scales_k_stride);
    });
    if constexpr (kGoesInTwo) {
      __syncwarp();
      scales_.move_to(factors.scales, first_span, depth);
    }
    zero_points_.load(columns, k_of, [&](int line, Index k) {
      return of_column<kConfig.weights.zero_points, kConfig.up.zero_points>(
          line, k, from_.matrix.zero_points, parameters_.weights.zero_points_k_stride);
    });
    src_scales_.load(from_.tile.rows, k_of, [&](int row, Index k) {
      return element_at<f32>(
          loop_.address<kConfig.src.scales>(),
          from_.rows[row].scales + divide(k, parameters_.src.k_group) * parameters_.src.scales_k_stride);
    });
    sums_.load(from_.tile.rows, k_of, [&](int row, Index k) {
      return loop_.address<kConfig.sums, f32>()[from_.rows[row].sums + k / kSpan];
    });
    // Otherwise the assembler saves registers by waiting for each load before it starts the next.
    __syncwarp();
  }

  const Sources& from_;
  const Parameters& parameters_;
  const Loop& loop_;
  FactorQueue<kHasScales, kTileColumns, kQueued> scales_;
  FactorQueue<kHasZeroPoints, kTileColumns, kQueued> zero_points_;
  FactorQueue<kHasSrcScales, kTileRows, kQueued> src_scales_;
  FactorQueue<kHasSums, kTileRows, kQueued> sums_;
  int stages_ = 0;  // that are queued
  Index next_k_ = 0;
};
