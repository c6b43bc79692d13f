// From a step's products to its scores, in the accumulators of tensor cores.
#pragma once

#include "kernels/attention/step_bits.cuh"

// Calls visit(line, column, bias, key), where the key counts from the bias's origin.
template <class Visit>
void for_each_biased(const Task& task, const Walk& walk, const Visit& visit) {
  const int first_walked = walk.first + accumulator_column(0);
#pragma unroll
  for (int outer = 0; outer < (kOwnsKeys ? kWalked / 4 : kLinesEach); ++outer) {
    const Bias bias = kOwnsKeys ? Bias(task, first_walked + column_distance(outer), own_number(task, 0))
                                : Bias(task, own_number(task, outer), first_walked);
#pragma unroll
    for (int inner = 0; inner < (kOwnsKeys ? kLinesEach : kWalked / 4); ++inner)
      kOwnsKeys ? visit(inner, outer, bias, 8 * inner) : visit(outer, inner, bias, column_distance(inner));
  }
}

// Reads each value of a mask that adds from global memory.
inline void add_mask_from_memory(const Task& task, const Walk& walk, f32 unit, Scores& scores) {
  const int start = walk.first + accumulator_column(0);
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) {
    const int own = smaller(own_number(task, line), task.own_lines() - 1);
#pragma unroll
    for (int column = 0; column < kWalked / 4; ++column) {
      const int walked = start + column_distance(column);
      const f32 mask = column_distance(column) >= walk.end - start ? minus_infinity()
                       : kOwnsKeys ? mask_at(task, walked, own)
                                   : mask_at(task, own, start, column_distance(column));
      scores(line, column) = masked(scores(line, column), unit, mask);
    }
  }
}

inline void hide_out_of_sight(const Task& task, const Walk& walk, Scores& scores) {
  const int start = walk.first + accumulator_column(0);
#pragma unroll
  for (int line = 0; line < kLinesEach; ++line) {
    const Sight sight = task.sight_of(own_number(task, line));
    const Sight from_start{sight.begin - start,
                           (kStep == kWalked ? sight.end : smaller(sight.end, walk.first + kStep)) - start};
#pragma unroll
    for (int column = 0; column < kWalked / 4; ++column) {
      if (!from_start.has(column_distance(column))) scores(line, column) = minus_infinity();
    }
  }
}

// One step's scores. It is made before the products start, so that its loads and its random numbers run
// beside them.
struct StepScores {
  Scores values;
  Scores cap_slopes;
  f32 unit;  // what the values still have to be multiplied by; positive
  StepBits shown;
  StepBits kept;

  template <class LazyTask>
  StepScores(const Parameters& parameters, const LazyTask& task, const Walk& walk)
      : unit(kConfig.scales_first ? 1 : constant<f32>(parameters.score_scale)) {
    if (walk.mask_hides() && !walk.mask_adds()) shown = StepBits::of_mask(task, walk);
  }
  void draw_bits(const Task& task, const Walk& walk) {
    if constexpr (kConfig.has_dropout) kept = StepBits::of_dropout(task, walk);
  }

  // Hidden ones become -inf. add_mask(unit) must multiply the values by that, and add the mask's.
  template <class LazyTask, class AddMask>
  void make(const Parameters& parameters, const LazyTask& task, const Walk& walk, const AddMask& add_mask) {
    if constexpr (kConfig.scales_first) {
      for_each_biased(task, walk, [&](int line, int column, const Bias& bias, int key) {
        const Score score = score_of(parameters, values(line, column));
        values(line, column) = bias.added_to(score.value, key);
        cap_slopes(line, column) = score.cap_slope;
      });
    }
    if (walk.mask_adds()) {
      add_mask(unit);
      unit = 1;
    } else if (walk.mask_hides()) {
      shown.clear_unset(values, minus_infinity());
    }
    if (kStep < kWalked || walk.crosses_edge()) hide_out_of_sight(task, walk, values);
  }
};
