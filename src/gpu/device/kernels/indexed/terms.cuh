// Adds up one run of the updates that share a target, in an order that only the indices decide.
#pragma once

#include "expression/epilogue.cuh"
#include "kernels/indexed/entries.cuh"

using Word = Either<kSame<TypeOf<kConfig.keys.type>, s64>, s64, s32>;
using Term = decltype(in_domain<T>(TypeOf<kConfig.updates.type>{}));
using Partial = Packed<Term, kWidth>;

template <Tensor kTensor>
RunOf<kTensor> load_if_given(const Run& run, const Loop& loop) {
  if constexpr (kTensor) {
    return load_run<kTensor>(loop, run);
  } else {
    return {};
  }
}

inline GivenIndex index_in_list(Place place, Index position, const Loop& loop) {
  set_axes<kConfig.list_axis, kConfig.slice_axis>(place, position, loop);
  return *index_at(place, loop);
}

struct Update {
  RunOf<kConfig.updates> values;
  RunOf<kConfig.scales> scales;
  RunOf<kConfig.zero_point> zero_point;

  static Update at(Run run, Index position, const Loop& loop) {
    set_axes<kConfig.list_axis, kConfig.slice_axis>(run.place, position, loop);
    return {load_if_given<kConfig.updates>(run, loop), load_if_given<kConfig.scales>(run, loop),
            load_if_given<kConfig.zero_point>(run, loop)};
  }

  Term operator[](int element) const {
    Term term = in_domain<T>(values[element]);
    if constexpr (kConfig.zero_point) term = binary_sub(term, to<T>(zero_point[element]));
    if constexpr (kConfig.scales) term = binary_mul(term, to<T>(scales[element]));
    return term;
  }
};

// The numbers from `begin` to `end`, but for those from `gap_begin` to `gap_end`.
struct Ends {
  Index begin, gap_begin, gap_end, end;

  Index count() const { return end - begin - (gap_end - gap_begin); }
  Index operator[](Index number) const {
    return begin + number + (begin + number < gap_begin ? 0 : gap_end - gap_begin);
  }
};

struct Sums {
  Term values[kWidth] = {};

  void add(const auto& terms) {
#pragma unroll
    for (int element = 0; element < kWidth; ++element)
      values[element] = binary_add(values[element], terms[element]);
  }

  // Several terms are on their way at once. `locate` may load too, so all its calls come first.
  template <int kAtOnce>
  void add(const Ends& ends, const auto& locate, const auto& load) {
    const Index count = ends.count();
    for (Index first = 0; first < count; first += kAtOnce) {
      Index places[kAtOnce];
      decltype(load(Index{})) terms[kAtOnce];
#pragma unroll
      for (int step = 0; step < kAtOnce; ++step)
        places[step] = locate(ends[smaller(first + step, count - 1)]);
#pragma unroll
      for (int step = 0; step < kAtOnce; ++step) {
        if (first + step < count) terms[step] = load(places[step]);
      }
#pragma unroll
      for (int step = 0; step < kAtOnce; ++step) {
        if (first + step < count) add(terms[step]);
      }
    }
  }
};

inline Term* partial_at(int level, Index chunk, Index slice_run, const Parameters& parameters) {
  s64 number = chunk;
  for (int lower = 1; lower < level; ++lower) number += parameters.entries >> (kChunkBits * lower);
  return parameters.loop.address<kConfig.partials, Term>() +
         (number * parameters.slice_runs.value + slice_run) * kWidth;
}

// What a level adds itself of [begin, end), which become the whole chunks that the next level takes.
inline Ends take_ends(Index& begin, Index& end, bool is_last_level) {
  Ends ends{begin, end, end, end};
  begin = (begin + (1 << kChunkBits) - 1) >> kChunkBits;
  end = is_last_level ? 0 : end >> kChunkBits;
  if (begin < end) ends = {ends.begin, begin << kChunkBits, end << kChunkBits, ends.end};
  return ends;
}

// Of the sorted entries [begin, end), which have one key.
inline Sums sum_of_entries(Index begin, Index end, const Run& run, Index slice_run,
                           const Parameters& parameters) {
  const Loop& loop = parameters.loop;
  Sums sums;
  sums.add<kConfig.unroll>(
      take_ends(begin, end, parameters.levels == 0),
      [&](Index entry) { return static_cast<Index>(loop.address<kConfig.positions, Word>()[entry]); },
      [&](Index position) { return Update::at(run, position, loop); });
  for (int level = 1; begin < end; ++level) {
    const Term* first = partial_at(level, 0, slice_run, parameters);
    sums.add<sizeof(Partial) <= 16 ? 4 : 2>(
        take_ends(begin, end, parameters.levels == level), [](Index chunk) { return chunk; },
        [&](Index chunk) {
          return Partial::load_whole(first + chunk * parameters.slice_runs.value * kWidth);
        });
  }
  return sums;
}
