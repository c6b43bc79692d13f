// Pooling, resampling and their gradients. A thread takes one pixel of kWidth lanes, so that it finds the
// window once for all of them. Neighbouring threads follow the lanes or the columns, whichever lie closer in
// memory, and windows that overlap meet in L1. A thread's iterations follow each other along the serial axis:
// the outermost that its neighbours do not follow.
#include "expression/epilogue.cuh"
#include "expression/reducers.cuh"
#include "kernels/pooling/axis.cuh"
#include "ptx/warp.cuh"

using Accumulator = TypeOf<kConfig.accumulator>;
constexpr Combine kCombine = kConfig.combine;
constexpr int kTeam = kConfig.team;
constexpr bool kBackward = kConfig.backward;
constexpr int kLaneAxis = kRank - 1;
constexpr bool kWritesIndices = kCombine == Combine::max && kConfig.indices.tensor;
constexpr int kSerialAxis = kConfig.lanes_first ? 0 : kLaneAxis;
constexpr int kSerialStep = kConfig.lanes_first ? 1 : kWidth;
// Taps past a window's end either repeat its last, which needs no condition, or are skipped. Then the
// addresses in a dense row differ by constants, and a gradient, whose windows differ in size, spares many
// loads.
constexpr bool kRepeatsTaps = kCombine == Combine::max || (kConfig.lanes_first && !kBackward);

inline Place first_place(Index number, const Loop& loop) {
  const Place counted = Place::of(number, loop.dims);
  Place place = counted;
  if constexpr (!kConfig.lanes_first)
    place = {counted.at[0], counted.at[2], counted.at[3], counted.at[4], counted.at[1]};
  place.inner() *= kWidth;
  place.at[kSerialAxis] *= kConfig.iterations;
  return place;
}

// Reaches the run's lanes at any pixel of a tensor.
template <PooledTensor kOf>
struct Lanes {
  using Type = TypeOf<kOf.tensor.type>;
  static constexpr bool kIsVector = is_vector(kOf.tensor.access);

  Type* first;
  const Strides& strides;
  int valid;

  Lanes(const Loop& loop, const Run& run) : strides(loop.strides[kOf.tensor.number]), valid(run.valid) {
    first =
        loop.address<kOf.tensor>() + (run.place.at[0] * stride(0) + run.place.inner() * stride(kLaneAxis));
  }

  Index stride(int axis) const {
    return (kIsVector && axis == kLaneAxis) || (kOf.has_dense_rows && axis == kLaneAxis - 1)
               ? 1
               : Index{strides[axis]};
  }
  Index offset(Index layer, Index row, Index column) const {
    return layer * stride(1) + row * stride(2) + column * stride(3);
  }

  // Lanes past the end repeat the last, which spares a branch.
  auto load(Index offset) const {
    if constexpr (kIsVector) {
      return Packed<Type, kWidth>::load_whole(first + offset);
    } else {
      return Spread<Type, kWidth>::load(
          first, kWidth, [&](int lane) { return offset + smaller(lane, valid - 1) * stride(kLaneAxis); });
    }
  }

  void store(Index offset, const Index (&positions)[kWidth]) const {
    const auto values = Packed<Type, kWidth>::rounded(positions);
    if constexpr (kIsVector) {
      values.store(first + offset, kWidth);
    } else {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        if (lane < valid) first[offset + lane * stride(kLaneAxis)] = values[lane];
      }
    }
  }
};

// Calls visit(position, whether it is in the window). kTaps counts those of one thread.
template <int kTaps, int kThreadsSharing, bool kIsInnermostLoop, class Window, class Visit>
void for_each_tap(const Window& window, const Visit& visit) {
  const Index first = threadIdx.x % kThreadsSharing;
  if constexpr (kTaps > 0) {
#pragma unroll
    for (int step = 0; step < kTaps; ++step) {
      const Index tap = first + step * kThreadsSharing;
      const Index position = window.position(kRepeatsTaps ? smaller(tap, window.count() - 1) : tap);
      visit(position, tap < window.count() && window.reads(position));
    }
  } else {
    constexpr int kUnroll = kIsInnermostLoop ? 4 : 1;
#pragma unroll kUnroll
    for (Index tap = first; tap < window.count(); tap += kThreadsSharing)
      visit(window.position(tap), window.reads(window.position(tap)));
  }
}

template <class Number>
Number starting_value() {
  if constexpr (kCombine != Combine::max) {
    return 0;
  } else if constexpr (kSame<Number, s32>) {
    return -0x7fffffff - 1;
  } else {
    return extreme<Number, false>();
  }
}

struct Accumulators {
  Accumulator values[kWidth];
  Index positions[kWidth];

  explicit Accumulators(Index first_position) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      values[lane] = starting_value<Accumulator>();
      positions[lane] = first_position;
    }
  }

  // In the window's order: the first maximum stays, and the last NaN. A repeated tap changes neither.
  // As a template, it compiles only the branch that is taken.
  void take(int lane, auto value, bool counts, Index position, T weight) {
    Accumulator& accumulator = values[lane];
    if constexpr (kWritesIndices) {
      const bool wins = value > accumulator || value != value;
      accumulator = wins ? value : accumulator;
      positions[lane] = wins ? position : positions[lane];
    } else if constexpr (kCombine == Combine::max) {
      accumulator = binary_max(accumulator, value);
    } else if constexpr (kCombine == Combine::weighted) {
      accumulator = counts ? accumulator + value * weight : accumulator;
    } else if constexpr (kSame<Accumulator, s64> || (kConfig.lanes_first && !kSame<Accumulator, s32>)) {
      accumulator = counts ? binary_add(accumulator, value) : accumulator;  // an integer wraps
    } else {
      // The plain sum is as exact here. It compiles to faster code along columns, and slower along lanes.
      accumulator = counts ? accumulator + value : accumulator;
    }
  }

  void merge_team() {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
#pragma unroll
      for (int distance = kTeam / 2; distance > 0; distance /= 2) {
        const Accumulator other = shuffle_across(values[lane], distance);
        if constexpr (kWritesIndices) {
          const Accumulator own = values[lane];
          const Index position = shuffle_across(positions[lane], distance);
          const bool is_later = position > positions[lane];
          const bool wins =
              other != other ? own == own || is_later : other > own || (other == own && !is_later);
          values[lane] = wins ? other : own;
          positions[lane] = wins ? position : positions[lane];
        } else {
          take(lane, other, true, 0, 1);
        }
      }
    }
  }
};

inline void compute(const Parameters& parameters, const Run& run, bool exists) {
  const Loop& loop = parameters.loop;
  const Index(&at)[kRank] = run.place.at;
  // A few operands travel with the window, and many would take its registers.
  constexpr bool kLoadsEarly = kTeam == 1 && kTensors <= 4;
  Inputs inputs;
  if constexpr (kLoadsEarly) inputs.load(loop, run);

  const AxisWindow<kConfig.rules[0]> layers(parameters.axes[0], at[1]);
  const AxisWindow<kConfig.rules[1]> rows(parameters.axes[1], at[2]);
  const AxisWindow<kConfig.rules[2]> columns(parameters.axes[2], at[3]);
  const auto in_plane = [&](Index layer, Index row, Index column) -> Index {
    if constexpr (!kConfig.indices.tensor) return 0;
    return (layer * parameters.axes[1].input + row) * parameters.axes[2].input + column;
  };
  const Lanes<kConfig.source> source(loop, run);
  const Lanes<kConfig.indices> indices(loop, run);

  // A window that lies wholly in the padding has no tap to repeat.
  const bool is_empty =
      kConfig.may_be_empty && (layers.count() <= 0 || rows.count() <= 0 || columns.count() <= 0);
  Accumulators accumulators(
      kBackward || is_empty ? -1 : in_plane(layers.position(0), rows.position(0), columns.position(0)));
  for_each_tap<kConfig.taps[0], 1, false>(layers, [&](Index layer, bool in_layers) {
    if (is_empty) return;
    constexpr bool kHasShortRows = kConfig.taps[2] > 0 && kConfig.taps[2] <= 2;
    for_each_tap<kConfig.taps[1], 1, kHasShortRows>(rows, [&](Index row, bool in_rows) {
      for_each_tap<kConfig.taps[2], kTeam, true>(columns, [&](Index column, bool in_columns) {
        const bool counts = in_layers && in_rows && in_columns;
        decltype(source.load(0)) values{};
        decltype(indices.load(0)) named{};
        if (kRepeatsTaps || counts) {
          values = source.load(source.offset(layer, row, column));
          if constexpr (kCombine == Combine::matched)
            named = indices.load(indices.offset(layer, row, column));
        }
        const T weight = kCombine == Combine::weighted
                             ? layers.weight(layer) * rows.weight(row) * columns.weight(column)
                             : 1;
        const Index position = kBackward ? in_plane(at[1], at[2], at[3]) : in_plane(layer, row, column);
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
          accumulators.take(lane, to<Accumulator>(values[lane]),
                            kCombine == Combine::matched ? named[lane] == position : counts, position,
                            weight);
        }
      });
    });
  });
  if constexpr (kTeam > 1) {
    accumulators.merge_team();
    if (!exists || threadIdx.x % kTeam != 0) return;
  }

  if constexpr (!kLoadsEarly) inputs.load(loop, run);
  finish_run(loop, run, inputs, [&](int lane) {
    if constexpr (kCombine == Combine::mean) {
      const T divisor = is_empty ? 1
                                 : to<T>(layers.divisor(at[1])) * to<T>(rows.divisor(at[2])) *
                                       to<T>(columns.divisor(at[3]));
      // A product with the reciprocal could round an integer's tie the wrong way.
      return kConfig.averages_integers ? to<T>(accumulators.values[lane]) / divisor
                                       : to<T>(accumulators.values[lane]) * (1 / divisor);
    } else {
      return accumulators.values[lane];
    }
  });
  if constexpr (kWritesIndices) indices.store(indices.offset(at[1], at[2], at[3]), accumulators.positions);
}

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Loop& loop = parameters.loop;
  const Index number =
      static_cast<Index>(blockIdx.x) * (kThreads / kTeam) + static_cast<Index>(threadIdx.x / kTeam);
  const Index last = parameters.runs - 1;
  // Shuffles need the whole warp.
  if (kTeam == 1 && number > last) return;
  Run run{first_place(smaller(number, last), loop)};
  Index& serial = run.place.at[kSerialAxis];
#pragma unroll 1
  for (int count = 0; count < kConfig.iterations; ++count, serial += kSerialStep) {
    if (count > 0 && serial >= parameters.serial_axis_size) break;
    run.valid = kConfig.whole_runs ? kWidth : valid_in_run(loop.row_length - run.place.inner());
    compute(parameters, run, number <= last);
  }
}
