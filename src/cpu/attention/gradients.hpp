#pragma once

#include "cpu/attention/mainloop.hpp"
#include "cpu/attention/mask_gradient.hpp"

namespace fuseprim::impl::cpu::attention {

// One thread's work on the gradients: it takes some or all panels of a pair through five products for each
// tile. That finishes what belongs to their rows, and leaves sums for the keys and values. DIFF_SLOPES and
// DIFF_SINKS get a term for each row.
template <class T>
class Gradients {
 public:
  Gradients(Plan& plan, const AttentionBackwardProblem& problem, int team);

  std::string description() const;
  const MaskGradient* mask_gradient() const { return mask_gradient_ ? &*mask_gradient_ : nullptr; }
  Panels panels_of(int64_t queries) const { return {group_, queries, kDomainOf<T>}; }

  // There is a set of `sums` for each of the team.
  void run(Slots slots, const Task& task, int thread, int64_t sums, char* mask_sums = nullptr) const;
  // Writes a task's share of its pair's keys, given the sums of the first part. The others' follow.
  void finish_keys(Slots slots, const Task& task, int64_t first_sums) const;

 private:
  // The queries or diff_dst, and the gradient that sums their rows.
  struct Side {
    PanelSource source;
    int64_t pitch;
    RowWriter writer;
    Buffer<T> sums;
  };
  // A weight is e^(score - offset) * factor.
  struct RowState {
    Row<T> offsets;
    Row<T> factors;
    Row<T> deltas;

    Row<T> diff_slopes;
  };
  struct Bundle;

  Side side_of(const AttentionBackwardProblem& problem, const View& rows, const View& gradient,
               int64_t depth);
  void read(Slots slots, Bundle& bundle, int64_t number, char* own) const;
  void normalize_again(Slots slots, Bundle& bundle, char* own) const;
  void meet(Slots slots, Bundle& bundle, const Meeting<T>& at, char* own, char* sums, char* mask_sums) const;
  Block<T> results_of(const Bundle& bundle, int64_t number, char* own) const;
  void finish_rows(Slots slots, Bundle& bundle, int64_t number, char* own) const;

  T scale_;
  int64_t group_;
  int64_t depth_;
  int64_t value_depth_;
  bool adds_mask_;
  DataType operands_;
  int64_t bundle_;   // panels that walk the keys together
  Buffers buffers_;  // of one thread
  Buffers sums_;
  Mainloop<T> mainloop_;
  GradientKernels<T> kernels_ = gradient_kernels<T>();
  FoldKernels::Accumulate add_ = fold_kernels(kTypeOf<T>, Fold::sum).down_columns;
  Side query_;
  Side diff_dst_;
  PanelReader dst_reader_;
  std::optional<PanelReader> diff_dst_reader_;  // if the products take another type
  PanelReader log_sum_exp_reader_;
  RowWriter writer_;
  std::optional<RowWriter> diff_slopes_;
  std::optional<RowWriter> diff_sinks_;
  std::optional<MaskGradient> mask_gradient_;
  Buffer<T> dsts_;  // dst and diff_dst
  Buffer<T> diff_products_;
  Buffer<T> derivatives_;
  Buffer<T> results_;
};

}  // namespace fuseprim::impl::cpu::attention
