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

// An f8 is the upper half of an f16, once its exponent has 5 bits. That f16 is smaller by this factor.
template <int kMantissaBits>
constexpr float kF8OverF16 = kMantissaBits == 2 ? 1 : 256;

template <int kMantissaBits, class Bytes>
HWY_INLINE auto f8_as_f16(Bytes stored) {
  const hn::Rebind<int16_t, hn::DFromV<Bytes>> halves;
  const hn::Rebind<hwy::float16_t, hn::DFromV<Bytes>> result;
  const auto extended = hn::PromoteTo(halves, hn::BitCast(hn::Rebind<int8_t, hn::DFromV<Bytes>>{}, stored));
  const auto shifted = hn::ShiftLeft<10 - kMantissaBits>(extended);
  if constexpr (kMantissaBits == 2) return hn::BitCast(result, shifted);
  // The exponent's new bit is a copy of the sign, which only the carry out of a NaN's ones changes.
  const auto top = hn::Set(halves, 0x4000);
  return hn::BitCast(result, shifted ^ ((shifted + hn::Set(halves, 0x80)) & top));
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
