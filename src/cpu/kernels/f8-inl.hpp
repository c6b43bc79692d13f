// For processors that convert f16. Included once per Highway target.
#if defined(FUSEPRIM_CPU_F8_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_F8_INL
#undef FUSEPRIM_CPU_F8_INL
#else
#define FUSEPRIM_CPU_F8_INL
#endif

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// An f8 is the upper half of an f16, once its exponent has 5 bits.
template <int kMantissaBits, class D, class Bytes>
HWY_INLINE hn::Vec<D> f8_through_f16(D d, Bytes stored) {
  const hn::Rebind<int16_t, D> halves;
  const auto extended = hn::PromoteTo(halves, hn::BitCast(hn::Rebind<int8_t, D>{}, stored));
  const auto shifted = hn::ShiftLeft<10 - kMantissaBits>(extended);
  const auto as_f32 = [&](auto bits) HWY_ATTR {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>{}, bits));
  };
  if constexpr (kMantissaBits == 2) return as_f32(shifted);
  // The exponent's new bit is set only by the carry out of a NaN's ones.
  const auto top = hn::Set(halves, 0x4000);
  const auto narrow = hn::AndNot(top, shifted);
  return as_f32(hn::OrAnd(narrow, narrow + hn::Set(halves, 0x80), top)) * hn::Set(d, 256);
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
