// Adds up the lanes of several vectors together, which takes a third of the shuffles. Included once per
// Highway target.
#if defined(FUSEPRIM_CPU_LANE_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_LANE_SUMS_INL
#undef FUSEPRIM_CPU_LANE_SUMS_INL
#else
#define FUSEPRIM_CPU_LANE_SUMS_INL
#endif

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

template <class V>
HWY_INLINE auto sum_of_blocks(V values) {
  const hn::Half<hn::DFromV<V>> half;
  if constexpr (sizeof(V) == 16) {
    return values;
  } else {
    return sum_of_blocks(hn::LowerHalf(half, values) + hn::UpperHalf(half, values));
  }
}

// Each block of the result has half as many parts of each sum, in turns of `Turn`.
template <class Turn, class V>
HWY_INLINE V merged(V left, V right) {
  const hn::DFromV<V> d;
  const hn::Repartition<Turn, decltype(d)> turns;
  return hn::BitCast(d, hn::InterleaveLower(turns, hn::BitCast(turns, left), hn::BitCast(turns, right))) +
         hn::BitCast(d, hn::InterleaveUpper(turns, hn::BitCast(turns, left), hn::BitCast(turns, right)));
}

// For lanes of 32 bits. It gives a vector of four.
template <class V, class C = hn::TFromV<V>>
HWY_INLINE auto lane_sums(V first, V second, V third, V fourth) {
  return sum_of_blocks(merged<double>(merged<C>(first, second), merged<C>(third, fourth)));
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
