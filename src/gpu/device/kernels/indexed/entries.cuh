// Reading the indices.
#pragma once

#include "expression/loop.cuh"
#include "values/indices.cuh"

using GivenIndex = TypeOf<kConfig.indices.type>;

// Sets the coordinates of some axes to those of the `number`th place among them.
template <int kFirst, int kEnd>
void set_axes(Place& place, Index number, const Loop& loop) {
#pragma unroll
  for (int axis = kEnd - 1; axis > kFirst; --axis) place.at[axis] = take_remainder(number, loop.dims[axis]);
  place.at[kFirst] = number;
}

// The `number`th run of the axes from kFirst on.
template <int kFirst>
Run run_among_axes(Index number, const Loop& loop) {
  Run run{};
  set_axes<kFirst, kRank>(run.place, number, loop);
  run.place.inner() *= kWidth;
  run.valid = kConfig.has_whole_runs ? kWidth : valid_in_run(loop.row_length - run.place.inner());
  return run;
}

inline const GivenIndex* index_at(const Place& place, const Loop& loop) {
  return loop.address<kConfig.indices>(place);
}

// The coordinate on axis 0, or -1 after a report.
inline Index checked(GivenIndex index, const Parameters& parameters) {
  return checked_place(index, parameters.limits, parameters.loop.address<kConfig.bad_index>());
}

// Whether an index that nobody has checked names this coordinate.
inline bool names(GivenIndex index, Index coordinate, const IndexLimits& limits) {
  return index == coordinate || index == coordinate + limits.lowest.value;
}
