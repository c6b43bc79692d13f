// Included once per Highway target.
#if defined(FUSEPRIM_CPU_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_VECTOR_INL
#undef FUSEPRIM_CPU_VECTOR_INL
#else
#define FUSEPRIM_CPU_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <limits>
#include <utility>

#include "cpu/kernels/kernels.hpp"
#include "cpu/kernels/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>{});
template <class V>
constexpr bool kIsF32 = std::is_same_v<hn::TFromV<V>, float>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Adding this rounds to a whole number, and leaves that in the low bits.
template <class V>
constexpr double kRounder = kIsF32<V> ? 0x1.8p23 : 0x1.8p52;

// A constant in a vector of the same kind.
template <class V>
HWY_INLINE V like(V /*other*/, double value) {
  return hn::Set(hn::DFromV<V>{}, static_cast<hn::TFromV<V>>(value));
}

template <class V>
HWY_INLINE V one_if(hn::MFromD<hn::DFromV<V>> condition) {
  return hn::IfThenElseZero(condition, like(V{}, 1));
}

// Up to `count` lanes, and zeros. On AVX2 Highway's LoadN branches to a load for each piece, in case a
// masked lane faults. oneDNN's kernels assume that none does, and so do we, but a sanitizer cannot see
// through masks.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, size_t count) {
  if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(*from) >= 4 && !HWY_IS_ASAN)
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  return hn::LoadN(d, from, count);
}

// These keep a NaN in x. x86's minimum and maximum return their second operand for one.
template <class V>
HWY_INLINE V at_most(V x, V limit) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Min(limit, x) : hn::IfThenElse(x > limit, limit, x);
}
template <class V>
HWY_INLINE V at_least(V x, V limit) {
  return HWY_TARGET <= HWY_SSE2 ? hn::Max(limit, x) : hn::IfThenElse(x < limit, limit, x);
}
template <class V>
HWY_INLINE V clamped(V x, hn::TFromV<V> low, hn::TFromV<V> high) {
  const hn::DFromV<V> d;
  return at_most(at_least(x, hn::Set(d, low)), hn::Set(d, high));
}

// And these a NaN on either side.
template <class V>
HWY_INLINE V minimum(V x, V y) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) return hn::IfThenElse(hn::IsNaN(y), y, at_most(x, y));
  return hn::Min(x, y);
}
template <class V>
HWY_INLINE V maximum(V x, V y) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) return hn::IfThenElse(hn::IsNaN(y), y, at_least(x, y));
  return hn::Max(x, y);
}

// The bits of f32 values whose upper halves are the nearest bf16 values.
template <class V>
HWY_INLINE auto rounded_to_bf16(V x) {
  const hn::RebindToUnsigned<hn::DFromV<V>> du;
  const auto bits = hn::BitCast(du, x);
  const auto rounded = bits + (hn::ShiftRight<16>(bits) & hn::Set(du, 1)) + hn::Set(du, 0x7fff);
  return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(x)), hn::Set(du, 0x7fffffff), rounded);
}

// The baseline has no instructions that convert f16.
template <class T>
constexpr bool kConvertsHalves = std::is_same_v<T, float> && HWY_TARGET <= HWY_AVX2;
using Halves = hn::Rebind<uint16_t, Tag<float>>;

template <Storage kStorage>
HWY_INLINE Vector<float> from_halves(hn::Vec<Halves> bits) {
  const Tag<float> d;
  if constexpr (kStorage == Storage::f16)
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Halves>{}, bits));
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t>{}, bits)));
}

template <Storage kStorage>
HWY_INLINE hn::Vec<Halves> to_halves(Vector<float> x) {
  if constexpr (kStorage == Storage::f16)
    return hn::BitCast(Halves{}, hn::DemoteTo(hn::Rebind<hwy::float16_t, Halves>{}, x));
  return hn::TruncateTo(Halves{}, hn::ShiftRight<16>(rounded_to_bf16(x)));
}

// Two vectors share the shuffle that narrows them.
template <Storage kStorage>
HWY_INLINE Vector<uint16_t> to_halves(Vector<float> low, Vector<float> high) {
  const Tag<uint16_t> d;
  if constexpr (kStorage == Storage::f16)
    return hn::Combine(d, to_halves<kStorage>(high), to_halves<kStorage>(low));
  return hn::ConcatOdd(d, hn::BitCast(d, rounded_to_bf16(high)), hn::BitCast(d, rounded_to_bf16(low)));
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
