#pragma once

#include "cpu/attention/panels.hpp"

// A hidden NaN or infinity would spread through its product with a weight of 0. So where a tile hides
// something and an operand has such values, the product takes zeros for them, which gives the bits that any
// finite values would. They are then added wherever their weights are not 0.
namespace fuseprim::impl::cpu::attention {

// With zeros for the special values.
Matrix finite_copy(const Matrix& matrix, char* buffer, int64_t pitch);

// sums[target, column] += factors[target, line] * matrix[line, column]
template <class T>
struct SpecialProduct {
  const T* factors;
  const T* weights;  // laid out like those
  Pitches factor_pitches;
  int64_t targets;
  T* sums;
  Pitches sum_pitches;
};

template <class T>
void add_specials(const Matrix& matrix, const SpecialProduct<T>& product);

}  // namespace fuseprim::impl::cpu::attention
