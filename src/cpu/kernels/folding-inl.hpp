// How the totals of a fold start and merge. Included once per Highway target.
#if defined(FUSEPRIM_CPU_FOLDING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_FOLDING_INL
#undef FUSEPRIM_CPU_FOLDING_INL
#else
#define FUSEPRIM_CPU_FOLDING_INL
#endif

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

template <class T, Fold kFold>
struct Folding {
  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if (kFold == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (kFold == Fold::max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return kFold == Fold::product ? 1 : 0;
  }

  static HWY_INLINE Vector<T> start() { return hn::Set(Tag<T>{}, identity()); }

  template <class Part>
  static HWY_INLINE Part merge(Part left, Part right) {
    if constexpr (kFold == Fold::product) return hn::Mul(left, right);
    if constexpr (kFold == Fold::min) return minimum(left, right);
    if constexpr (kFold == Fold::max || kFold == Fold::max_magnitude) return maximum(left, right);
    return left + right;
  }
};

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
