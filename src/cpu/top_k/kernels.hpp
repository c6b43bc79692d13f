#pragma once

#include <optional>

#include "common/expression.hpp"

namespace fuseprim::impl::cpu {

// The candidates for a line's best k. Among equal keys they are always in the order of their positions.
struct Shortlist {
  // Each array has room for `capacity` and a further vector.
  struct Arrays {
    void* keys;  // signed integers of the domain's size; the better value has the larger
    int64_t* positions;
  };

  Arrays held;
  Arrays spare;
  int64_t capacity;  // the whole line, or else well above k and a piece
  int64_t k;
  bool smallest;
  int64_t count = 0;
  std::optional<int64_t> bar;  // k of those held have this key or a larger one
};

struct TopKKernels {
  // Takes the next piece of the line, as dense values of the domain.
  void (*offer)(Shortlist& list, const void* values, int64_t count, int64_t first_position);
  // Leaves the positions of the best k in order, at the start of those held.
  void (*sort)(Shortlist& list);
};

TopKKernels top_k_kernels(Domain domain);

}  // namespace fuseprim::impl::cpu
