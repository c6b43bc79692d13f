#pragma once

#include "common/plan.hpp"
#include "common/problems/indexed.hpp"
#include "cpu/expression/block.hpp"
#include "cpu/runtime/threads.hpp"

// The passes of gather and scatter. They trust the indices.
namespace fuseprim::impl::cpu::indexed {

void add_gather(Plan& plan, const GatherProblem& problem);
// For a plain scatter or gradient whose type has an adder, if it adds: the updates go straight into dst.
void add_in_place(Plan& plan, const ScatterProblem& problem);
// For any but complex sums, whose scratchpad holds a copy of dst: through plain problems, and maps around
// them.
void add_staged(Plan& plan, const ScatterProblem& problem);
// For any: the lists are sorted, and each target is computed once.
void add_by_target(Plan& plan, const ScatterProblem& problem);

// Elements of a block that passes through buffers, which stay in the first-level cache.
constexpr int64_t kBlockElements = 2048;

// Such a result leaves the caches before anything can use it.
inline bool goes_past_caches(const Map& map, int64_t elements) {
  return static_cast<double>(elements) * size_of(map.dst().type) >= kSteadyBytes &&
         std::ranges::count(map.inputs, map.dst().strides, &View::strides) == 0;
}

// Gives the selection an axis of rows before its last, if it has none.
inline void add_row_axis(IndexedMap& indexed, std::initializer_list<Dims*> more_strides = {}) {
  if (indexed.map.dims.size() > 2) return;
  indexed.map.dims.insert(1, 1);
  indexed.indices.strides.insert(1, 0);
  for (Dims* strides : indexed.map.all_strides()) strides->insert(1, 0);
  for (Dims* strides : more_strides) strides->insert(1, 0);
}

// The same buffers for each thread, in the plan's scratchpad.
class ThreadBuffers {
 public:
  // A view for BlockMap, of a block with dense rows.
  View reserve(TileShape block, DataType type, int rank = 2) {
    View view = layout_.reserve({block.rows, block.columns}, type);
    view.slot = kBlockSlot;
    return broadcast_to_rank(view, rank);
  }
  void place(Plan& plan, int threads) { offset_ = plan.scratchpad().reserve(threads * layout_.size()); }
  char* of_thread(Slots slots, int thread) const {
    return scratchpad_at(slots, offset_ + thread * layout_.size());
  }

 private:
  ScratchpadLayout layout_;
  int64_t offset_ = 0;
};

}  // namespace fuseprim::impl::cpu::indexed
