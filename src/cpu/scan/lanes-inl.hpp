// How scans go through vectors. Included once per Highway target.
#if defined(FUSEPRIM_CPU_SCAN_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_SCAN_LANES_INL
#undef FUSEPRIM_CPU_SCAN_LANES_INL
#else
#define FUSEPRIM_CPU_SCAN_LANES_INL
#endif

#include <bit>

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// Calls step(index, count) for the vectors of a row, in either direction. The last may be partial.
template <int64_t kWidth, class Step>
HWY_INLINE void for_each_vector(int64_t length, bool reverse, const Step& step) {
  const int64_t whole = length / kWidth * kWidth;
  if (reverse && whole < length) step(whole, length - whole);
  const int64_t stride = reverse ? -kWidth : kWidth;
  for (int64_t left = whole, index = reverse ? whole - kWidth : 0; left > 0; left -= kWidth, index += stride)
    step(index, std::integral_constant<int64_t, kWidth>{});
  if (!reverse && whole < length) step(whole, length - whole);
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> x, hn::TFromD<D>* to, int64_t count) {
  count == hn::MaxLanes(d) ? hn::StoreU(x, d, to) : hn::StoreN(x, d, to, count);
}

// Moves lanes further in the scan's direction.
template <class T>
class Slides {
 public:
  static constexpr int kLevels = std::countr_zero(static_cast<uint64_t>(kLanes<T>));

  HWY_INLINE explicit Slides(bool reverse) {
    const Tag<T> d;
    const Tag<hwy::MakeSigned<T>> di;
    last_ = hn::IndicesFromVec(d, hn::Set(di, reverse ? 0 : kLanes<T> - 1));
    for (int level = 0; level < kLevels; ++level) {
      const auto from = hn::Iota(di, (reverse ? 1 : -1) * (1 << level));
      const auto within = hn::And(from, hn::Set(di, kLanes<T> - 1));
      sources_[level] = hn::IndicesFromVec(d, within);
      is_vacated_[level] = hn::RebindMask(d, from != within);
    }
  }

  // By 2^level lanes.
  HWY_INLINE Vector<T> slid(int level, Vector<T> x, Vector<T> filling) const {
    return hn::IfThenElse(is_vacated_[level], filling, hn::TableLookupLanes(x, sources_[level]));
  }
  // In every lane.
  HWY_INLINE Vector<T> last_of(Vector<T> x) const { return hn::TableLookupLanes(x, last_); }

 private:
  using Indices = decltype(hn::IndicesFromVec(Tag<T>{}, Vector<hwy::MakeSigned<T>>{}));

  Indices last_;
  Indices sources_[kLevels];
  hn::Mask<Tag<T>> is_vacated_[kLevels];
};

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
