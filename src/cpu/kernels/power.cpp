#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/power.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/elementwise-inl.hpp"
#include "cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// x^(kHalves / 2), with pow's special cases. It errs by less than 8 roundings.
template <int kHalves>
struct ShortPower {
  template <class V>
  HWY_ATTR V operator()(V x) const {
    if constexpr (kHalves == 0) {
      return like(x, 1);
    } else if constexpr (kHalves % 2 != 0) {
      // Unlike a square root, pow takes -0 and -inf as positive.
      const V base = hn::IfThenElse(x == like(x, -kInfinity), like(x, kInfinity), x + like(x, 0));
      const V root = hn::Sqrt(base);
      return ShortPower<kHalves / 2 * 2>{}(base) * (kHalves < 0 ? like(x, 1) / root : root);
    } else if constexpr (kHalves < 0) {
      // The positive power could be subnormal where this is not.
      return ShortPower<-kHalves>{}(like(x, 1) / x);
    } else if constexpr (kHalves % 4 == 0) {
      return ShortPower<kHalves / 2>{}(x * x);
    } else {
      return ShortPower<kHalves - 2>{}(x)*x;
    }
  }
};

struct AnyPower {
  template <class V>
  HWY_ATTR V operator()(V x, V y) const {
    return pow(x, y);
  }
};

template <class T, int... kIndex>
Kernel short_power(T exponent, std::integer_sequence<int, kIndex...> /*all*/) {
  constexpr int kFirst = -2 * kLargestShortExponent;
  static constexpr std::array kKernels{&run_elementwise<T, 1, ShortPower<kFirst + kIndex>>...};
  return kKernels.at(static_cast<int>(2 * exponent) - kFirst);
}

template <class T>
HWY_FLATTEN void run_any_power(const Stream* in, const Sink& out, size_t count) {
  apply<T, kSides<T>>(AnyPower{}, out, count, in[0], in[1]);
}

// The exponent may be a tensor's value, so the choice waits until now.
template <class T>
void run_power(const Stream* in, const Sink& out, size_t count) {
  const T* const exponent = element<T>(in[1], 0);
  if (in[1].index_mask != 0 || in[1].pitch != 0 || !is_short_exponent(*exponent))
    return run_any_power<T>(in, out, count);
  short_power(*exponent, std::make_integer_sequence<int, 4 * kLargestShortExponent + 1>{})(in, out, count);
}

Kernel find_power(Domain domain) { return domain == Domain::f32 ? &run_power<float> : &run_power<double>; }

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Kernel power_kernel(Domain domain) { return FUSEPRIM_FOR_TARGET(find_power)(domain); }

}  // namespace fuseprim::impl::cpu
#endif
