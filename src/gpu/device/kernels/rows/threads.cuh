// How threads share the rows of softmax and normalization. A row is the values that share their statistics,
// along any number of axes, and the loop's other kept_rank axes tell rows apart. A line is one stretch of the
// loop's inner axis.
//   along_rows: the kept axes come first, and a run is kWidth values of one row.
//   Otherwise: they come last, and a run is one value each of kWidth rows.
// A block has `slots` rows, or runs of rows, and each has kLanes threads. From its lowest bits up, a thread's
// number counts inner_lanes lanes, the slots, and the other lanes. The blocks that share a row are its parts.
//   wraps: runs go on from one line into the next, and the loop counts its inner axis in elements.
//   keeps_column: a row has two axes and its lanes cover whole lines, so a thread stays in one column.
//   is_ragged: lines start anywhere. Their runs start where src is aligned, at least `margin` values from
//   both ends. The values that are left are the line's edges, which threads take one by one.
#pragma once

#include "expression/epilogue.cuh"
#include "ptx/warp.cuh"

constexpr bool kAlongRows = kConfig.along_rows;
constexpr int kSlots = kConfig.slots;
constexpr int kLanes = kThreads / kSlots;
constexpr int kOwnRows = kAlongRows ? 1 : kWidth;
constexpr int kValueRank = kRank - kConfig.kept_rank;

inline int own_slot() { return threadIdx.x / kConfig.inner_lanes % kSlots; }
inline int own_lane() {
  return threadIdx.x / (kConfig.inner_lanes * kSlots) * kConfig.inner_lanes +
         threadIdx.x % kConfig.inner_lanes;
}

// Finds a run along kCount axes.
template <int kFirst, int kCount>
void locate(Place& place, Index number, const Loop& loop) {
  constexpr bool kHasInnerAxis = kFirst + kCount == kRank;
  if constexpr (kHasInnerAxis && kConfig.wraps) number *= kWidth;
#pragma unroll
  for (int axis = kFirst + kCount - 1; axis > kFirst; --axis)
    place.at[axis] = take_remainder(number, loop.dims[axis]);
  place.at[kFirst] = number;
  if constexpr (kHasInnerAxis && !kConfig.wraps) place.inner() *= kWidth;
}

// Of a run, or an edge.
struct Position {
  Place place;
  bool exists;
};

// The thread's row, or run of rows.
struct Rows {
  const Parameters& parameters;
  Position start{};
  Index origins[kTensors];  // the offsets of `start`

  Rows(const Parameters& parameters, Index row_block) : parameters(parameters) {
    const Index number = row_block * kSlots + own_slot();
    start.exists = kSlots == 1 || number < parameters.row_runs;
    locate<(kAlongRows ? 0 : kValueRank), kConfig.kept_rank>(start.place, start.exists ? number : 0,
                                                             parameters.loop);
#pragma unroll
    for (int tensor = 0; tensor < kTensors; ++tensor) {
      origins[tensor] = 0;
#pragma unroll
      for (int axis = 0; axis < kConfig.kept_rank; ++axis)
        origins[tensor] += term(start.place, tensor, kAlongRows ? axis : kValueRank + axis);
    }
  }

  Index line_length() const { return parameters.loop.row_length; }
  Index stride(int tensor, int axis) const { return parameters.loop.strides[tensor][axis]; }

  // Along rows, this leaves out the inner axis.
  Index offset(int tensor, const Place& place) const {
    Index result = origins[tensor];
#pragma unroll
    for (int axis = kAlongRows ? kConfig.kept_rank : 0; axis < (kAlongRows ? kRank - 1 : kValueRank); ++axis)
      result += term(place, tensor, axis);
    return result;
  }

  // The run that is `step` times the lanes after run `first`. The sure runs need no check: all lanes
  // have them, and where the row is missing they are in shared memory.
  Position run(Index first, int step = 0) const {
    Position at = numbered(first, step);
    if constexpr (kConfig.is_ragged) {
      at.place.inner() += head(at);
      at.exists = at.exists && at.place.inner() + kWidth + kConfig.margin <= line_length();
    }
    return at;
  }

  // Edges are numbered like runs. A row of several lines has at least as many runs in each.
  Position edge(Index first, int step) const {
    Position at = numbered(first, step);
    if constexpr (kValueRank == 1) at.exists = start.exists;
    const Index number = at.place.inner() / kWidth;
    const Index in_runs = (line_length() - head(at) - kConfig.margin) & -kWidth;
    at.place.inner() = number < head(at) ? number : number + in_runs;
    at.exists = at.exists && at.place.inner() < line_length();
    return at;
  }

 private:
  Index term(const Place& place, int tensor, int axis) const { return place.at[axis] * stride(tensor, axis); }

  Index head(const Position& at) const {
    return kConfig.margin +
           (kValueRank == 1 || at.exists ? -offset(kConfig.src.number, at.place) & (kWidth - 1) : 0);
  }

  Position numbered(Index first, int step) const {
    const Index number = first + step * kLanes;
    Position at{start.place, step < kConfig.sure_runs || (start.exists && number < parameters.value_runs)};
    if constexpr (kConfig.keeps_column) {
      locate<kConfig.kept_rank, kValueRank>(at.place, first, parameters.loop);
      at.place.at[kRank - 2] += step * parameters.lines_per_step;
    } else {
      locate<(kAlongRows ? kConfig.kept_rank : 0), kValueRank>(at.place, number, parameters.loop);
    }
    return at;
  }
};

constexpr int kLanesInWarp = kConfig.inner_lanes >= kWarp            ? kWarp
                             : kConfig.inner_lanes * kSlots >= kWarp ? kConfig.inner_lanes
                                                                     : kWarp / kSlots;

template <int kCount, class Combine>
void combine_in_warp(T (&values)[kCount], const Combine& combine) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    if (distance >= kConfig.inner_lanes && distance < kConfig.inner_lanes * kSlots) continue;
#pragma unroll
    for (T& value : values) value = combine(value, shuffle_across(value, distance));
  }
}

constexpr int kSharers = kLanes / kLanesInWarp;

template <int kUse, int kRoom>
struct Offers {
  T of[kRoom][kSharers][kSlots];
};

// Gives every lane of a row in this block the same totals. All threads must call it. Calls with the same
// Buffer need a barrier between them.
template <class Buffer, int kCount, class Combine>
void combine_lanes(T (&values)[kCount], T identity, const Combine& combine) {
  combine_in_warp(values, combine);
  if constexpr (kSharers > 1) {
    auto& offers = in_shared_memory<Buffer>().of;
    const int lane = own_lane();
#pragma unroll
    for (int index = 0; index < kCount; ++index) {
      if (lane % kLanesInWarp == 0) offers[index][lane / kLanesInWarp][own_slot()] = values[index];
      values[index] = identity;
    }
    __syncthreads();
#pragma unroll 2
    for (int first = 0; first < kSharers; first += kLanesInWarp) {
      const int sharer = first + lane % kLanesInWarp;
#pragma unroll
      for (int index = 0; index < kCount; ++index) {
        if (sharer < kSharers) values[index] = combine(values[index], offers[index][sharer][own_slot()]);
      }
    }
    combine_in_warp(values, combine);
  }
}
