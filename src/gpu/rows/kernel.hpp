#pragma once

#include "common/problems/rows.hpp"
#include "gpu/device/contracts/rows.hpp"
#include "gpu/kernel/builder.hpp"

// What the kernels for softmax and normalization share. device/kernels/rows/threads.cuh explains the terms.
namespace fuseprim::impl::gpu {

// How a kernel spreads over threads.
struct RowsSpread {
  int threads;
  int lanes;
  int inner_lanes;
  int runs;  // that a thread holds at a time
  int64_t parts = 1;
  int64_t iterations = 1;
  int64_t blocks = 0;  // if not one for each part of each row block
  int64_t part_stride = 0;
  int registers = 128;  // at most, for a thread
  int sure_runs = 0;    // of `runs`, which every lane has
  bool is_clustered = false;
  bool sums_over_rows = false;

  int slots() const { return threads / lanes; }
};

// A problem's loop as one kernel walks it.
class RowsLoop : public rows::Walk {
 public:
  // `states` is a view of the scratchpad, with four values of the domain to each element.
  RowsLoop(RowsProblem given, const Plan& plan, const std::optional<View>& states = {},
           bool is_merge = false);

  int64_t row_runs() const;
  int64_t value_runs() const { return counted.product() / row_runs(); }
  int64_t row_blocks(const RowsSpread& spread) const { return ceil_div(row_runs(), spread.slots()); }
  int run_bytes() const { return width * size_of(problem.src.type); }
  // The registers that the loaded values of one run take.
  int words_per_run() const;
  // How many runs a thread can hold in so many registers, and afford copies of the epilogue for.
  int affordable_runs(int words) const;
  // Whether each request may bring another length of rows. Choices are then coarser, to make fewer kernels.
  bool has_varying_rows() const;
  // Whether a row has several lines, of fewer bytes than this, which lie between those of its neighbours.
  bool interleaves_rows(int bytes = kCacheLineBytes) const;

  // The registers that the epilogue's operands for one run take.
  int words_of_inputs() const;

  // Whether a kernel that holds each row in one block can run the problem's quantizer too.
  bool can_quantize(const Plan& plan, const Quantizer& quantizer) const;
  // How many make one of its groups; 0 if it has none.
  int group_runs() const;

  // The same loop with a block's lines passing through shared memory, if they are dense.
  std::optional<RowsLoop> staged(const Plan& plan) const;

  // `values_per_row` is that of the whole problem, of which this loop may sum a part.
  void launch(Plan& plan, const Contract<rows::Config, rows::Arguments>& contract, const RowsSpread& spread,
              int64_t values_per_row) const;

  RowsProblem problem;
  int width = 1;
  Dims counted;  // the dims, with the inner one in runs; that takes in the next if runs wrap

 private:
  void choose_width(const Plan& plan);
  bool has_lines_in_other_phase() const;
  void count_runs();
  Access choose_access(Plan& plan, const View& view, bool is_output) const;
  bool keeps_column(const RowsSpread& spread) const;
  bool repeats(const View& view, const RowsSpread& spread) const;
  int words_of(const View& view) const;
  rows::Operands add_operands(KernelBuilder& kernel, const RowsSpread& spread) const;
  rows::QuantizerConfig add_quantizer(KernelBuilder& kernel) const;
  rows::Sharing sharing_of(const RowsSpread& spread) const;
};

bool varies_within_rows(const RowsProblem& problem, const std::optional<View>& view);
// Whether a reduced output takes in all rows, and keeps some of their columns apart.
bool is_across_rows(const RowsProblem& problem, const View& output);
std::vector<size_t> outputs_across_rows(const RowsProblem& problem);
// Whether diff_weights and diff_bias, if any, have one element for each row.
bool has_gradients_by_row(const RowsProblem& problem);

}  // namespace fuseprim::impl::gpu
