#pragma once

#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// For maps that read no result and write disjoint memory.
void add_maps(Plan& plan, std::span<const Map> maps, bool may_tile = true);
// Always one kernel.
inline void add_map(Plan& plan, const Map& map) { add_maps(plan, {&map, 1}); }

// Whether an input lies so far across dst's rows that it is best read in tiles.
bool is_transposing(const Map& map);

}  // namespace fuseprim::impl::gpu
