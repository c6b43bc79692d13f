// From a step's scores to its weights and diff_scores, on tensor cores. statistics_at(line, column) gives a
// score's RowStatistics. On a partial step, what is hidden becomes 0 even beside a NaN.
#pragma once

#include "kernels/attention/scores.cuh"

// For a thread's own lines.
struct GradientSums {
  static constexpr bool kMayOverflow = kSame<Half, f16> && kNeedsDiffScores;

  RowSums rows[kLinesEach];
  // diff_scores are multiplied by 2^-shift, so that f16 holds them. It only grows, like a softmax's maximum.
  int shifts[kLinesEach] = {};

  template <class StatisticsAt>
  void weigh(bool is_partial, StepScores& step, const StatisticsAt& statistics_at) {
    const auto weight_at = [&](f32 score, int line, int column) {
      const RowStatistics row = statistics_at(line, column);
      return corrected(weight_of(fmaf(score, step.unit, -row.offset), 0.0F), row);
    };
    if (is_partial) {
      step.values.for_each([&](f32& value, int line, int column) {
        const f32 weight = weight_at(value, line, column);
        value = value == minus_infinity() ? 0 : weight;
      });
    } else {
      step.values.for_each([&](f32& value, int line, int column) { value = weight_at(value, line, column); });
    }
    if constexpr (kAddsMask && kPass == Pass::for_query)
      step.values.for_each([&](f32& value, int line, int) { rows[line].total += value; });
    // diff_scores need the weights that are dropped too, which carry that in their signs until then.
    if constexpr (kConfig.has_dropout) {
      step.kept.for_each([&](bool is_kept, int line, int column) {
        f32& weight = step.values(line, column);
        if (!is_kept) weight = kNeedsDiffScores ? -weight : 0;
      });
    }
  }

  // Takes the products of diff_dst and the values to diff_scores, before the softcap's slope.
  template <bool kIsPartial, class LazyTask, class StatisticsAt>
  void differentiate(const LazyTask& task, const Walk& walk, StepScores& step, Scores& diff_scores,
                     const StatisticsAt& statistics_at) {
    const f32 scale = keep_scale(task.parameters);
    diff_scores.for_each([&](f32& value, int line, int column) {
      f32& weight = step.values(line, column);
      const f32 delta = statistics_at(line, column).delta;
      value = kConfig.has_dropout ? fabsf(weight) * fmaf(weight > 0 ? value : 0, scale, -delta)
                                  : weight * (value - delta);
      if (kIsPartial && weight == 0) value = 0;
      if (kConfig.has_dropout) weight = max_or_nan(weight, 0);
    });
    if constexpr (kConfig.slope_terms) {
      for_each_biased(task, walk, [&](int line, int column, const Bias& bias, int key) {
        rows[line].slope_term += diff_scores(line, column) * bias.distance(key);
      });
    }
  }

  // Readies diff_scores to be rounded and multiplied, and gives what the sums so far must be multiplied by.
  void fit(const StepScores& step, Scores& diff_scores, f32 (&corrections)[kLinesEach]) {
    if constexpr (kConfig.has_softcap)
      diff_scores.for_each([&](f32& value, int line, int column) { value *= step.cap_slopes(line, column); });
    if constexpr (kMayOverflow) {
      constexpr int kHighestExponent = 14;
      f32 largest[kLinesEach] = {};
      diff_scores.for_each(
          [&](f32& value, int line, int) { largest[line] = fmax(largest[line], fabsf(value)); });
      bool is_scaled = false;
#pragma unroll
      for (int line = 0; line < kLinesEach; ++line) {
        is_scaled = is_scaled || shifts[line] != 0 || largest[line] >= 2 << kHighestExponent;
        corrections[line] = 1;
      }
      if (!in_any_lane(is_scaled)) return;
#pragma unroll
      for (int line = 0; line < kLinesEach; ++line) {
        const int exponent = (bits_as<int>(max_across<4>(largest[line])) >> 23) - 127;
        const int shift = larger(shifts[line], exponent - kHighestExponent);
        corrections[line] = power_of_two(shifts[line] - shift);
        shifts[line] = shift;
      }
      diff_scores.for_each([&](f32& value, int line, int) { value *= power_of_two(-shifts[line]); });
    }
  }

  f32 close(const Task& task, int line, bool is_diff_value) const {
    return close_line(task, line, rows[line], is_diff_value) *
           (kMayOverflow && !is_diff_value ? power_of_two(shifts[line]) : 1);
  }

 private:
  static f32 power_of_two(int exponent) { return bits_as<f32>((127 + exponent) << 23); }
};
