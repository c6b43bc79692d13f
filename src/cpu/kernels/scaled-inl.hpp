// Scaled numbers in vectors. Included once per Highway target.
#if defined(FUSEPRIM_CPU_SCALED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_SCALED_INL
#undef FUSEPRIM_CPU_SCALED_INL
#else
#define FUSEPRIM_CPU_SCALED_INL
#endif

#include "cpu/kernels/scaled.hpp"
#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// Normalized mantissas lie from 1 up to 2 in magnitude, or are 0 or not finite. Products are not normalized,
// so each factor takes a bit of their range.
template <class T>
struct ScaledVector {
  using Integer = hwy::MakeSigned<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr Integer kBias = Limits::max_exponent - 1;
  static constexpr Integer kFarthest = 1 << 29;  // of an exponent that comes from outside

  Vector<T> mantissas;
  Vector<Integer> exponents;

  static HWY_INLINE ScaledVector one() { return {hn::Set(Tag<T>{}, 1), integers(0)}; }

  static HWY_INLINE ScaledVector of(Vector<T> x) {
    const auto is_tiny = hn::Abs(x) < like(x, Limits::min());
    return ScaledVector{hn::IfThenElse(is_tiny, x * like(x, 0x1p64), x),
                        hn::IfThenElseZero(for_integers(is_tiny), integers(-64))}
        .normalized();
  }

  // The first `count` lanes come from numbers that lie `step` apart.
  static HWY_INLINE ScaledVector of(const Scaled* numbers, int64_t count, int64_t step) {
    T values[kLanes<T>] = {};
    Integer powers[kLanes<T>] = {};
    for (int64_t lane = 0; lane < count; ++lane) {
      const Scaled number = numbers[lane * step].normalized();
      values[lane] = static_cast<T>(number.mantissa);
      powers[lane] = static_cast<Integer>(std::clamp<int64_t>(number.exponent, -kFarthest, kFarthest));
    }
    if (step == 0) return {hn::Set(Tag<T>{}, values[0]), integers(powers[0])};
    return {hn::LoadU(Tag<T>{}, values), hn::LoadU(Tag<Integer>{}, powers)};
  }

  // Likewise, they multiply such numbers.
  HWY_INLINE void multiply(Scaled* numbers, int64_t count, int64_t step) const {
    T values[kLanes<T>];
    Integer powers[kLanes<T>];
    hn::StoreU(mantissas, Tag<T>{}, values);
    hn::StoreU(exponents, Tag<Integer>{}, powers);
    for (int64_t lane = 0; lane < count; ++lane)
      numbers[lane * step] = numbers[lane * step] * Scaled{values[lane], powers[lane]};
  }

  // No mantissa may be subnormal.
  HWY_INLINE ScaledVector normalized() const {
    const Vector<T> field = like(mantissas, kInfinity);
    const auto biased = hn::BitCast(Tag<Integer>{}, hn::ShiftRight<Limits::digits - 1>(hn::BitCast(
                                                        Tag<hwy::MakeUnsigned<T>>{}, mantissas & field)));
    const auto is_regular = hn::And(hn::IsFinite(mantissas), mantissas != like(field, 0));
    return {hn::IfThenElse(is_regular, hn::AndNot(field, mantissas) | like(field, 1), mantissas),
            exponents + biased - integers(kBias)};
  }

  // The mantissas must be below 2^64.
  HWY_INLINE Vector<T> rounded() const {
    const auto powers = hn::Min(hn::Max(exponents, integers(2 - 2 * kBias)), integers(2 * kBias));
    const auto half = hn::ShiftRight<1>(powers);
    // A product that underflows can take a hundred cycles.
    const auto vanishes = hn::And(hn::RebindMask(Tag<T>{}, powers < integers(-kBias - Limits::digits - 64)),
                                  hn::IsFinite(mantissas));
    return mantissas * two_to(half) * hn::IfThenZeroElse(vanishes, two_to(powers - half));
  }

  HWY_INLINE ScaledVector times(ScaledVector other) const {
    return {mantissas * other.mantissas, exponents + other.exponents};
  }

  // Each term is normalized, or the product of two that are. So is the sum.
  HWY_INLINE ScaledVector plus(ScaledVector other) const {
    const auto top = hn::Max(rank(), other.rank());
    return ScaledVector{aligned_to(top) + other.aligned_to(top), top}.normalized();
  }

 private:
  static HWY_INLINE Vector<Integer> integers(Integer value) { return hn::Set(Tag<Integer>{}, value); }
  static HWY_INLINE auto for_integers(hn::Mask<Tag<T>> mask) { return hn::RebindMask(Tag<Integer>{}, mask); }
  static HWY_INLINE Vector<T> two_to(Vector<Integer> powers) {
    return hn::BitCast(Tag<T>{}, hn::ShiftLeft<Limits::digits - 1>(powers + integers(kBias)));
  }

  HWY_INLINE Vector<Integer> rank() const {
    return hn::IfThenElse(for_integers(mantissas == like(mantissas, 0)), integers(-kFarthest), exponents);
  }
  // A term that is far smaller than the other is lost in any case.
  HWY_INLINE Vector<T> aligned_to(Vector<Integer> top) const {
    return mantissas * two_to(hn::Max(rank() - top, integers(-100)));
  }
};

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
