#pragma once

#include "reference/arithmetic.hpp"

namespace fuseprim::test {

// A floating-point product, multiplied in any order. No part of it leaves the range.
class Product {
 public:
  void multiply(Real factor) {
    ++count_;
    int power = 0;
    fraction_ = std::frexp(fraction_ * factor, &power);
    if (!std::isfinite(factor) || factor == 0) return;
    power_ += power;
    whole_ = whole_ && factor == std::rint(factor);
  }

  // Or, far outside the range of t, a value that is outside it too.
  Real exact() const {
    return std::ldexp(fraction_, static_cast<int>(std::clamp<int64_t>(power_, -4000, 4000)));
  }

  Range total(const Arithmetic& arithmetic) const {
    const Real size = std::abs(exact());
    const bool is_exact = size == 0 || (whole_ && size <= 1 / arithmetic.unit());
    return arithmetic.settled(is_exact ? Range::of(exact()) : arithmetic.within(exact(), 2 * count_ * size));
  }

 private:
  Real fraction_ = 1;
  int64_t power_ = 0;
  int64_t count_ = 0;
  bool whole_ = true;
};

}  // namespace fuseprim::test
