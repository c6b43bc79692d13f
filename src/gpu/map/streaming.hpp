#pragma once

#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {

// How many elements a thread can afford to work on at once.
int affordable_elements(const Map& map);
// A full vector of the widest tensor that streams.
int preferred_width(const Map& map);

// For collapsed maps that write disjoint memory. Those that can run one kernel share a launch.
void add_streaming(Plan& plan, std::vector<Map> maps);

}  // namespace fuseprim::impl::gpu
