#pragma once

#include "common/map.hpp"
#include "common/plan.hpp"

// Maps that write 4-bit tensors. Two threads must not write the halves of one byte at the same time.
namespace fuseprim::impl {

// Whether a 4-bit view's elements lie side by side along the last axis, in lines that each start a byte.
bool has_paired_nibbles(const View& view);
// Whether a map from `nibble_passes` writes such lines. A thread must then take both elements of each pair.
bool writes_pairs(const Map& map);

// Divides maps that write disjoint elements into passes, which must run one after the other. In each, a map
// writes either whole bytes along its last axis, or only halves of bytes whose other halves the pass leaves
// alone.
std::vector<std::vector<Map>> nibble_passes(Plan& plan, std::span<const Map> maps);

}  // namespace fuseprim::impl
