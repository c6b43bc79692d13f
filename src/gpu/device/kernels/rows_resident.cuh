// Holds each row in the registers of some lanes, of a block or of a cluster, and so reads it only once.
// With sums_over_rows a block takes many rows one after another, and keeps its part of the weights' and
// bias's gradients, and of the epilogue's reductions across rows.
#include "kernels/rows/cluster.cuh"
#include "kernels/rows/results.cuh"

struct ParameterGradients {
  T of_bias[Chunk::kSteps][kWidth] = {};
  T of_weights[Chunk::kSteps][kWidth] = {};

  void add(const Chunk& chunk, const KnownRows& known) {
#pragma unroll
    for (int step = 0; step < Chunk::kSteps; ++step) {
      if (!chunk.rows.start.exists || !chunk.position(step).exists) continue;
#pragma unroll
      for (int index = 0; index < kWidth; ++index) {
        if (index >= Chunk::width_of(step)) break;
        const Element element = chunk.at(step, index, known);
        of_bias[step][index] += element.g;
        of_weights[step][index] += element.g * element.normalized();
      }
    }
  }
};

// Brings the values of a block's next rows into L2. Its sums leave room for too few loads to keep the memory
// busy.
inline void prefetch(const Rows& rows) {
  if (!rows.start.exists) return;
  if (own_lane() == 0) {
    decltype(Surroundings<false>::mean)::prefetch(rows, rows.start);
    decltype(Surroundings<false>::variance)::prefetch(rows, rows.start);
  }
#pragma unroll
  for (int step = 0; step < Chunk::kSteps; ++step) {
    const Position at = Chunk::position(rows, 0, step);
    if (!at.exists) continue;
    Source::prefetch(rows, at);
    DiffDst::prefetch(rows, at);
    Prologue{}.for_each([&](auto& operand) { operand.prefetch(rows, at); });
  }
}

// 16-bit values are compared in pairs, as they lie.
template <class Half>
T largest_of_halves(const Chunk& chunk, const auto& values) {
  T largest = kNoLead;
  auto pair = Packed<Half, 2>::rounded({kNoLead, kNoLead});  // -inf
#pragma unroll
  for (int step = 0; step < Chunk::kSteps; ++step) {
    if (!chunk.position(step).exists) continue;
    if (step >= kConfig.runs) largest = lead(largest, values[step].src.at(0));
#pragma unroll
    for (const u32 word : values[step].src.run.words) {
      if (step < kConfig.runs) pair.words[0] = max_or_nan_of_pairs<kSame<Half, bf16>>(pair.words[0], word);
    }
  }
  return lead(largest, lead(to<T>(pair[0]), to<T>(pair[1])));
}

// For moments, the mean of each lane's first run is near enough: its squared distance from the whole mean is
// at most about one variance for each run. That spares a pass, which is worth counting the values if it would
// unpack them.
inline void choose_pivots(State (&states)[kOwnRows], Chunk& chunk, const KnownRows& known) {
  constexpr bool kSamples = kTakesMoments && (kConfig.unpacks_again || kConfig.is_clustered);
  T leads[kOwnRows];
#pragma unroll
  for (T& value : leads) value = kNoLead;
  if constexpr (kTakesExponentials && kAlongRows && kWidth > 1 && is_vector(Source::kAccess) &&
                kAmong<Source::Type, bf16, f16> && !Prologue::kExists) {
    leads[0] = largest_of_halves<Source::Type>(chunk, chunk.values);
  } else {
    chunk.for_each<(kSamples ? 1 : Chunk::kSteps)>(
        known, [&](const Element& element, int row) { leads[row] = lead(leads[row], element.x); });
  }
  if constexpr (kSamples) {
    T counts[kConfig.is_clustered ? 2 : 1] = {static_cast<T>(chunk.count<1>())};
    if constexpr (kConfig.is_clustered) counts[kConfig.is_clustered] = static_cast<T>(chunk.count());
    agree_on_pivots(leads, counts);
    states[0].count = counts[kConfig.is_clustered];
  } else {
    agree_on_pivots(leads, constant<T>(chunk.rows.parameters.share));
  }
#pragma unroll
  for (int row = 0; row < kOwnRows; ++row) states[row].pivot = leads[row];
}

inline void run_rows(const Parameters& parameters, Index row_block, Index part, ParameterGradients& gradients,
                     ColumnTotals& columns) {
  const Rows rows(parameters, row_block);
  if constexpr (kConfig.is_staged) {
    Source::copy_stage<false>(rows, row_block);
    DiffDst::copy_stage<false>(rows, row_block);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }
  Chunk chunk(rows, part);
  if constexpr (kConfig.sums_over_rows) {
    const Index next = row_block + parameters.blocks;
    if (next < parameters.row_blocks.value) prefetch({parameters, next});
  }
  const KnownRows known(rows);
  chunk.complete();

  State states[kOwnRows] = {};
  if constexpr (kHasPivot) choose_pivots(states, chunk, known);
  if constexpr (kConfig.sums_over_rows) gradients.add(chunk, known);
  if constexpr (kTakesSums)
    chunk.for_each(known, [&](const Element& element, int row) { states[row].add(element); });
  Results results(chunk);
  // The previous rows' sums must have been read.
  if constexpr (kConfig.sums_over_rows && kLanes > kLanesInWarp) __syncthreads();
  if constexpr (kTakesSums) add_up_lanes(states);
  if constexpr (kConfig.is_clustered)
    in_shared_memory<ClusterExchange>().merge(states, static_cast<int>(part), parameters);
  settle(states, known, rows, own_lane() == 0 && part == 0);
  Totals totals;
  results.store(states, known, totals, &columns);
  totals.store(rows, part);
  if constexpr (kConfig.is_staged) {
    __syncthreads();
    Destination::copy_stage<true>(rows, row_block);
  }
}

FP_KERNEL(parameters) {
  if constexpr (kConfig.is_clustered) in_shared_memory<ClusterExchange>().open(parameters);
  const auto block = static_cast<Index>(blockIdx.x);
  ParameterGradients gradients;
  ColumnTotals columns;
  follow_previous_kernel(parameters.loop);
  if constexpr (kConfig.sums_over_rows) {
    for (Index row_block = block; row_block < parameters.row_blocks.value; row_block += parameters.blocks)
      run_rows(parameters, row_block, 0, gradients, columns);
    const Rows first_rows(parameters, block);
    store_columns<DiffBias>(gradients.of_bias, first_rows);
    store_columns<DiffWeights>(gradients.of_weights, first_rows);
    columns.store(first_rows);
  } else {
    Index row_block = block;
    const Index part = kConfig.is_clustered ? take_remainder(row_block, parameters.parts) : 0;
    run_rows(parameters, row_block, part, gradients, columns);
  }
}
