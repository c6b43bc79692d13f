#pragma once

#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {

// How many elements a thread can afford to work on at once.
int affordable_elements(const Map& map);
// A full vector of the widest tensor that streams.
int preferred_width(const Map& map);
// The widest runs, up to `most`, in which dst has vectors. Pairs of 4-bit elements come first, and are never
// parted.
int widest_runs(const Plan& plan, const Map& map, int most);

// For collapsed maps that write disjoint memory. Those that can run one kernel share a launch.
void add_streaming(Plan& plan, std::vector<Map> maps);

}  // namespace fuseprim::impl::gpu
