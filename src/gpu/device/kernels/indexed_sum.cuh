// A scatter that adds, or gather's gradient. Each thread adds up one run of one target, or of one chunk of a
// target that has many updates.
#include "kernels/indexed/peers.cuh"
#include "kernels/indexed/search.cuh"
#include "kernels/indexed/terms.cuh"

// One thread's run. Each function below finds its target, and tells whether there is anything to write.
struct Work {
  Index unit;
  Index slice_run;
  Run run;
  Sums sums;

  void set_target(Index batch, Index index, const Loop& loop) {
    set_axes<1, kConfig.list_axis>(run.place, batch, loop);
    run.place.at[0] = index;
  }
  // False for the key of dropped entries.
  bool set_key(Index key, const Parameters& parameters) {
    const Index index = take_remainder(key, parameters.span);
    set_target(key, index, parameters.loop);
    return index != parameters.size;
  }
};

inline bool sum_from_list(Work& work, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  Index batch = work.unit;
  const Index own = take_remainder(batch, parameters.length);
  work.set_target(batch, 0, loop);
  const Index index = work.run.place.at[0] = checked(index_in_list(work.run.place, own, loop), parameters);
  if (index < 0 || index == parameters.padding) return false;
  u32 equals = 0;
#pragma unroll 4
  for (int position = 0; position < parameters.length; ++position)
    equals |= u32{names(index_in_list(work.run.place, position, loop), index, parameters.limits)} << position;
  if ((equals & ((1U << own) - 1)) != 0) return false;
  for (; equals != 0; equals &= equals - 1) work.sums.add(Update::at(work.run, lowest_bit(equals), loop));
  return true;
}

inline bool sum_from_sorted(Work& work, const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  const Word* keys = loop.address<kConfig.keys, Word>();
  Index begin = work.unit;
  Index end = 0;
  if constexpr (kConfig.unit == Unit::target) {
    Index batch = work.unit;
    const Index index = take_remainder(batch, parameters.size);
    work.set_target(batch, index, loop);
    const Word* start = loop.address<kConfig.starts, Word>() + work.unit + batch;
    begin = start[0];
    end = start[1];
    if (!kConfig.fills && begin == end) return false;
  } else if constexpr (kConfig.unit == Unit::chunk) {
    const int bits = kChunkBits * (parameters.levels + 1);
    begin = work.unit << bits;
    end = (work.unit + 1) << bits;
    if (keys[begin] != keys[end - 1] || !work.set_key(keys[begin], parameters)) return false;
  } else {
    const Index key = keys[begin];
    if ((begin > 0 && keys[begin - 1] == key) || !work.set_key(key, parameters)) return false;
    end = end_of_key(keys, begin, parameters.entries, key);
  }
  work.sums = sum_of_entries(begin, end, work.run, work.slice_run, parameters);
  return true;
}

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  Index outer = thread_number();
  const bool is_live = outer < parameters.runs;
  const Index inner = take_remainder(outer, parameters.inner_runs);
  Work work{.unit = take_remainder(outer, parameters.units)};
  work.slice_run = is_live ? outer * parameters.inner_runs + inner : 0;
  work.run = run_among_axes<kConfig.slice_axis>(work.slice_run, loop);
  follow_previous_kernel(parameters.loop);
  if (!is_live) return;

  if (!(kConfig.unit == Unit::entry ? sum_from_list(work, parameters) : sum_from_sorted(work, parameters)))
    return;
  if constexpr (kConfig.unit == Unit::chunk) {
    Partial::rounded(work.sums.values)
        .store(partial_at(parameters.levels + 1, work.unit, work.slice_run, parameters), kWidth);
  } else {
    finish_run(loop, work.run, [&](int element) { return work.sums.values[element]; });
  }
}
