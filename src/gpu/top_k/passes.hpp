#pragma once

#include "common/problems/top_k.hpp"
#include "gpu/device/contracts/top_k.hpp"
#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu::top_k {

constexpr int kThreads = 256;

// A line as sorted lists, end to end. The last may be shorter.
struct Lists {
  int64_t length;
  int64_t list_length;

  int64_t count() const { return ceil_div(length, list_length); }
  // After each stretch of `stretch` entries has become a list of its best k.
  Lists best(int64_t stretch, int64_t k) const {
    const int64_t kept = std::min(stretch, k);
    return {length / stretch * kept + std::min(length % stretch, kept), kept};
  }
};

bool has_wide_entries(const TopKProblem& problem);
inline int entry_bytes(const TopKProblem& problem) { return has_wide_entries(problem) ? 16 : 8; }
// Of a thread, in a block that holds all of its entries in shared memory.
inline int items_to_sort(const TopKProblem& problem) { return 128 / entry_bytes(problem); }

// Hands a problem's entries from kernel to kernel.
class Passes {
 public:
  struct Pass {
    KernelBuilder kernel;
    PassConfig config;
    PassArguments arguments;
  };

  Passes(Plan& plan, const TopKProblem& problem)
      : plan_(plan), problem_(problem), lists_{problem.length, 1} {}

  const Lists& lists() const { return lists_; }
  // A pass that leaves these lists. With one list it is the last, and writes dst.
  Pass next(const Lists& kept, int items);
  // One that only reads the entries, and writes a tensor of its own.
  Pass beside(const View& output, int items) const;

 private:
  Pass start(const std::optional<View>& output, const std::optional<View>& kept, const Lists& lists,
             int items) const;

  Plan& plan_;
  const TopKProblem& problem_;
  Lists lists_;
  std::optional<View> entries_;  // that hold the lists, after the first pass
  std::optional<View> spare_;
};

}  // namespace fuseprim::impl::gpu::top_k
