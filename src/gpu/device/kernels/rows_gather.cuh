// Writes a State for each part of each row. The parts alternate along a row, so its end is read last.
#include "kernels/rows/operations.cuh"

// Exponentials follow the largest value so far. Moments stay with the mean of a lane's first chunk.
inline void update_pivots(State (&states)[kOwnRows], Chunk& chunk, const KnownRows& known, T count) {
  T leads[kOwnRows];
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) leads[row] = states[row].pivot;
  chunk.for_each(known, [&](const Element& element, int row) { leads[row] = lead(leads[row], element.x); });
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) {
    if (kTakesExponentials) states[row].move_pivot(leads[row]);
    if (!kTakesExponentials && count != 0) states[row].pivot = leads[row] * inverse(count);
  }
}

FP_KERNEL(parameters) {
  auto part = static_cast<Index>(blockIdx.x);
  const Rows rows(parameters, take_remainder(part, parameters.row_blocks));
  follow_previous_kernel(parameters.loop);
  const KnownRows known(rows);

  State states[kOwnRows];
#pragma unroll
  for (State& state : states) state = {.pivot = kNoLead};
  Index seen = 0;
  for (Index index = 0; index < parameters.chunks; ++index) {
    Chunk chunk(rows, index * parameters.parts + part);
    chunk.complete();
    seen += chunk.count();
    if (kTakesExponentials || (kHasPivot && index == 0))
      update_pivots(states, chunk, known, static_cast<T>(seen));
    chunk.for_each(known, [&](const Element& element, int row) { states[row].add(element); });
  }

  T count[1] = {static_cast<T>(seen)};
  if constexpr (kHasPivot) {
    T leads[kOwnRows];
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      states[row].count = count[0];
      leads[row] = states[row].own_lead();
    }
    agree_on_pivots(leads, count);
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) states[row].move_pivot(leads[row]);
  }
  add_up_lanes(states);
  if (own_lane() != 0 || !rows.start.exists) return;
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) {
    states[row].count = count[0];
    *reinterpret_cast<State*>(States::address(rows, rows.start, row) + part * parameters.part_stride.value) =
        states[row];
  }
}
