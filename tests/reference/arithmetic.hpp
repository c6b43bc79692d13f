#pragma once

#include "reference/range.hpp"

namespace fuseprim::test {

// Arithmetic in the type of t (s64, f32 or f64). Each result holds all that docs/reference/types.md allows
// for any values within the operands. A result that needs no rounding is exact, so small integers compare
// exactly.
class Arithmetic {
 public:
  // Bitwise not and left shifts work on the bits of `word`.
  explicit Arithmetic(data_type type, data_type word = s64);

  data_type type() const { return type_; }
  bool wraps() const { return type_ == s64; }
  data_type word() const { return word_; }
  Real unit() const { return unit_; }
  Real tiny() const { return tiny_; }
  Real huge() const { return huge_; }

  Range constant(double value) const { return Range::of(stored(type_, value)); }
  // An exact value, converted to the type of t.
  Range converted(Real value) const;
  // Adds what any result may do: overflow, flush to zero, and give a zero either sign.
  Range settled(Range result) const;
  Range rounded(Range exact) const;
  // An exact value with an error of at most `units` times u, or the smallest normal number.
  Range within(Real value, Real units) const;

  Range add(const Range& x, const Range& y) const;
  Range sub(const Range& x, const Range& y) const { return add(x, neg(y)); }
  Range mul(const Range& x, const Range& y) const;
  Range div(const Range& x, const Range& y) const;
  Range neg(const Range& x) const;
  Range abs(const Range& x) const;
  Range pow(const Range& x, const Range& y) const;
  Range binary(binary_alg alg, const Range& x, const Range& y) const;

  Number binary(binary_alg alg, const Number& x, const Number& y) const;
  // As a step of the user's chain, which is never contracted with its neighbours.
  Number step(binary_alg alg, const Number& x, const Number& y) const;
  Number scaled(const Number& x, const Range& scale) const;
  // |x|^2 or |x| of a complex value.
  Range modulus(const Number& x, bool squared) const;
  // t as if it were stored as `type` and read again.
  Number round_to(data_type type, const Number& t) const;

  // Whether storing some value of t as `type` gives `value`.
  bool may_store(const Range& t, data_type type, Real value) const;

 private:
  Range as_stored(data_type type, const Range& t) const;
  Range prelu(const Range& x, const Range& y) const;
  Number complex_product(const Number& x, const Number& y, bool divide) const;
  bool squares_stay_in_range(const Number& x) const;

  data_type type_;
  data_type word_;
  Real unit_;
  Real tiny_;
  Real huge_;
};

// The hull of `at` over x, for a function that is monotonic on either side of 0 and gives NaN for NaN.
template <class Function>
Range over_monotonic_pieces(const Range& x, const Function& at) {
  Range result{.nan = x.nan};
  if (!x.has_numbers()) return result;
  result.include(at(x.lo));
  if (x.hi != x.lo) result.include(at(x.hi));
  if (x.has_both_signs()) {
    for (const Real zero : {-0.0L, 0.0L}) result.include(at(zero));
  }
  // Powers are defined at -inf and at -0, but not always between.
  if (x.lo == -kInfinity && x.hi >= -1) result.include(at(-1));
  return result;
}

}  // namespace fuseprim::test
