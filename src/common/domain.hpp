#pragma once

#include <limits>
#include <span>

#include "common/map.hpp"

namespace fuseprim::impl {

// What the choice of domain needs to know about the operation in front of an epilogue. Maps use the default.
struct Producer {
  std::span<const DataType> tensors;
  bool integer_valued = true;                              // given integer tensors
  double bound = std::numeric_limits<double>::infinity();  // of the result's magnitude, if so
  bool complex = false;
};

// The largest magnitude of an integer type.
double bound_of(DataType type);
// The ends of a real type's finite values.
double lowest_of(DataType integer);
double largest_of(DataType type);
// The narrowest integer type that holds all of these, which are integers.
DataType common_type(std::span<const DataType> types);
// The largest magnitude of a reduction of integers, if it keeps them.
double bound_after(fuseprim_reduction_alg_t alg, double bound, int64_t count);

// Chooses the map's domain, and refuses what it cannot do with complex values.
void settle_domain(Map& map, const Producer& producer);
// The same for the chains before and after an operation, which share one.
void settle_domain(Map& prologue, Map& epilogue, const Producer& producer);

// Whether each node has a complex argument.
std::vector<bool> complex_nodes(const Map& map);

// The map that copies or converts, through the narrowest domain that is exact.
Map conversion(const Dims& dims, const View& src, const View& dst);

}  // namespace fuseprim::impl
