// The gradient of a mask. A block has one tile of rows and one step of keys, which its split numbers, and
// sums their diff_scores over the batch entries and key heads that share them. The result has been filled
// with zeros.
#pragma once

#include "kernels/attention/results.cuh"
#include "kernels/attention/steps.cuh"

// Calls visit(task, steps) for each of those whose step is not hidden. Gives whether there was one.
template <class OneStep, class Visit>
bool for_each_sharer(const Task& first, int step, const Visit& visit) {
  const Parameters& parameters = first.parameters;
  if (first.is_idle() || first.split * step >= first.keys()) return false;
  bool has_any = false;
  Task task = first;
  for (s64 batch = first.batch; batch < parameters.batch.value; batch += parameters.batch_step.value) {
    if (batch != first.batch) task.move_to(static_cast<Index>(batch));
    for (task.key_head = first.key_head; task.key_head < parameters.key_heads;
         task.key_head += parameters.grid_heads) {
      const OneStep steps = OneStep::only(task, task.split * step);
      if (!steps.has_step()) continue;
      visit(task, steps);
      has_any = true;
    }
  }
  return has_any;
}

inline void store_sum(const Task& task, int row, int key, T sum) {
  if (row < task.rows() && key < task.keys()) finish_results(task, row, task.first_key() + key, &sum);
}
