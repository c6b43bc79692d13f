#include "common/graph/memory.hpp"

#include <numeric>

#include "common/view.hpp"

namespace fuseprim::impl::graph {
namespace {

template <class Key>
std::vector<int> sorted_by(size_t count, const Key& key) {
  std::vector<int> blocks(count);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::ranges::stable_sort(blocks, {}, key);
  return blocks;
}

}  // namespace

MemoryPlanner::MemoryPlanner(std::span<const Lifetime> lifetimes) : rivals_(lifetimes.size()) {
  std::vector<int> alive;
  for (const int block : sorted_by(lifetimes.size(), [&](int each) { return lifetimes[each].first; })) {
    std::erase_if(alive, [&](int other) { return lifetimes[other].last < lifetimes[block].first; });
    rivals_[block] = alive;
    for (const int other : alive) rivals_[other].push_back(block);
    alive.push_back(block);
  }
}

// From the largest down, each takes the lowest gap that its rivals leave.
MemoryPlanner::Layout MemoryPlanner::lay_out(std::span<const int64_t> bytes) const {
  Layout layout{std::vector<int64_t>(bytes.size())};
  std::vector<int64_t> ends(bytes.size());
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const int block : sorted_by(bytes.size(), [&](int each) { return -bytes[each]; })) {
    if (bytes[block] == 0) break;
    taken.clear();
    for (const int rival : rivals_[block]) {
      if (ends[rival] != 0) taken.emplace_back(layout.offsets[rival], ends[rival]);
    }
    std::ranges::sort(taken);
    int64_t& offset = layout.offsets[block];
    for (const auto& [begin, end] : taken) {
      if (offset + bytes[block] <= begin) break;
      offset = std::max(offset, end);
    }
    ends[block] = round_up(offset + bytes[block], kScratchpadAlignment);
    layout.bytes = std::max(layout.bytes, ends[block]);
    if (layout.bytes > int64_t{1} << 61) fail(fuseprim_out_of_memory, "the scratchpad would pass 2^61 bytes");
  }
  return layout;
}

}  // namespace fuseprim::impl::graph
