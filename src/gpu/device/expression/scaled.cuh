// A number with an exponent of its own, so that no product overflows or underflows before it is rounded.
#pragma once

#include "expression/arithmetic.cuh"

template <class Real, class Exponent>
struct Scaled {
  Real mantissa;  // from a half up to 1 in magnitude, or 0, or not finite
  Exponent exponent;

  Scaled() = default;
  Scaled(Real mantissa, Exponent exponent) : mantissa(mantissa), exponent(exponent) {}
  Scaled(Real x) {
    int own = 0;
    mantissa = frexp(x, &own);
    exponent = fabs(mantissa) < 1 ? own : 0;
  }

  Real rounded() const { return over(0); }

  friend bool is_zero(Scaled x) { return x.mantissa == 0; }

  friend Scaled binary_mul(Scaled x, Scaled y) {
    x.mantissa *= y.mantissa;
    const bool is_small = fabs(x.mantissa) < Real{0.5};
    x.mantissa *= is_small ? 2 : 1;
    x.exponent += y.exponent - (is_small ? 1 : 0);
    return x;
  }

  friend Scaled binary_add(Scaled x, Scaled y) {
    const Exponent top = is_zero(x) || (!is_zero(y) && y.exponent > x.exponent) ? y.exponent : x.exponent;
    Scaled sum(x.over(top) + y.over(top));
    sum.exponent += top;
    return sum;
  }

 private:
  // Divided by 2^power.
  Real over(Exponent power) const {
    constexpr Exponent kBeyond = 2048;
    const Exponent rest = exponent - power;
    return ldexp(mantissa, static_cast<int>(rest < -kBeyond ? -kBeyond : rest > kBeyond ? kBeyond : rest));
  }
};
