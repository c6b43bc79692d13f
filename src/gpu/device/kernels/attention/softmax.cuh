// The forward pass's online softmax over a thread's rows, on tensor cores.
#pragma once

#include "kernels/attention/scores.cuh"

struct OnlineSoftmax {
  RowSums rows[kLinesEach];

  // Makes the scores weights, and gives what the output so far must be multiplied by. A maximum only moves
  // when a score is well above it, so most corrections are 1.
  void weigh(StepScores& step, f32 (&corrections)[kLinesEach]) {
    constexpr f32 kSlack = 5 * kScoreUnit;
    constexpr f32 kToBaseTwo = kLog2e / kScoreUnit;
    Scores& scores = step.values;
    f32 unit = step.unit;
    f32 offsets[kLinesEach];
    f32 largest_offset = 0;
#pragma unroll
    for (int line = 0; line < kLinesEach; ++line) {
      f32& maximum = rows[line].maximum;
      f32 highest[2] = {scores(line, 0), scores(line, 1)};
#pragma unroll
      for (int column = 2; column < kWalked / 4; ++column)
        highest[column % 2] = fmax(highest[column % 2], scores(line, column));
      const f32 top = binary_mul(max_across<4>(fmax(highest[0], highest[1])), unit);
      const bool moves = top > maximum + kSlack;
      corrections[line] = moves ? weight_of(maximum, top) : 1;
      maximum = moves ? top : maximum;
      offsets[line] = offset_for(maximum);
      largest_offset = fmax(largest_offset, fabsf(offsets[line]));
    }
    // The fused multiply-add below would keep the rounding error of a huge maximum, which is itself huge.
    f32 units[kLinesEach];
#pragma unroll
    for (f32& each : units) each = unit * kToBaseTwo;
    if (in_any_lane(largest_offset > 0x1p10F)) {
#pragma unroll
      for (int line = 0; line < kLinesEach; ++line) {
        if (fabsf(offsets[line]) <= 0x1p10F) continue;
#pragma unroll
        for (int column = 0; column < kWalked / 4; ++column)
          scores(line, column) = binary_mul(scores(line, column), unit) - offsets[line];
        units[line] = kToBaseTwo;
        offsets[line] = 0;
      }
    }
#pragma unroll
    for (int line = 0; line < kLinesEach; ++line) {
      const f32 offset = binary_mul(offsets[line], kToBaseTwo);
      rows[line].total *= corrections[line];
#pragma unroll
      for (int column = 0; column < kWalked / 4; ++column) {
        f32& value = scores(line, column);
        rows[line].total += value = quick_exp2(fmaf(value, units[line], -offset));
      }
    }
    if constexpr (kConfig.has_dropout) step.kept.clear_unset(scores, 0);
  }
};
