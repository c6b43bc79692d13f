#pragma once

#include "common/map.hpp"

// For primitives that work on each line along one axis.
namespace fuseprim::impl {

// An axis as a caller gives it, counted from the front.
int checked_axis(int axis, const Dims& dims);

// Makes the axis the last, and collapses the others into one or more. `views` are over the same dims, but for
// that axis. The order follows the strides of dst, or of the first view.
void arrange_lines(Map& map, int axis, const std::vector<View*>& views, bool follows_dst);

inline int64_t line_count(const Dims& arranged) { return arranged.first(arranged.size() - 1).product(); }

// The narrowest domain that holds every value of a real type.
Domain exact_domain(DataType type);

}  // namespace fuseprim::impl
