#pragma once

#include "cpu/attention/scorer.hpp"

namespace fuseprim::impl::cpu::attention {

// Divides a panel's weighted values by the sums of their weights, and writes the forward pass's outputs.
template <class T>
class ResultWriter {
 public:
  ResultWriter(const AttentionProblem& problem, Pitches pitches)
      : depth_(problem.value_depth), pitches_(pitches), dst_(problem.epilogue, pitches) {
    if (problem.log_sum_exp)
      log_sum_exp_.emplace(Map{problem.query_rows(1), *problem.log_sum_exp, kDomainOf<T>}, Pitches{1, 1});
  }

  void run(Slots slots, const Scorer<T>& scorer, const Panel& panel, const Block<T>& results, T* maxima,
           T* sums) const {
    for (int64_t row = 0; row < panel.rows(); ++row) {
      // All scores are -inf, and such a key's value may have been NaN.
      for (int64_t column = 0; sums[row] == 0 && column < depth_; ++column)
        results.values[row * pitches_.row + column * pitches_.column] = 0;
    }
    scorer.normalize(slots, panel, maxima, sums);
    scorer.kernels.multiply(results, sums);
    dst_.run(slots, panel, results.values);
    if (log_sum_exp_) log_sum_exp_->run(slots, panel, maxima);
  }

 private:
  int64_t depth_;
  Pitches pitches_;
  RowWriter dst_;
  std::optional<RowWriter> log_sum_exp_;
};

}  // namespace fuseprim::impl::cpu::attention
