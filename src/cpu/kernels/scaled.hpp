#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>

namespace fuseprim::impl::cpu {

// mantissa 2^exponent, so that no product overflows or underflows before it is rounded. The exponent only
// moves when the mantissa strays far from 1, so most steps are one operation and a check.
struct Scaled {
  double mantissa;
  int64_t exponent = 0;

  // A term of a sum must come from here, or from an operation. Any number can be a factor.
  static Scaled of(double x) { return Scaled{x} * Scaled{1}; }

  double rounded() const {
    const int64_t power = std::clamp<int64_t>(exponent, -2000, 2000);
    return mantissa * two_to(power >> 1) * two_to(power - (power >> 1));
  }

  friend Scaled operator*(Scaled x, Scaled y) {
    const double product = x.mantissa * y.mantissa;
    if (std::abs(product) >= 0x1p-500 && std::abs(product) <= 0x1p500) [[likely]]
      return {product, x.exponent + y.exponent};
    if (x.mantissa == 0 || y.mantissa == 0 || !std::isfinite(x.mantissa) || !std::isfinite(y.mantissa))
      return {product};
    x = x.normalized();
    y = y.normalized();
    return {x.mantissa * y.mantissa, x.exponent + y.exponent};
  }

  friend Scaled operator+(Scaled x, Scaled y) {
    if (x.exponent == y.exponent) [[likely]]
      return {x.mantissa + y.mantissa, x.exponent};
    if (x.mantissa == 0 || y.mantissa == 0) return x.mantissa == 0 ? y : x;
    if (x.exponent < y.exponent) std::swap(x, y);
    return {x.mantissa + Scaled{y.mantissa, y.exponent - x.exponent}.rounded(), x.exponent};
  }

  // With a mantissa from 1 up to 2 in magnitude, unless it is 0 or not finite.
  Scaled normalized() const {
    if (mantissa == 0 || !std::isfinite(mantissa)) return {mantissa};
    const Scaled x = std::isnormal(mantissa) ? *this : Scaled{mantissa * 0x1p64, exponent - 64};
    const auto bits = std::bit_cast<int64_t>(x.mantissa);
    const int64_t power = (bits >> 52 & 0x7ff) - 1023;
    return {std::bit_cast<double>(bits - (power << 52)), x.exponent + power};
  }

 private:
  static double two_to(int64_t power) { return std::bit_cast<double>((power + 1023) << 52); }
};

// Multiplies each total by its factor.
inline void merge_products(const void* factors, int64_t count, void* totals) {
  auto* const products = static_cast<Scaled*>(totals);
  std::transform(products, products + count, static_cast<const Scaled*>(factors), products,
                 std::multiplies{});
}

}  // namespace fuseprim::impl::cpu
