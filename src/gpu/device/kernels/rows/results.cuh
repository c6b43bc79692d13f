// Runs the epilogue on a chunk. Its operands are loaded a batch of runs ahead, and only once if they repeat.
#pragma once

#include "kernels/rows/quantizer.cuh"
#include "kernels/rows/totals.cuh"

using Destination = Operand<kTensorAt[0]>;

struct EpilogueOperands {
#define FP_OPERAND(number) Operand<kTensorAt[number]> x##number;
  FP_INPUTS(FP_OPERAND)

  template <bool kRepeating>
  void load([[maybe_unused]] const Rows& rows, [[maybe_unused]] const Position& at) {
#define FP_LOAD_OPERAND(number) \
  if constexpr (kTensorAt[number].repeats == kRepeating) x##number.load(rows, at);
    FP_INPUTS(FP_LOAD_OPERAND)
  }

  static Inputs of_edge([[maybe_unused]] const Rows& rows, [[maybe_unused]] const Position& at) {
    [[maybe_unused]] EpilogueOperands loaded{};
    Inputs inputs;
#define FP_LOAD_EDGE(number)            \
  loaded.x##number.load_edge(rows, at); \
  inputs.x##number = loaded.x##number.run;
    FP_INPUTS(FP_LOAD_EDGE)
    return inputs;
  }

  Inputs completed([[maybe_unused]] const Rows& rows, [[maybe_unused]] const Position& at) const {
    Inputs inputs;
#define FP_COMPLETE_OPERAND(number) inputs.x##number = x##number.completed(rows, at);
    FP_INPUTS(FP_COMPLETE_OPERAND)
    return inputs;
  }
};

class Results {
 public:
  // Starts the first loads, which need no sums.
  explicit Results(const Chunk& chunk) : chunk_(chunk) {
    if (chunk.position(0).exists) ahead_[0].load<true>(chunk.rows, chunk.position(0));
#pragma unroll
    for (int step = kConfig.batch - 1; step >= 0; --step) {
      ahead_[step] = ahead_[0];
      load(step);
    }
  }

  void store(const State (&states)[kOwnRows], const KnownRows& known, Totals& totals,
             ColumnTotals* columns = nullptr) {
    const Rows& rows = chunk_.rows;
    Either<kQuantizes, Quantizer<>, NoQuantizer> quantizer;
    const auto finish_step = [&]<int kCount>(int step, const Position& at, const Inputs& inputs) {
      const Outputs outputs = compute_run<kCount>(rows.parameters.loop, inputs, [&](int index) {
        const int row = kAlongRows ? 0 : index;
        return states[row].result(chunk_.at(step, index, known), known.of[row]);
      });
      if constexpr (!kTensorAt[0].is_index)
        kCount == kWidth ? Destination::store(rows, at, outputs.dst)
                         : Destination::store(rows, at, 0, outputs.dst[0]);
#define FP_STORE_FURTHER(number) \
  Operand<kTensorAt[number]>::store_further<kCount>(rows, at, outputs.x##number);
      FP_OUTPUTS(FP_STORE_FURTHER)
      quantizer.keep<kCount>(step, outputs.dst);
      totals.add<kCount>(outputs);
      // Where rows are staged, the runs of a missing row seem to exist.
      if constexpr (kConfig.sums_over_rows) {
        if (rows.start.exists) columns->add<kCount>(step, outputs);
      }
    };
#pragma unroll
    for (int step = 0; step < kConfig.runs; ++step) {
      if (const Position at = chunk_.position(step); at.exists)
        finish_step.operator()<kWidth>(step, at, ahead_[step % kConfig.batch].completed(rows, at));
      if (step + kConfig.batch < kConfig.runs) load(step + kConfig.batch);
    }
#pragma unroll
    for (int step = kConfig.runs; step < Chunk::kSteps; ++step) {
      if (const Position at = chunk_.position(step); at.exists)
        finish_step.operator()<1>(step, at, EpilogueOperands::of_edge(rows, at));
    }
    quantizer.store(chunk_);
  }

 private:
  void load(int step) {
    if (const Position at = chunk_.position(step); at.exists)
      ahead_[step % kConfig.batch].load<false>(chunk_.rows, at);
  }

  const Chunk& chunk_;
  EpilogueOperands ahead_[kConfig.batch] = {};
};
