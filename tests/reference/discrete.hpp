// Logical and bitwise operations, and floor division.
#pragma once

#include "reference/problem.hpp"

namespace fuseprim::test {

// The narrowest type that holds all of an integer problem's tensors.
data_type word_type(const Problem& problem);

Range logical(binary_alg alg, const Range& x, const Range& y);
Range bitwise(data_type word, binary_alg alg, const Range& x, const Range& y);
// The quotient or the remainder.
Range floor_division(const Arithmetic& arithmetic, binary_alg alg, const Range& x, const Range& y);

}  // namespace fuseprim::test
