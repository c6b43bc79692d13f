// How an attention kernel closes its own lines, and takes their results to the epilogue or to a split's
// partial sums.
#pragma once

#include "expression/epilogue.cuh"
#include "kernels/attention/policies.cuh"

// What a walk leaves for a row, besides its results.
struct RowSums {
  T total = 0;                   // of the weights
  T maximum = minus_infinity();  // that those are relative to, in the forward pass
  T slope_term = 0;              // of diff_scores times distances, in the gradient
};

// A split's. Its part of the results follows.
struct alignas(4 * sizeof(T)) Partial {
  RowSums sums;

  T* values() { return reinterpret_cast<T*>(this + 1); }
};

inline Partial& partial_of(const Task& task, int row, int split) {
  const Parameters& parameters = task.parameters;
  const s64 number = (task.first_row() + row) * parameters.partials.value + split;
  return *reinterpret_cast<Partial*>(parameters.loop.address<kConfig.partials, T>() +
                                     number * partial_length(parameters.loop.row_length.value));
}

inline T close_softmax(const Task& task, int row, RowSums sums, bool writes) {
  T scale = keep_scale(task.parameters);
  if constexpr (kConfig.sinks) {
    const T sink = of_head<kConfig.sinks>(task, row);
    const T highest = fmax(sums.maximum, sink);
    const T correction = weight_of(sums.maximum, offset_for(highest));
    sums = {sums.total * correction + weight_of(sink, offset_for(highest)), highest};
    scale *= correction;
  }
  if constexpr (kConfig.value_scales && !kConfig.value_scales_vary)
    scale *= *task.lines<kConfig.value_scales, true>();
  if constexpr (kConfig.log_sum_exp) {
    if (writes)
      *task.line<kConfig.log_sum_exp, false>(row) =
          to<TypeOf<kConfig.log_sum_exp.type>>(sums.maximum * (1 / kScoreUnit) + log(sums.total));
  }
  return sums.total == 0 ? 0 : scale * inverse(sums.total);
}

inline void set_correction(CorrectedStatistics& row, T correction) { row.correction = correction; }
inline void set_correction(PlainStatistics& /*row*/, T /*correction*/) {}

inline T close_gradient(const Task& task, int row, const RowSums& sums, bool writes) {
  RowStatistics& statistics = task.statistics()[smaller(row, task.rows() - 1)];
  const T of_sink = kConfig.sinks ? weight_of(of_head<kConfig.sinks>(task, row), statistics.offset) : 0;
  const bool is_trusted = !kAddsMask || fabs(statistics.offset) <= kMostTrusted;
  const T correction = is_trusted ? 1 : sums.total == 0 ? 0 : 1 / (sums.total + of_sink);
  if (writes) {
    set_correction(statistics, correction);
    if constexpr (kConfig.slope_terms)
      *task.line<kConfig.slope_terms, false>(row) = -sums.slope_term * correction;
    if constexpr (kConfig.sink_terms)
      *task.line<kConfig.sink_terms, false>(row) =
          task.length == 0 ? 0 : -of_sink * correction * statistics.delta;
  }
  return constant<T>(task.parameters.scale) * correction;
}

// Records a row's sums if the thread `writes`. Gives the scale for its results.
inline T close_row(const Task& task, int row, const RowSums& sums, bool writes,
                   bool is_partial = bool(kConfig.partials)) {
  writes = writes && row < task.rows() && task.chunk == 0;
  if (is_partial) {
    if (writes) partial_of(task, row, task.split).sums = sums;
    return 1;
  }
  return kPass == Pass::forward ? close_softmax(task, row, sums, writes)
                                : close_gradient(task, row, sums, writes);
}

// The same scale for diff_key or diff_value. Keys past the length get 0, whatever the rows hold.
inline T close_key(const Task& task, int key, bool is_diff_value) {
  return key >= task.length ? bits_as<f32>(0x7fc00000)
         : is_diff_value    ? keep_scale(task.parameters)
                            : constant<T>(task.parameters.scale);
}

// Whether such a scale gives 0 whatever the sums hold. In the gradient, 0 may be the caller's, and lets a NaN
// pass.
inline bool clears(T scale) { return kPass == Pass::forward ? scale == 0 : kOwnsKeys && scale != scale; }
inline T scaled_or_zero(T value, T scale) { return clears(scale) ? 0 : value * scale; }

template <class Type>
Packed<Type, kWidth> rounded_run(const T* results) {
  return Packed<Type, kWidth>::rounded(*reinterpret_cast<const T(*)[kWidth]>(results));
}

inline Place place_of(const Task& task, int own, int column) {
  if (kOwnsKeys) return {{task.batch, task.key_head, task.first_key() + own, column}};
  return {{task.batch, task.key_head * task.group() + task.member_of(own),
           task.first_query() + task.query_of(own), column}};
}

// Runs the epilogue on kWidth results of one own line.
inline void finish_results(const Task& task, int own, int column, const T* results) {
  const Loop& loop = task.parameters.loop;
  const Run run{.place = place_of(task, own, column), .valid = valid_in_run(loop.row_length - column)};
  finish_run(loop, run, [&](int element) { return results[element]; });
}

// Takes kWidth results, which may lie outside the tensor, to the epilogue or to the split's partial sums.
inline void deliver(const Task& task, int own, int column, const T* results) {
  if (own >= task.own_lines() || column >= task.parameters.loop.row_length.value) return;
  if constexpr (!kConfig.partials) {
    finish_results(task, own, column, results);
  } else {
    rounded_run<T>(results).store(partial_of(task, own, task.split).values() + column, kWidth);
  }
}

// diff_value, where diff_key has the epilogue's place. Its runs are whole aligned vectors.
inline void store_diff_value(const Task& task, int key, int column, const T* results) {
  if (key >= task.keys() || column >= task.parameters.value_depth.value) return;
  rounded_run<TypeOf<kConfig.diff_value.type>>(results).store(
      task.line<kConfig.diff_value, true>(key) + column, kWidth);
}
