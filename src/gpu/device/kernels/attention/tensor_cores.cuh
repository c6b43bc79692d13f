// What the kernels on tensor cores share. Each warp has some bands of 16 own lines.
#pragma once

#include "kernels/attention/results.cuh"
#include "kernels/attention/steps.cuh"
#include "mma/accumulator.cuh"

using Half = TypeOf<kConfig.query.type>;
constexpr int kDepth = kConfig.depth;
constexpr int kValueDepth = kConfig.value_depth;
constexpr int kWalked = kConfig.walked;
constexpr int kOwn = kConfig.own();
constexpr int kLinesEach = 2 * kConfig.bands;  // own lines that a thread has a part of

// A box of rows that TMA brings holds whole queries, so a tile's last lines may be unused.
constexpr int kOwnUsed = kOwnsKeys ? kOwn : kOwn / kConfig.group_heads * kConfig.group_heads;
constexpr int kStep = kOwnsKeys ? kWalked / kConfig.group_heads * kConfig.group_heads : kWalked;
using Walk = Steps<kOwnUsed, kStep>;

template <int kColumns>
using Accumulator = AccumulatorTile<f32, kConfig.bands, kColumns>;
using Scores = Accumulator<kWalked>;

inline int warp_line() { return threadIdx.x / kWarp * 16 * kConfig.bands; }
inline int own_line(int index) { return warp_line() + accumulator_row(index); }
inline int own_number(const Task& task, int line) { return task.tile * kOwnUsed + own_line(line); }
inline bool is_used(int line) { return kOwnUsed == kOwn || own_line(line) < kOwnUsed; }
// How far one of a thread's columns lies from its first.
constexpr int column_distance(int column) { return column / 2 * 8 + column % 2; }

template <int kColumns>
void rescale(Accumulator<kColumns>& accumulator, const f32 (&corrections)[kLinesEach]) {
  bool changes = false;
#pragma unroll
  for (const f32 correction : corrections) changes = changes || correction != 1;
  if (in_any_lane(changes))
    accumulator.for_each([&](f32& value, int line, int) { value *= corrections[line]; });
}

// Closes a thread's line, which four lanes share, and gives the scale for its results.
inline f32 close_line(const Task& task, int line, RowSums sums, bool is_diff_value = false) {
  if (kOwnsKeys) return close_key(task, own_number(task, line), is_diff_value);
  if (kPass == Pass::forward || kAddsMask) sums.total = sum_across<4>(sums.total);
  if (kConfig.slope_terms) sums.slope_term = sum_across<4>(sums.slope_term);
  return close_row(task, own_number(task, line), sums, threadIdx.x % 4 == 0 && is_used(line));
}
