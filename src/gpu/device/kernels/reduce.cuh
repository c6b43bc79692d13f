// A block is a grid of outputs by lanes, and the lanes of an output share its values between them.
//   along_rows: neighbouring threads are lanes, and a thread's run is read_width values of one output.
//   Otherwise: neighbouring threads are outputs, and a thread's run is one value each of kWidth outputs.
// With few outputs, blocks split the values too. Then one launch writes states, and a second reads them.
#include "expression/folds.cuh"

using Accumulator = TypeOf<kConfig.accumulator>;
using Position = Either<kConfig.wide_positions, s64, s32>;
using Reducer = ReducerOf<kConfig.alg, Accumulator, Position>;
using State = Reducer::State;
using Source = Either<kConfig.reads_states, State, TypeOf<kConfig.source.type>>;
constexpr bool kAlongRows = kConfig.along_rows;
constexpr int kReadWidth = kConfig.read_width;

template <class Value>
State lift(Value value, Index index) {
  if constexpr (kConfig.reads_states) {
    return value;
  } else {
    return Reducer::lift(to<Accumulator>(value), static_cast<Position>(index));
  }
}

// The part of a run that lies within its row.
struct Reach {
  const Source* address;
  Index index;
  int begin;
  int end;
};

// Along rows, runs start at aligned addresses wherever the row does, so any pointer and pitch read at full
// width, and the first and last runs may be partial.
inline Reach reach(const Source* origin, Index number, int valid_outputs, const Parameters& parameters) {
  const auto place = Coordinates<kConfig.reduced_rank>::of(number, parameters.reduced_dims);
  if constexpr (kAlongRows && kReadWidth > 1) {
    const Source* row = origin + place.offset<kConfig.reduced_rank - 1>(parameters.reduced_strides);
    const auto misplaced = static_cast<Index>(reinterpret_cast<u64>(row) / sizeof(Source) % kReadWidth);
    const Index index = place.inner() * kReadWidth - misplaced;
    return {row + index, index, index < 0 ? static_cast<int>(-index) : 0,
            valid_in_run(parameters.reduced_row_length - index, kReadWidth)};
  } else {
    return {origin + place.offset(parameters.reduced_strides), place.inner(), 0, valid_outputs};
  }
}

inline void accumulate(State (&states)[kWidth], const Source* origin, int valid_outputs, Index first,
                       Index step, const Parameters& parameters) {
  using Values = Packed<Source, kReadWidth>;
  const Index count = parameters.reduced_runs;
  for (Index number = first; number < count; number += step * kConfig.unroll) {
    Reach reaches[kConfig.unroll];
    Values values[kConfig.unroll];
#pragma unroll
    for (int load = 0; load < kConfig.unroll; ++load) {
      reaches[load] = {};
      if (number + load * step >= count) continue;
      const Reach& at = reaches[load] = reach(origin, number + load * step, valid_outputs, parameters);
      if (at.end - at.begin == kReadWidth)
        values[load] = parameters.bypasses_cache.value != 0
                           ? Values::load_whole<CacheHint::evict_first>(at.address)
                           : Values::load_whole(at.address);
    }
#pragma unroll
    for (int load = 0; load < kConfig.unroll; ++load) {
      const Reach& at = reaches[load];
      const auto add = [&](int element, Source value) {
        State& state = states[kAlongRows ? 0 : element];
        state = Reducer::combine(state, lift(value, at.index + (kAlongRows ? element : 0)));
      };
      if (at.end - at.begin == kReadWidth) {
#pragma unroll
        for (int element = 0; element < kReadWidth; ++element) add(element, values[load][element]);
      } else if (kReadWidth > 1 && at.begin < at.end) {
#pragma unroll
        for (int element = 0; element < kReadWidth; ++element) {
          if (element >= at.begin && element < at.end) add(element, at.address[element]);
        }
      }
    }
  }
}

template <bool kPartial>
void write_outputs(const State (&states)[kWidth], const Run& run, Index split, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  if constexpr (kPartial) {
    State* first = loop.address<kTensorAt[0], State>() + split * parameters.split_stride.value +
                   run.place.offset(loop.strides[0]);
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
      if (element < run.valid) first[element] = states[element];
    }
  } else {
    finish_run(loop, run, [&](int element) { return Reducer::result(states[element]); });
  }
}

FP_KERNEL(parameters) {
  const int shift = parameters.fast_threads_shift;
  const int fast_threads = 1 << shift;
  const int slow_threads = kThreads >> shift;
  const int fast = static_cast<int>(threadIdx.x) & (fast_threads - 1);
  const int slow = static_cast<int>(threadIdx.x) >> shift;
  const int lane = kAlongRows ? fast : slow;
  const int lanes = kAlongRows ? fast_threads : slow_threads;

  const auto block = static_cast<Index>(blockIdx.x);
  const Index split = kConfig.writes_states ? divide(block, parameters.output_blocks) : 0;
  const Index output_block = block - split * parameters.output_blocks;
  const Index output = kAlongRows ? output_block * slow_threads + slow : output_block * fast_threads + fast;
  const bool exists = output < parameters.output_runs;
  const Run run = run_in_row(exists ? output : 0, parameters.loop);

  follow_previous_kernel(parameters.loop);
  State states[kWidth];
#pragma unroll
  for (State& state : states) state = Reducer::identity();
  if (exists) {
    const Source* origin = parameters.loop.address<kConfig.source, Source>(run.place);
    accumulate(states, origin, run.valid, split * lanes + lane, parameters.splits * lanes, parameters);
  }
  fold_lanes<Reducer>(states, kAlongRows ? 1 : fast_threads, kAlongRows ? fast_threads : kThreads, lane == 0);
  if (exists && lane == 0) write_outputs<kConfig.writes_states>(states, run, split, parameters);
}
