#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace fuseprim::impl::graph {

// Lays out blocks in one scratchpad, so that only those that are never alive at once overlap.
class MemoryPlanner {
 public:
  struct Lifetime {
    int first;
    int last;
  };

  MemoryPlanner() = default;
  explicit MemoryPlanner(std::span<const Lifetime> lifetimes);

  struct Layout {
    std::vector<int64_t> offsets;
    int64_t bytes = 0;
  };
  Layout lay_out(std::span<const int64_t> bytes) const;

 private:
  std::vector<std::vector<int>> rivals_;  // for each block, those that are alive with it
};

}  // namespace fuseprim::impl::graph
