#pragma once

#include "cpu/attention/buffers.hpp"
#include "cpu/attention/visibility.hpp"

namespace fuseprim::impl::cpu::attention {

// Sums diff_scores into DIFF_MASK, in a fixed order. An *entry* is the part of the mask that a pair reads.
// Pairs are numbered so that those of one entry are neighbours, and each worker takes a run of them, with
// sums of its own for each entry that it meets. So there are fewer sums than entries and workers together.
class MaskGradient {
 public:
  MaskGradient(Plan& plan, const AttentionBackwardProblem& problem, const View& diff_mask, int team,
               Buffers& buffers);

  int workers() const { return workers_; }
  int64_t first_pair_of(int64_t worker) const { return ceil_div(worker * pairs_, workers_); }
  // Its batch entry and key head.
  std::pair<int64_t, int64_t> pair_at(int64_t number) const;
  // Clears them when the worker first meets the entry.
  char* sums_for(Slots slots, int64_t worker, int64_t pair) const;

  // Where a tile's diff_scores go, with a line for each key, before they are added.
  void* tile_buffer(char* own) const { return tile_.in(own); }
  void add(const Panel& panel, const Tile& tile, char* own, char* sums) const;
  // After all workers.
  void finish(Slots slots, Threads threads) const;

 private:
  int64_t batch_;
  int64_t key_heads_;
  int64_t group_;
  int64_t pairs_;
  int workers_;
  int size_;         // of a value
  Dims dims_;        // of the mask, with 1 where it is broadcast
  Dims entry_dims_;  // [heads, queries, keys]
  int64_t sharers_;  // the pairs of each entry
  FoldKernels folds_;
  RowWriter writer_;
  Buffers sums_;
  Buffer<char> tile_;
  Buffer<char> rows_;
};

}  // namespace fuseprim::impl::cpu::attention
