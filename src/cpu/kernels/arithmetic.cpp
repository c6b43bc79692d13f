#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/arithmetic.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include <cmath>
#include <optional>

#include "cpu/kernels/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// The kernel that evaluates an expression in the first `inputs` of the vectors `a` to `d`.
#define FUSEPRIM_OPERATION(inputs, ...)                                                  \
  {                                                                                      \
    struct Function {                                                                    \
      HWY_ATTR V operator()(V a, [[maybe_unused]] V b = V(), [[maybe_unused]] V c = V(), \
                            [[maybe_unused]] V d = V()) const {                          \
        return __VA_ARGS__;                                                              \
      }                                                                                  \
    };                                                                                   \
    return &run_elementwise<T, inputs, Function>;                                        \
  }

// Scaling by a power of two keeps the squares in range.
template <class V>
HWY_INLINE V hypotenuse(V a, V b) {
  constexpr bool kIsFloat = sizeof(hn::TFromV<V>) == sizeof(float);
  constexpr double kFar = kIsFloat ? 0x1p60 : 0x1p500;
  constexpr double kScale = kIsFloat ? 0x1p90 : 0x1p600;
  const V larger = hn::Max(hn::Abs(a), hn::Abs(b));
  const auto factor = [&](double if_large, double if_small) HWY_ATTR {
    return hn::IfThenElse(larger > like(a, kFar), like(a, if_large),
                          hn::IfThenElse(larger < like(a, 1 / kFar), like(a, if_small), like(a, 1)));
  };
  const V x = a * factor(1 / kScale, kScale);
  const V y = b * factor(1 / kScale, kScale);
  const V root = hn::Sqrt(hn::MulAdd(x, x, y * y)) * factor(kScale, 1 / kScale);
  return hn::IfThenElse(hn::Or(hn::IsInf(a), hn::IsInf(b)), hn::Inf(hn::DFromV<V>{}), root);
}

// Smith's method: dividing through by the larger part keeps the squares from overflowing.
template <class V>
HWY_INLINE V real_quotient(V a, V b, V c, V d) {
  const auto turns = hn::Abs(c) < hn::Abs(d);
  const V larger = hn::IfThenElse(turns, d, c);
  const V smaller = hn::IfThenElse(turns, c, d);
  const V ratio = hn::IfThenZeroElse(smaller == like(a, 0), smaller / larger);
  return (hn::IfThenElse(turns, b, a) + hn::IfThenElse(turns, a, b) * ratio) / (larger + smaller * ratio);
}

template <class V>
HWY_INLINE auto is_true(V x) {
  return hn::Not(x == like(x, 0));
}

// A negative count is as good as one that is too large.
template <class V>
HWY_INLINE auto is_within_width(V count) {
  return hn::AndNot(like(count, 63), count) == like(count, 0);
}

template <class V>
struct Division {
  V quotient;
  V remainder;
};

// The remainder has either sign. No instruction set divides vectors of integers.
template <class V, class T = hn::TFromV<V>>
HWY_NOINLINE Division<V> long_division(V dividends, V divisors) {
  const Tag<T> d;
  T x[kLanes<T>];
  T y[kLanes<T>];
  hn::StoreU(dividends, d, x);
  hn::StoreU(divisors, d, y);
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    const T a = x[lane];
    const T b = y[lane];
    if constexpr (hwy::IsFloat<T>()) {
      y[lane] = std::fmod(a, b);
      x[lane] = b == 0 ? a / b : std::rint((a - y[lane]) / b);
    } else {
      const bool would_trap = b == 0 || b == -1;
      x[lane] = would_trap ? static_cast<T>(static_cast<uint64_t>(a) * b) : a / b;
      y[lane] = would_trap ? 0 : a % b;
    }
  }
  return {hn::LoadU(d, x), hn::LoadU(d, y)};
}

// Integers within 2^50 divide exactly as f64, and the rounder converts them either way.
template <class V>
HWY_INLINE std::optional<Division<V>> division_in_f64(V x, V y) {
  const Tag<int64_t> di;
  const Tag<double> d;
  const V half = like(x, 0x1p50);
  if (!hn::AllTrue(di, hn::ShiftRight<51>(hn::Or(x + half, y + half)) == hn::Zero(di))) return std::nullopt;
  const Vector<double> rounder = hn::Set(d, kRounder<Vector<double>>);
  const auto real = [&](V whole)
                        HWY_ATTR { return hn::BitCast(d, whole + hn::BitCast(di, rounder)) - rounder; };
  const auto whole = [&](Vector<double> value) HWY_ATTR {
    return hn::IfThenElseZero(is_true(y), hn::BitCast(di, value + rounder) - hn::BitCast(di, rounder));
  };
  const Vector<double> quotient = hn::Floor(real(x) / real(y));
  return Division<V>{whole(quotient), whole(real(x) - quotient * real(y))};
}

template <class V>
HWY_INLINE Division<V> floor_division(V x, V y) {
  const auto floored = [y](Division<V> given) HWY_ATTR {
    const V zero = like(y, 0);
    const auto is_over =
        hn::Or(hn::And(given.remainder<zero, y> zero), hn::And(given.remainder > zero, y < zero));
    return Division<V>{given.quotient - one_if<V>(is_over), given.remainder + hn::IfThenElseZero(is_over, y)};
  };
  if constexpr (!hwy::IsFloat<hn::TFromV<V>>()) {
    if (const std::optional<Division<V>> quick = division_in_f64(x, y)) return *quick;
  } else if constexpr (HWY_NATIVE_FMA) {
    // A small quotient is right, or has been rounded up by 1.
    const V quotient = hn::Floor(x / y);
    const V rest = hn::NegMulAdd(quotient, y, x);
    if (hn::AllTrue(hn::DFromV<V>{}, hn::AndNot(hn::IsNaN(rest), hn::Abs(quotient) < like(x, 0x1p22))))
      return floored({quotient, rest});
  }
  return floored(long_division(x, y));
}

template <class T, class V = Vector<T>>
Kernel arithmetic_of(Arithmetic operation) {
  if constexpr (hwy::IsFloat<T>()) {
    if (operation == Arithmetic::hypotenuse) FUSEPRIM_OPERATION(2, hypotenuse(a, b))
    if (operation == Arithmetic::real_quotient) FUSEPRIM_OPERATION(4, real_quotient(a, b, c, d))
  }
  switch (operation) {
    case Arithmetic::negate: FUSEPRIM_OPERATION(1, hn::Neg(a))
    case Arithmetic::magnitude: FUSEPRIM_OPERATION(1, hn::Abs(a))
    case Arithmetic::multiply_add: FUSEPRIM_OPERATION(3, hn::MulAdd(a, b, c))
    case Arithmetic::select: FUSEPRIM_OPERATION(3, hn::IfThenElse(a == like(a, 0), c, b))
    case Arithmetic::sum_of_products: FUSEPRIM_OPERATION(4, hn::Mul(a, b) + hn::Mul(c, d))
    case Arithmetic::difference_of_products: FUSEPRIM_OPERATION(4, hn::Mul(a, b) - hn::Mul(c, d))
    default: return nullptr;
  }
}

template <class T, class V = Vector<T>>
Kernel binary_of(fuseprim_binary_alg_t alg) {
  if constexpr (hwy::IsFloat<T>()) {
    if (alg == fuseprim_binary_div) FUSEPRIM_OPERATION(2, a / b)
  } else {
    switch (alg) {
      case fuseprim_binary_bitwise_and: FUSEPRIM_OPERATION(2, hn::And(a, b))
      case fuseprim_binary_bitwise_or: FUSEPRIM_OPERATION(2, hn::Or(a, b))
      case fuseprim_binary_bitwise_xor: FUSEPRIM_OPERATION(2, hn::Xor(a, b))
      case fuseprim_binary_shift_left:
        FUSEPRIM_OPERATION(2, hn::IfThenElseZero(is_within_width(b), hn::Shl(a, hn::And(b, like(b, 63)))))
      case fuseprim_binary_shift_right:
        FUSEPRIM_OPERATION(2, hn::Shr(a, hn::IfThenElse(is_within_width(b), b, like(b, 63))))
      default: break;
    }
  }
  switch (alg) {
    case fuseprim_binary_add: FUSEPRIM_OPERATION(2, a + b)
    case fuseprim_binary_sub: FUSEPRIM_OPERATION(2, a - b)
    case fuseprim_binary_mul: FUSEPRIM_OPERATION(2, hn::Mul(a, b))
    case fuseprim_binary_min: FUSEPRIM_OPERATION(2, minimum(a, b))
    case fuseprim_binary_max: FUSEPRIM_OPERATION(2, maximum(a, b))
    case fuseprim_binary_prelu: FUSEPRIM_OPERATION(2, hn::IfThenElse(a > like(a, 0), a, hn::Mul(a, b)))
    case fuseprim_binary_eq: FUSEPRIM_OPERATION(2, one_if<V>(a == b))
    case fuseprim_binary_ne: FUSEPRIM_OPERATION(2, one_if<V>(hn::Not(a == b)))
    case fuseprim_binary_lt: FUSEPRIM_OPERATION(2, one_if<V>(a < b))
    case fuseprim_binary_le: FUSEPRIM_OPERATION(2, one_if<V>(a <= b))
    case fuseprim_binary_gt: FUSEPRIM_OPERATION(2, one_if<V>(a > b))
    case fuseprim_binary_ge: FUSEPRIM_OPERATION(2, one_if<V>(a >= b))
    case fuseprim_binary_logical_and: FUSEPRIM_OPERATION(2, one_if<V>(hn::And(is_true(a), is_true(b))))
    case fuseprim_binary_logical_or: FUSEPRIM_OPERATION(2, one_if<V>(hn::Or(is_true(a), is_true(b))))
    case fuseprim_binary_logical_xor: FUSEPRIM_OPERATION(2, one_if<V>(hn::Xor(is_true(a), is_true(b))))
    case fuseprim_binary_floor_div: FUSEPRIM_OPERATION(2, floor_division(a, b).quotient)
    case fuseprim_binary_remainder: FUSEPRIM_OPERATION(2, floor_division(a, b).remainder)
    default: return nullptr;
  }
}

#undef FUSEPRIM_OPERATION

Kernel find_arithmetic(Domain domain, Arithmetic operation) {
  if (domain == Domain::s64) return arithmetic_of<int64_t>(operation);
  return domain == Domain::f32 ? arithmetic_of<float>(operation) : arithmetic_of<double>(operation);
}

Kernel find_binary(Domain domain, fuseprim_binary_alg_t alg) {
  if (domain == Domain::s64) return binary_of<int64_t>(alg);
  return domain == Domain::f32 ? binary_of<float>(alg) : binary_of<double>(alg);
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Kernel arithmetic_kernel(Domain domain, Arithmetic operation) {
  return FUSEPRIM_FOR_TARGET(find_arithmetic)(domain, operation);
}

Kernel binary_kernel(Domain domain, fuseprim_binary_alg_t alg) {
  return FUSEPRIM_FOR_TARGET(find_binary)(domain, alg);
}

}  // namespace fuseprim::impl::cpu
#endif
